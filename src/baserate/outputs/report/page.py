"""Puts the page together."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from baserate.engine.figures import Figures
from baserate.shift.alert import Alert


def render_report(
    figures: Mapping[str, Figures],
    *,
    rejected: Mapping[tuple[Any, str], int] | None = None,
    incidents: Sequence[Alert] = (),
    live: bool = False,
) -> str:
    """Read the figures, under their lock, into a page.

    `rejected` counts refused records by input and reason. `incidents` are any that the runtime
    itself has open. A `live` page reloads itself.
    """
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("page.html").render(
        figures=figures, rejected=rejected or {}, incidents=list(incidents), live=live
    )
