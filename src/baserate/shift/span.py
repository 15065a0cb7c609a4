"""A run of hours under one reference, for which signals are prepared once and read hour by hour."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from baserate.arrays import Floats, Mask, total
from baserate.counts.timeline import ARRIVAL, HOURLY
from baserate.counts.views import View
from baserate.shift.reference import Reference
from baserate.shift.signals.scores import prior_change
from baserate.shift.stats.monthly import MonthlyPattern
from baserate.shift.stats.scanner import Series, WindowScanner
from baserate.shift.stats.windows import LONGEST
from baserate.shift.traffic import Traffic

# The scores' series is dense, so with thousands of segments it reaches back less far.
_SCORE_SEGMENT_HOURS = 200_000

# A trickle is judged each time that this many have come, and at the end of each day.
_DECISION_LOT, _LABEL_LOT = 50, 10

_Prepared = TypeVar("_Prepared")


class Span:
    """`view` is as of its last hour: a detector must read nothing later than the hour it judges."""

    def __init__(
        self,
        view: View,
        hours: range,
        reference: Reference | None,
        monthly: dict[str, MonthlyPattern],
    ) -> None:
        self.view, self.hours, self.reference = view.on_ordinary_days(), hours, reference
        self.traffic, self._monthly = Traffic(view, hours), monthly
        self._prepared: dict[Callable[[Span], Any], Any] = {}

    def once(self, prepare: Callable[["Span"], _Prepared]) -> _Prepared:
        if prepare not in self._prepared:
            self._prepared[prepare] = prepare(self)
        prepared: _Prepared = self._prepared[prepare]
        return prepared

    def monthly(self, signals: str) -> MonthlyPattern:
        return self._monthly.setdefault(signals, MonthlyPattern())

    def brings_decisions(self, now: int) -> bool:
        """Whether enough have come to be worth judging. An hour without any has no new verdict."""
        return self._lots[0][now - self.hours.start]

    def brings_labels(self, now: int) -> bool:
        return self._lots[1][now - self.hours.start]

    @cached_property
    def _lots(self) -> list[list[bool]]:
        timeline, midnight = self.view.counts.timeline, self.hours.start // 24 * 24
        hours = self.hours.stop - midnight
        volumes = timeline.volumes.between(HOURLY, midnight, self.hours.stop)
        volumes = volumes[HOURLY.unpack(volumes.keys, "segment") == 0]
        labels = timeline.arrivals.between(ARRIVAL, midnight, self.hours.stop)
        hourly = (
            total(HOURLY.unpack(volumes.keys, "hour") - midnight, volumes.sums[:, 0], hours),
            total(ARRIVAL.unpack(labels.keys, "known") - midnight, labels.sums[:, 0], hours),
        )
        lots = zip(hourly, (_DECISION_LOT, _LABEL_LOT), strict=True)
        return [completes_a_lot(*one)[self.hours.start - midnight :].tolist() for one in lots]

    @cached_property
    def score_reach(self) -> int:
        assert self.reference
        affordable = max(_SCORE_SEGMENT_HOURS // len(self.reference.segments), LONGEST)
        return min(self.reference.reach(self.view.model), affordable)

    @cached_property
    def scores(self) -> WindowScanner:
        """Its signals are `ScoreSignal`s."""
        assert self.reference
        series = self._score_series
        by_prior = series.counts * self.prior_change[..., None] * self.reference.scores.by_prior
        return WindowScanner(
            replace(series, by_prior=by_prior),
            self.reference.score_baseline,
            self.monthly("scores"),
        )

    @cached_property
    def prior_change(self) -> Floats:
        """What the scores imply, by segment and for each hour up to the span's end."""
        assert self.reference
        return prior_change(self._score_series, self.reference.score_baseline)

    @cached_property
    def _score_series(self) -> Series:
        assert self.reference
        reference, view = self.reference, self.view
        first = max(self.hours.start + 1 - self.score_reach, reference.first)
        return reference.scores.series(
            view.counts.timeline, reference.segments, view.alerting, first, self.hours.stop
        )


def completes_a_lot(hourly: Floats, lot: int) -> Mask:
    """From counts by the hour, which begin at a midnight.

    >>> np.flatnonzero(completes_a_lot(np.array([30.0, 0, 30, 0, 30, *[0] * 43]), 50))
    array([ 2, 23])
    """
    due, waiting = np.zeros(len(hourly), bool), 0.0
    for hour, count in enumerate(np.abs(hourly).tolist()):
        waiting += count
        if waiting >= lot or (waiting and hour % 24 == 23):
            due[hour], waiting = True, 0
    return due
