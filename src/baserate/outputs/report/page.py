"""Puts the page together: words and small tables here, and data for the browser to draw."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from baserate.engine.figures import Figures
from baserate.incidents.events import IncidentEvent
from baserate.outputs.report import words
from baserate.outputs.report.charts import chart_data
from baserate.outputs.report.classes import classes_together
from baserate.outputs.report.summary import summarise

# Segments with charts over time, shared among the models. All of them are in the table.
_CHARTED_SEGMENTS = 24


def render_report(
    figures: Mapping[str, Figures],
    *,
    rejected: Mapping[tuple[Any, str], int] | None = None,
    incidents: Sequence[IncidentEvent] = (),
    live: bool = False,
    other_models: Iterable[str] = (),
) -> str:
    """Read the figures, under their lock, into a page.

    `rejected` counts refused records by input and reason. `incidents` are any that the runtime
    itself has open. A `live` page keeps itself up to date, and links to `other_models`.
    """
    models = [
        summarise(own, [one for one in incidents if one.model == name])
        for name, own in figures.items()
    ]
    charted = max(1, _CHARTED_SEGMENTS // max(1, len(figures)))
    data = {name: chart_data(own, charted) for name, own in figures.items() if own.status.start}
    return _template().render(
        models=sorted(models, key=lambda model: model.urgency),
        rejected=sorted((rejected or {}).items(), key=lambda item: -item[1]),
        live=live,
        other_models=list(other_models),
        classes=list(classes_together(figures.values())),
        # With no `<` in it, users' text cannot end the element that holds it.
        data=Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
    )


@cache
def _template() -> Template:
    own = files(__package__) / "templates"
    plotly = files(__package__) / "vendor/plotly-basic.min.js"  # npm's plotly.js-basic-dist-min.
    sources = plotly, own / "charts.js", own / "page.js"
    scripts = [Markup(source.read_text(encoding="utf-8")) for source in sources]
    digests = (base64.b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts)
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= words.FILTERS
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return templates.get_template("page.html", globals={"scripts": scripts, "allowed": allowed})
