"""One panel's JSON. Only Grafana's core panel types are used."""

from string import ascii_uppercase
from typing import Any

from baserate.outputs.dashboards.promql import expand
from baserate.outputs.dashboards.source import Panel, Shows

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
_BOUNDS = {"estimate": "point", "low": "low", "high": "high"}
_LATEST = {"calcs": ["lastNotNull"], "fields": "", "values": False}
_LEGEND = {"displayMode": "list", "placement": "bottom", "showLegend": True, "calcs": []}
_LINE_OPTIONS = {"legend": _LEGEND, "tooltip": {"mode": "multi", "sort": "desc"}}
_SEGMENT_LINK = (
    "/d/baserate-performance?var-segment=${__data.fields.segment:percentencode}&${__url_time_range}"
    "&${datasource:queryparam}&${model:queryparam}&${version:queryparam}&${window:queryparam}"
)


def compile_panel(panel: Panel, shows: Shows) -> Json:
    window = "@matured" if shows == "matured" else "@window"
    estimates = {
        legend: f'max({panel.estimate}{{{window}, bound="{bound}"}})'
        for legend, bound in _BOUNDS.items()
        if panel.estimate
    }
    queries = dict(zip(ascii_uppercase, (estimates | panel.queries).items(), strict=False))
    is_tabular, is_range = panel.type in ("table", "trend"), panel.type == "timeseries"
    targets = [
        {
            "refId": letter,
            "datasource": DATASOURCE,
            "expr": expand(query),
            "legendFormat": legend,
            "format": "table" if is_tabular else "time_series",
            "instant": not is_range,
            "range": is_range,
        }
        for letter, (legend, query) in queries.items()
    ]
    compiled = {
        "type": "stat" if panel.type == "label" else panel.type,
        "title": panel.title + (" (workers only)" if panel.workers_only else ""),
        "datasource": DATASOURCE,
        "targets": targets,
        "options": _options(panel),
        "fieldConfig": {"defaults": _defaults(panel), "overrides": _overrides(panel)},
    }
    return compiled | ({"transformations": _one_table(panel)} if is_tabular else {})


def _options(panel: Panel) -> Json:
    match panel.type:
        case "timeseries":
            return _LINE_OPTIONS
        case "trend":
            return _LINE_OPTIONS | {"xField": _x_field(panel)}
        case "table":
            order = [{"displayName": panel.sort, "desc": True}] if panel.sort else []
            return {"showHeader": True, "sortBy": order}
        case "bargauge":
            return {"reduceOptions": _LATEST, "orientation": "horizontal", "displayMode": "basic"}
    several = len(panel.queries) > 1
    return {
        "reduceOptions": _LATEST,
        "graphMode": "none",
        "colorMode": "value" if panel.colours else "none",
        "textMode": "name" if panel.type == "label" else "value_and_name" if several else "value",
    }


def _defaults(panel: Panel) -> Json:
    defaults: Json = {"unit": panel.unit, "noValue": panel.empty or "no data"}
    if panel.type in ("timeseries", "trend"):
        custom: Json = {"lineWidth": 2, "showPoints": "always" if panel.x else "never"}
        scale = {"scaleDistribution": {"type": "log", "log": 10}}
        custom |= scale if panel.log else {"axisSoftMin": 0}
        return defaults | {"color": {"mode": "palette-classic"}, "custom": custom}
    if panel.type == "table":
        # A default unit would garble the text columns, so each column of numbers gets its own.
        return defaults | {"unit": "string", "custom": {"align": "auto", "inspect": True}}
    steps: list[Json] = [
        {"color": colour, "value": value} for colour, value in panel.colours.items()
    ]
    steps = [{"color": "green" if steps else "blue", "value": None}, *steps]
    if panel.type == "bargauge" and panel.unit == "percentunit":
        defaults["max"] = 1  # Otherwise the largest share fills its bar, however small.
    return defaults | {"min": 0, "thresholds": {"mode": "absolute", "steps": steps}}


def _overrides(panel: Panel) -> list[Json]:
    units = dict.fromkeys(panel.queries if panel.type == "table" else (), panel.unit) | panel.units
    changes: dict[str, Json] = {name: {"unit": unit} for name, unit in units.items()}
    if panel.estimate:
        blue = {"color": {"mode": "fixed", "fixedColor": "blue"}}
        hidden = {"legend": True, "tooltip": False, "viz": False}
        edge = blue | {"custom.lineWidth": 0, "custom.hideFrom": hidden}
        filled = {"custom.fillBelowTo": "low", "custom.fillOpacity": 20}
        changes |= {"estimate": blue, "low": edge, "high": edge | filled}
        dashed = {"custom.lineStyle": {"fill": "dash", "dash": [6, 6]}, "custom.lineWidth": 1}
        changes |= {name: changes.get(name, {}) | dashed for name in panel.queries}
    if panel.type == "table" and "segment" in panel.labels:
        changes["segment"] = {"links": [{"title": "Its performance", "url": _SEGMENT_LINK}]}
    if panel.type == "table" and "summary" in panel.labels:
        narrow = (name for name in panel.labels if name not in ("summary", "advice"))
        changes |= {name: changes.get(name, {}) | {"custom.width": 150} for name in narrow}
        changes |= {name: {"custom.wrapText": True} for name in ("summary", "advice")}
    return [
        {
            "matcher": {"id": "byName", "options": name},
            "properties": [{"id": key, "value": value} for key, value in properties.items()],
        }
        for name, properties in changes.items()
    ]


def _one_table(panel: Panel) -> list[Json]:
    """Joins the queries' results on their labels, with a column named after each query."""
    names = {
        f"Value #{letter}": name
        for letter, name in zip(ascii_uppercase, panel.queries, strict=False)
    }
    # Grafana leaves the letter off when there is one result.
    names = {"Value": names["Value #A"]} | names
    order = {name: place for place, name in enumerate([*panel.labels, *names])}
    organize = {"excludeByName": {"Time": True}, "indexByName": order, "renameByName": names}
    steps = [{"id": "merge", "options": {}}, {"id": "organize", "options": organize}]
    if panel.lines:
        fields = {"rowField": panel.x, "columnField": panel.lines, "valueField": names["Value"]}
        steps.append({"id": "groupingToMatrix", "options": fields | {"emptyValue": "null"}})
    x = _x_field(panel)
    # Labels are text, which would sort 1e-05 after 0.5.
    if numeric := [x] if x else [one for one in panel.labels if one in panel.units]:
        conversions = [{"targetField": name, "destinationType": "number"} for name in numeric]
        steps.append({"id": "convertFieldType", "options": {"conversions": conversions}})
    if x:
        steps.append({"id": "sortBy", "options": {"sort": [{"field": x}]}})
    return steps


def _x_field(panel: Panel) -> str | None:
    """Grafana names a matrix's first column after both of its axes."""
    return f"{panel.x}\\{panel.lines}" if panel.lines else panel.x
