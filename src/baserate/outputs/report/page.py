"""Puts the page together. A file holds every view; a monitor sends the one that is asked for."""

import base64
import hashlib
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from baserate.config import Config
from baserate.engine.figures import Figures
from baserate.incidents.events import IncidentEvent
from baserate.outputs.report import words
from baserate.outputs.report.address import Address, href
from baserate.outputs.report.charts.style import COLOURS, TEMPLATE
from baserate.outputs.report.classes import classes_together
from baserate.outputs.report.segment_table import ROWS_AT_FIRST
from baserate.outputs.report.standing import Fleet, Standing, incident_title
from baserate.outputs.report.summary import Summary
from baserate.slices.explanation import Explanation

# In a file: segments with charts over time, and resolved incidents with a chart of their signal.
# Several models share them.
_CHARTED_SEGMENTS, _CHARTED_INCIDENTS = 24, 48
# On a monitor, this many segments are in the menu. The table and the address reach the rest.
_LISTED_SEGMENTS = 100
_SCRIPTS = "dom", "charts", "segments", "thresholds", "view", "actions", "live"


def render_report(
    figures: Mapping[str, Figures],
    *,
    rejected: Mapping[tuple[Any, str], int] | None = None,
    explanations: Iterable[Explanation] = (),
    state: Path | None = None,
) -> str:
    """`rejected` counts refused records by input and reason. Commands name the `state` folder."""
    segments, incidents = (
        max(1, most // max(1, len(figures))) for most in (_CHARTED_SEGMENTS, _CHARTED_INCIDENTS)
    )
    models = [Summary(one, offered_segments=segments) for one in figures.values()]
    fleet = Fleet.of((one.standing for one in models), rejected or {})
    with_classes = (one for one in figures.values() if one.classifier.class_name is not None)
    classes = {
        name: classes_together(own)
        for name, own in groupby(with_classes, lambda one: one.classifier.model_name)
    }
    articles = _render(
        "report.html",
        models=models,
        classes=classes,
        fleet=fleet,
        explanations={one.incident: one for one in explanations},
        charted_incidents=incidents,
        place=f" --state {shlex.quote(str(state.resolve()))}" if state else "",
    )
    return render_page(_render("view.html", articles=articles, fleet=fleet, address=Address()))


def render_article(
    figures: Mapping[str, Figures],
    others: Sequence[IncidentEvent],
    address: Address,
    explanation: Explanation | None,
) -> Markup | None:
    """Under their lock: a live view of one classifier, or of a model's classes.

    None if there is no such incident.
    """
    if address.model not in figures:
        fleet = Fleet.of((Standing.of(one, others) for one in figures.values()), {})
        together = classes_together(figures.values())
        return _render("classes.html", name=address.model, together=together, fleet=fleet)
    model = Summary(figures[address.model], others, address, _LISTED_SEGMENTS)
    if not address.incident:
        return _render("model.html", model=model, live=True)
    for incident in model.incidents:
        if incident.id == address.incident:
            return _render(
                "incident.html",
                model=model,
                incident=incident,
                explanation=explanation,
                live=True,
                is_charted=True,
            )
    return None


def render_overview(fleet: Fleet) -> Markup:
    return _render("overview.html", fleet=fleet)


def render_message(title: str, text: str) -> Markup:
    return _render("message.html", title=title, text=text)


def render_view(
    article: Markup, address: Address, fleet: Fleet, config: Config, takes_posts: bool
) -> Markup:
    """All that a refresh replaces."""
    return _render(
        "view.html",
        articles=article,
        address=address,
        fleet=fleet,
        config=config,
        takes_posts=takes_posts,
        live=True,
        now=datetime.now(UTC),
    )


def render_page(view: Markup) -> str:
    return str(_render("page.html", view=view, scripts=_scripts()))


def render_refusal(text: str) -> str:
    """A whole page, which tells nothing of the monitor."""
    view = Markup("<main>%s</main>") % render_message("Not signed in", text)
    return str(_render("page.html", view=view, scripts={}))


def plotly_source() -> str:
    return (files(__package__) / "vendor/plotly-basic.min.js").read_text(encoding="utf-8")


@cache
def _scripts() -> dict[str, Markup]:
    """By the digest under which the page's policy lets each run."""
    own = [(files(__package__) / f"scripts/{name}.js").read_text("utf-8") for name in _SCRIPTS]
    shared = f"const TEMPLATE = {_json(TEMPLATE)}, ROWS_AT_FIRST = {ROWS_AT_FIRST};"
    return {
        f"'sha256-{base64.b64encode(hashlib.sha256(one.encode()).digest()).decode()}'": Markup(one)
        for one in (plotly_source(), "\n".join(['"use strict";', shared, *own]))
    }


def _json(value: object, **_: object) -> str:
    return msgspec.json.encode(value).decode()


def _render(template: str, **context: Any) -> Markup:
    return Markup(_templates().get_template(template).render(context))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= words.FILTERS | {"incident_title": incident_title, "quoted": shlex.quote}
    templates.globals |= {"href": href, "colours": COLOURS, "live": False, "place": ""}
    templates.policies["json.dumps_function"] = _json
    return templates
