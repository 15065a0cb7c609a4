"""Which decisions a command is about: a model, a version, a segment and a period."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

from baserate.advice.sources import Source, Span
from baserate.config.time import DAY, parse_duration, parse_instant, to_datetime
from baserate.engine.extent import Extent
from baserate.engine.figures import EVERY_VERSION
from baserate.errors import BaserateError
from baserate.quality.outcomes import Outcomes

_NAMES_SHOWN = 10


@dataclass(frozen=True)
class Period:
    """What the user asked for; a part that is left out follows the data."""

    start: int | None = None
    end: int | None = None
    last: int | None = None

    @classmethod
    def parse(cls, start: str | None, end: str | None, last: str | None) -> Self:
        if start and last:
            raise BaserateError("give --from or --last, not both")
        try:
            return cls(
                parse_instant(start) if start else None,
                parse_instant(end) if end else None,
                parse_duration(last) if last else None,
            )
        except ValueError as error:
            raise BaserateError(f"cannot read the period: {error}") from None

    @property
    def has_start(self) -> bool:
        return self.start is not None or self.last is not None

    def within(self, span: Span, usual_length: int | None) -> Span:
        end = span[1] if self.end is None else min(self.end, span[1])
        length = self.last or usual_length
        start = self.start if self.start is not None else end - length if length else 0
        return max(start, span[0]), end


@dataclass(frozen=True)
class Selection:
    source: Source
    name: str
    extent: Extent
    version: str
    span: Span

    def outcomes(self, segment: str, span: Span | None = None) -> Outcomes:
        require("segment", segment, self.extent.positives)
        return self.source.outcomes(self.name, span or self.span, segment, self.version)

    def halves(self, split: int | None) -> tuple[Span, Span] | None:
        """The earlier and the later part; None if the period is too short to have them."""
        start, end = self.span
        middle = snap(self.extent, (start + end) // 2 if split is None else split)
        if start < middle < end:
            return (start, middle), (middle, end)
        if split is not None:
            raise BaserateError(f"the decisions {between(times(self.span))} cannot be split there")
        return None

    def describe(self) -> dict[str, Any]:
        return {"model": self.name, "model_version": self.version, "window": times(self.span)}


def select(source: Source, name: str | None, version: str | None, period: Period) -> Selection:
    """By default, the scores being served now: the leading version, under its latest calibrator."""
    extent = _extent(source, name)
    name = extent.name
    if extent.positives_only:
        raise BaserateError(
            f"only positives are ever labelled for some of {name}'s actions, so rates cannot be "
            "known. If no label means negative, set `labels.missing: negative`."
        )
    serving = extent.serving_version if extent.serving_version in extent.versions else None
    chosen = version or serving or EVERY_VERSION
    require("version", chosen, extent.versions)
    activity = extent.versions[chosen]
    first, last = snap(extent, activity.start), snap(extent, activity.end, up=True)
    if version is None and not period.has_start and period.end is None:
        first = max(first, snap(extent, extent.calibrator_changed, up=True))
    start, end = period.within((first, last), source.usual_length)
    if start >= end:
        raise BaserateError(
            f"{name} has no decisions in that period under version {chosen}, which has them "
            f"{between(times((first, last)))}"
        )
    return Selection(
        source, name, extent, chosen, (snap(extent, start), snap(extent, end, up=True))
    )


def select_rows(source: Source, name: str | None, period: Period) -> Selection:
    """By default, the whole days of every version."""
    extent = _extent(source, name)
    activity = extent.versions[EVERY_VERSION]
    days = activity.start // DAY * DAY, -(-activity.end // DAY) * DAY
    start, end = period.within(days, None)
    if start >= end:
        raise BaserateError(
            f"{extent.name} has no decisions in that period; it has them {between(times(days))}"
        )
    return Selection(source, extent.name, extent, EVERY_VERSION, (start, end))


def _extent(source: Source, name: str | None) -> Extent:
    names = list(source.extents)
    if name is None and len(names) > 1:
        raise BaserateError(f"choose one with --model: {', '.join(names)}")
    require("model", name := name or names[0], names)
    if not source.extents[name].versions:
        raise BaserateError(f"{name} has no decisions yet")
    return source.extents[name]


def snap(extent: Extent, time: int, up: bool = False) -> int:
    """The nearest time at which the counts can be cut."""
    step = DAY if time < extent.whole_days_before else extent.bucket
    return -(-time // step) * step if up else time // step * step


def require(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        nearest = get_close_matches(name, known, _NAMES_SHOWN) or list(known)[:_NAMES_SHOWN]
        raise BaserateError(f"there is no {what} {name!r}; try {', '.join(nearest)}")


def times(span: Span) -> list[str]:
    return [f"{to_datetime(time):%Y-%m-%dT%H:%M:%SZ}" for time in span]


def between(window: list[str]) -> str:
    start, end = (time[:16].replace("T", " ").removesuffix(" 00:00") for time in window)
    return f"from {start} to {end}"
