import inspect
import re
from pathlib import Path

import pytest

from baserate import Calibrator, Monitor
from baserate.engine.figures import Figures

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")]
API = (ROOT / "docs/api.md").read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def test_every_link_leads_somewhere_and_the_readme_to_every_page():
    broken, listed = [], set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page == ROOT / "README.md":
                listed.add(target)
    assert broken == []
    assert {page for page in PAGES if page.name != "README.md"} - listed == set()


def as_documented(function):
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(inspect.Signature([one for one in bare if one.name != "self"])).replace("'", '"')


@pytest.mark.parametrize("owner", [Monitor, Figures, Calibrator])
def test_the_reference_gives_signatures_as_they_are(owner):
    section = API.partition(f"\n## {owner.__name__}\n")[2].partition("\n## ")[0]
    given = dict(re.findall(r"(?:^\| |(?<=`), )`(\w+)(\(.*?\))`", section, re.MULTILINE))
    given.pop("calibrator", None)
    members = {name: owner if name == owner.__name__ else getattr(owner, name) for name in given}
    assert given and given == {name: as_documented(one) for name, one in members.items()}
    if owner is Monitor:
        assert {name for name in vars(owner) if not name.startswith("_")} <= given.keys()


def test_the_references_example_runs():
    exec(re.search(r"```python\n(.*?)```", API, re.DOTALL)[1], made := {})
    assert len(made["recall"]) == 12 and made["drift"]["psi"].notna().all()
