import enum
import itertools
import json
import re
import types
import typing

import pandas as pd
import pyarrow as pa
import pytest
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
from typer.testing import CliRunner

from baserate.cli import commands
from baserate.config.time import DAY
from baserate.demo.simulation import PriorShift, simulate
from baserate.errors import BaserateError
from baserate.outputs.dashboards.grafana import dashboard_files
from tests.support.prometheus import DASHBOARDS, ROOT, interpolated, queries_without_data, scraping
from tests.support.receiver import Receiver, wait_until
from tests.support.serve import serving

OWN_PANEL = """
name: %s
rows:
  - title: Mine
    panels: [{title: MCC, about: Ours., queries: {mcc: baserate_mcc}}]
"""


def dashboards(*arguments):
    return CliRunner().invoke(commands, ["dashboards", *map(str, arguments)])


def test_the_committed_json_is_what_the_sources_give():
    assert dashboards("--check", "--out", ROOT / "dashboards/grafana").exit_code == 0
    assert {f"{name}.json" for name in DASHBOARDS} == set(dashboard_files())


def test_check_notices_an_edited_file_and_leaves_it(tmp_path):
    assert dashboards("--out", tmp_path).exit_code == 0
    (tmp_path / "shift.json").write_text("{}")
    checked = dashboards("--check", "--out", tmp_path)
    assert (checked.exit_code, "shift.json" in checked.output) == (1, True)
    assert (tmp_path / "shift.json").read_text() == "{}"


@pytest.mark.parametrize("name", ["overview", "mine"])
def test_users_add_panels_and_dashboards(tmp_path, name):
    (tmp_path / "own.yaml").write_text(OWN_PANEL % name)
    assert dashboards(tmp_path / "own.yaml", "--out", tmp_path).exit_code == 0
    *before, row, panel = json.loads((tmp_path / f"{name}.json").read_text())["panels"]
    assert before == DASHBOARDS.get(name, {"panels": []})["panels"]
    assert row["title"] == "Mine (as known then)"
    assert 'baserate_mcc{job=~".+"' in interpolated(panel["targets"][0]["expr"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OWN_PANEL.replace("about", "abuot") % "mine", r"own.yaml: rows.0.panels.0.about"),
        (OWN_PANEL % "../mine", r"own.yaml: name"),
        ("rows: [", "not valid YAML"),
        ("", "own.yaml: the file"),
    ],
)
def test_a_faulty_source_is_named(tmp_path, text, message):
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(BaserateError, match=message):
        dashboard_files([tmp_path / "own.yaml"])


def fits(value, hint):
    """For enums, literals and plain types; the SDK's classes are walked into instead."""
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return any(fits(value, one) for one in typing.get_args(hint))
    if typing.get_origin(hint) is typing.Literal:
        return value in typing.get_args(hint)
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return value in [one.value for one in hint]
    if hint in (str, bool, int, float, types.NoneType):
        return isinstance(value, (int, float) if hint is float else hint)
    return True


def faults(ours, theirs, path=""):
    """The SDK drops the keys that it does not know, and checks no value, so both are done here."""
    if hasattr(theirs, "to_json"):
        for name, hint in typing.get_type_hints(type(theirs)).items():
            if getattr(theirs, name) is not None and not fits(getattr(theirs, name), hint):
                yield f"{path}.{name} is no {hint}"
        theirs = theirs.to_json()
    if isinstance(ours, dict):
        for key, value in ours.items():
            if key in theirs:
                yield from faults(value, theirs[key], f"{path}.{key}")
            elif value is not None:
                yield f"{path}.{key} is unknown"
    elif isinstance(ours, list):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from faults(*pair, f"{path}.{place}")


def grafanas_objections(dashboard):
    register_default_plugins()
    return list(faults(dashboard, Dashboard.from_json(dashboard)))


@pytest.mark.parametrize("name", DASHBOARDS)
def test_the_json_fits_grafanas_definitions(name):
    assert grafanas_objections(DASHBOARDS[name]) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("graphMode", "graphMood"),
        ('"displayMode": "list"', '"displayMode": "lst"'),
        ("legendFormat", "legend"),
        ("lineWidth", "lineWith"),
    ],
)
def test_those_definitions_catch_a_mistake(right, wrong):
    assert grafanas_objections(json.loads(json.dumps(DASHBOARDS["overview"]).replace(right, wrong)))


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_do_not_overlap(name):
    cells = [
        cell
        for place in (panel["gridPos"] for panel in DASHBOARDS[name]["panels"])
        for cell in itertools.product(
            range(place["x"], place["x"] + place["w"]), range(place["y"], place["y"] + place["h"])
        )
    ]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) == 23


def full_stream(awkward):
    """Has all that a panel can show: every optional field, and a shift that earns a trigger."""
    shifts = [PriorShift(10, odds=6)]
    stream = simulate(
        22, 2_000, shifts=shifts, horizon_days=2, reference_days=8, positive_rate=0.04
    )
    decisions = stream.decisions.to_pandas()
    decisions["segments"] = [
        one | {"region": one["region"].replace("eu", awkward)} for one in decisions["segments"]
    ]
    decisions["feature_ts"] = decisions["ts"] - pd.Timedelta(seconds=5)
    decisions["degraded"] = pd.Series("timeout", decisions.index[::50])
    model = stream.settings["models"]["fraud"]
    model |= {"review_capacity": 1_000, "rules": ["decisions > 0"]}
    decisions["model_version"] = "v1"
    is_new = decisions["ts"] >= pd.Timestamp(stream.start + 21 * DAY, unit="us", tz="UTC")
    return stream, decisions[~is_new], decisions[is_new].assign(model_version="v2")


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, awkward):
    """It has scraped `serve` before and after a rollout."""
    stream, old, new = full_stream(awkward)
    folder, receiver = tmp_path_factory.mktemp("dashboards"), Receiver()
    settings = stream.settings | {"webhooks": {"chat": {"url": receiver.url}}}
    settings["inputs"] = {"decisions": {"fields": {"amount": "amount"}}}
    labels = stream.labels.to_pandas()
    with serving(settings, folder / "data") as api, scraping(api.url, folder) as prometheus:
        note = {"note": awkward, "by": "ana", "start": "2026-01-10", "id": "n1"}
        api.post("/v1/notes", json=note).raise_for_status()
        for decisions in (old, new):
            due = labels["ts"] <= decisions["ts"].max()
            for input, rows in (("decisions", decisions), ("labels", labels[due])):
                api.ingest(input, pa.Table.from_pandas(rows, preserve_index=False))
            assert api.post("/v1/labels", json={"id": "tx", "label": "maybe"}).status_code == 422
            labels = labels[~due]
            serving_now = (
                f'baserate_serving_info{{model_version="{decisions.model_version.max()}"}}'
            )
            wait_until(lambda query=serving_now: prometheus.now(query), 90)
        # A rate needs two scrapes.
        wait_until(lambda: prometheus.now("rate(baserate_rejected_records_total[1m])"))
        yield prometheus
    receiver.close()


def test_every_panel_has_data_from_serve(prometheus):
    assert queries_without_data(prometheus, for_workers=False) == []


def test_an_awkward_segment_and_one_version_can_be_chosen(prometheus, awkward):
    chosen = {"segment": f"region={awkward}", "version": "v1"}
    assert queries_without_data(prometheus, for_workers=False, **chosen) == []


def test_each_variable_offers_its_usual_value(prometheus, awkward):
    offered = {}
    for variable in DASHBOARDS["overview"]["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        offered[label] = {one["metric"][label] for one in prometheus.now(interpolated(series))}
    assert (offered["job"], len(offered["instance"])) == ({"baserate"}, 1)
    assert offered["model"] == {"fraud"}
    assert offered["model_version"] == {"all", "v1", "v2"}
    assert offered["segment"] >= {"all", f"region={awkward}"}
    assert offered["window"] == {"1h", "24h", "7d", "matured"}


def test_annotations_mark_incidents_and_the_rollout_alone(prometheus, awkward):
    incidents, changes, notes = (
        [one["metric"] for one in prometheus.so_far(interpolated(query, __rate_interval="1s"))]
        for query in (one["expr"] for one in DASHBOARDS["overview"]["annotations"]["list"])
    )
    assert "rule" in {one["kind"] for one in incidents}
    assert changes == [{"model_version": "v2"}]
    assert notes == [{"id": "n1", "author": "ana", "note": awkward}]


def test_a_table_formats_its_numbers_and_leaves_its_text_alone():
    """Grafana applies a default unit to text too: under a date, all text is NaN."""
    units = {}
    for panel in (one for board in DASHBOARDS.values() for one in board["panels"]):
        if panel["type"] == "table":
            assert panel["fieldConfig"]["defaults"]["unit"] == "string"
            own = {
                override["matcher"]["options"]: setting["value"]
                for override in panel["fieldConfig"]["overrides"]
                for setting in override["properties"]
                if setting["id"] == "unit"
            }
            assert {target["legendFormat"] for target in panel["targets"]} <= set(own)
            units |= own
    assert units["since"] == units["at"] == "dateTimeAsIso"
    assert not {"summary", "segment", "kind", "remedy"} & set(units)
