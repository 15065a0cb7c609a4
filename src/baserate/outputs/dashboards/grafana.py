"""A dashboard's JSON: its variables, annotations, links and layout."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from baserate.outputs.dashboards.panels import DATASOURCE, Json, compile_panel
from baserate.outputs.dashboards.promql import WITHOUT_BACKTICKS, expand
from baserate.outputs.dashboards.source import (
    GRID_WIDTH,
    Dashboard,
    Shows,
    built_in_sources,
    read_dashboards,
)

_TAG = "baserate"
_SCHEMA_VERSION = 42
_ON_TIME_CHANGE = 2
_NATURAL_ORDER = 7
# A scrape cannot be corrected once late labels arrive, so each panel says which kind it is.
_MEANINGS: dict[Shows, str] = {
    "now": "The latest scrape in the time range, with every label that had arrived by then.",
    "as known then": "Each point is what was known at that scrape; later labels do not revise it.",
    "matured": "Each point is the latest week whose labels were all due, so it trails by the "
    "label horizon, and only labels later than that would revise it.",
    "by age": "Decisions are grouped by their age, not by their date.",
    "wall time": "The monitor's own activity, when it happened.",
}
_HEIGHTS = {"stat": 4, "label": 4}
_USUAL_HEIGHT = 8


def dashboard_files(own_sources: Sequence[Path] = ()) -> dict[str, str]:
    """The text of each JSON file, by its name: the built-in dashboards, and the user's own."""
    dashboards = read_dashboards([*built_in_sources(), *own_sources])
    return {
        f"{one.name}.json": json.dumps(_dashboard(one), indent=1, sort_keys=True) + "\n"
        for one in dashboards
    }


def _dashboard(source: Dashboard) -> Json:
    link = {"type": "dashboards", "title": _TAG, "tags": [_TAG], "icon": "", "tooltip": ""}
    link_options = {
        "asDropdown": False,
        "targetBlank": False,
        "includeVars": True,
        "keepTime": True,
    }
    return {
        "uid": f"{_TAG}-{source.name}",
        "title": f"{_TAG}: {source.title or source.name}",
        "description": source.about,
        "tags": [_TAG],
        "schemaVersion": _SCHEMA_VERSION,
        "editable": False,
        "graphTooltip": 1,
        "timezone": "utc",
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "links": [link | link_options],
        "templating": {"list": _variables()},
        "annotations": {"list": _annotations()},
        "panels": [panel | {"id": id} for id, panel in enumerate(_laid_out(source), 1)],
    }


def _laid_out(source: Dashboard) -> Iterator[Json]:
    bottom = 0
    for row in source.rows:
        place = {"x": 0, "y": bottom, "w": GRID_WIDTH, "h": 1}
        title = f"{row.title} ({row.shows})"
        yield {"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": place}
        left, top, bottom = 0, bottom + 1, bottom + 1
        for panel in row.panels:
            if left + panel.width > GRID_WIDTH:
                left, top = 0, bottom
            height = panel.height or _HEIGHTS.get(panel.type, _USUAL_HEIGHT)
            yield compile_panel(panel, row.shows) | {
                "description": f"{panel.about.strip()}\n\n{_MEANINGS[row.shows]}",
                "gridPos": {"x": left, "y": top, "w": panel.width, "h": height},
            }
            left, bottom = left + panel.width, max(bottom, top + height)


def _variables() -> list[Json]:
    def values_of(name: str, label: str, series: str, usual: str | None = None) -> Json:
        return {
            "type": "query",
            "name": name,
            "label": name.capitalize(),
            "datasource": DATASOURCE,
            "query": expand(f"label_values({series}, {label})"),
            "regex": WITHOUT_BACKTICKS,
            "refresh": _ON_TIME_CHANGE,
            "sort": _NATURAL_ORDER,
            "allowCustomValue": False,
        } | ({"current": {"text": usual, "value": usual}} if usual else {})

    several = {"multi": True, "includeAll": True, "allValue": ".+"}
    several["current"] = {"text": "All", "value": "$__all"}
    return [
        {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"},
        values_of("job", "job", "baserate_ready") | several,
        values_of("instance", "instance", 'baserate_ready{job=~"$job"}') | several,
        values_of("model", "model", "baserate_open_incidents{@process}"),
        values_of("version", "model_version", "baserate_window_decisions{@model}", "all"),
        values_of("segment", "segment", "baserate_window_decisions{@version}", "all"),
        values_of("window", "window", "baserate_window_decisions{@segment}", "7d"),
    ]


def _annotations() -> list[Json]:
    def annotation(name: str, colour: str, query: str, title: str, text: str) -> Json:
        shown = {"name": name, "iconColor": colour, "titleFormat": title, "textFormat": text}
        return shown | {"datasource": DATASOURCE, "enable": True, "expr": expand(query)}

    incidents = "max by (incident, kind, segment, severity) (baserate_incident_info{@model})"
    notes = "1000 * max by (id, author, note) (baserate_note_timestamp_seconds{@model})"
    versions = "max by (model_version, calibrator_version, policy_version)"
    now = f"{versions} (baserate_serving_info{{@model}})"
    # Looking back over a range, so that a missed scrape neither hides a change nor passes for one.
    earlier = "last_over_time(baserate_serving_info{@model}[15m] offset $__rate_interval)"
    before = f"{versions} ({earlier})"
    return [
        annotation("Incidents", "red", incidents, "{{kind}}", "{{severity}} in {{segment}}"),
        annotation(
            "Version changes",
            "purple",
            f"({now} unless {before}) and on () {before}",
            "Now serving {{model_version}}",
            "calibrator {{calibrator_version}}, policy {{policy_version}}",
        ),
        # A note may be about another time than that of its scrapes.
        annotation("Notes", "blue", notes, "{{note}}", "{{author}}") | {"useValueForTime": True},
    ]
