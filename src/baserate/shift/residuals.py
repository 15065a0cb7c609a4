"""Label signals: what has arrived, and what has not, against the reference's calibration.

They work from the first early label, because a missing label is evidence too.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints, Mask, expit, ratio
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.rows import DECIDED, MAX_ACTIONS, POSITIVE
from baserate.counts.timeline import ARRIVAL, Timeline
from baserate.quality.delay import Delay
from baserate.quality.likelihood import surprise_and_information
from baserate.shift.evidence import Evidence, guarded
from baserate.shift.label_rows import LabelRows
from baserate.shift.scope import Scope

# Labels that are this few say nothing of a slope, however they fall.
_GUARD_LABELS = 3
# Coverage is judged on decisions that should mostly have their labels by now.
_MOSTLY_LABELLED = 0.5
# Where few positives came, their scores count as if at least this share of those due had.
_FEWEST_POSITIVES = 0.25
# An action whose negatives get labels at least this often is judged on its labels alone.
_LABELS_BOTH = 0.1
# Any label may come sooner than the reference ever saw.
_EARLY = 1e-3
EVERY_SEGMENT = -1
_NO_COLUMNS = np.empty(0, np.int64)


class LabelSignal(IntEnum):
    OFFSET = 0  # In log odds.
    SLOPE = 1  # In log odds per log odds of the score: -1 is ranking wholly lost.
    COVERAGE = 2  # Relative to the labels expected.


@dataclass(frozen=True)
class Crossing:
    """The reference's crossed channels, by score cell."""

    columns: Ints  # Of the crossed table: the channels that vary enough to test.
    mean: Floats
    deviation: Floats  # Within a cell.
    skew: Floats

    @classmethod
    def fit(cls, columns: Ints, sums: Floats, variance: Floats, skew: Floats) -> Self:
        """`sums` has a row per cell: the count, then each channel's sum."""
        counts = sums[:, :1]
        overall = ratio(sums[:, 1:].sum(axis=0), counts.sum(), 0)
        seen = np.flatnonzero(counts[:, 0] > 0)
        nearest = seen[np.abs(np.arange(CELLS)[:, None] - seen).argmin(axis=1)]
        mean = (sums[nearest, 1:] + overall) / (counts[nearest] + 1)
        between = (counts * (mean - overall) ** 2).sum(axis=0) / counts.sum()
        deviation = np.sqrt(np.maximum(variance - between, variance / 4))
        return cls(columns, mean, deviation, np.abs(skew) / deviation)


@dataclass(frozen=True)
class Moments:
    """Sums by span of hours and segment; see `_accumulate` for the columns of `scores`."""

    scores: Floats
    features: Floats

    def score_evidence(self) -> Evidence:
        residual, weight, squares = np.moveaxis(
            self.scores[..., :9].reshape(*self.scores.shape[:2], 3, 3), (2, 3), (0, 1)
        )
        centre = ratio(weight[1], weight[0], 0)

        def about_centre(sums: Floats) -> Floats:
            return np.asarray(sums[2] - 2 * centre * sums[1] + centre**2 * sums[0]).clip(0)

        # The offset is projected out, and the slope's weight follows the positives that came.
        slope_weight = about_centre(weight)
        arrived = np.maximum(1 + ratio(residual[0], weight[0], 0), _FEWEST_POSITIVES)
        slope_variance = np.maximum(slope_weight, about_centre(squares))
        slope_variance += _GUARD_LABELS * ratio(slope_weight, weight[0], 0)
        labelled, expected = self.scores[..., 9], self.scores[..., 10]
        signals = [
            (residual[0], weight[0] + np.maximum(squares[0] - weight[0], 0) / 3, weight[0]),
            (residual[1] - centre * residual[0], slope_variance, slope_weight * arrived),
            (labelled - expected, np.maximum(labelled, expected), expected),
        ]
        return Evidence(*(np.stack(column, axis=-1) for column in zip(*signals, strict=True)))

    def feature_evidence(self, crossing: Crossing) -> Evidence:
        """Effects are in log odds per standard deviation of the channel."""
        own = self.scores[:, : self.features.shape[1]]
        weight, squares = own[..., 3:4], own[..., 6:7]
        variance = guarded(
            np.maximum(weight, squares) + _GUARD_LABELS, np.abs(self.features), crossing.skew
        )
        return Evidence(self.features, variance, np.broadcast_to(weight, variance.shape))


class Residuals:
    """The decisions of the hours `first` to `end`, ready to be read as of any hour to `now`."""

    def __init__(
        self,
        timeline: Timeline,
        scope: Scope,
        delay: Delay,
        crossing: Crossing | None,
        first: int,
        end: int,
        now: int,
    ) -> None:
        self._first, self._segments = first, len(scope)
        self._arrived = delay.arrived
        self._labels_both = delay.arrived[:, 0, -1] >= _LABELS_BOTH
        self._deliveries = _deliveries(timeline, first, now)
        self._crossed = scope.below(timeline.crossed_segments) if crossing else 0
        self._channels = len(crossing.deviation) if crossing else 0
        self._parts = []
        if self._crossed < len(scope):
            places = range(self._crossed, len(scope))
            counted = timeline.labelled(False, first, now)
            self._parts.append(LabelRows.of(counted, scope, places, range(first, end), _NO_COLUMNS))
        if crossing:
            counted, places = timeline.labelled(True, first, now), range(self._crossed)
            part = LabelRows.of(counted, scope, places, range(first, end), crossing.columns)
            part.centre(crossing.mean, crossing.deviation, self._crossed)
            self._parts.append(part)

    def moments(
        self, now: int, spans: Ints, log_odds: Floats, place: int = EVERY_SEGMENT
    ) -> Moments:
        """Sums over the hours from each of the falling `spans` down to the next, as known `now`.

        `log_odds` is the calibration expected, by segment and cell.
        """
        scores = np.zeros((len(spans) - 1, self._segments, 11))
        features = np.zeros((len(spans) - 1, self._crossed, self._channels))
        chance = expit(log_odds)
        for part in self._parts:
            _accumulate(
                part.starts_of(spans), part.fields, part.counts, part.features,
                now, place, chance, self._deliveries[now - self._first], self._arrived,
                self._labels_both, scores, features,
            )  # fmt: skip
        return Moments(scores, features)

    def windows(
        self, now: int, lengths: Ints, log_odds: Floats, place: int = EVERY_SEGMENT
    ) -> Moments:
        """Sums over the last hours, for each of the rising `lengths`."""
        spans = self.moments(now, now + 1 - np.append(0, lengths), log_odds, place)
        return Moments(spans.scores.cumsum(axis=0), spans.features.cumsum(axis=0))


def _deliveries(timeline: Timeline, first: int, now: int) -> Ints:
    """By hour from `first`, and action: the latest hour in which its labels came."""
    arrivals = timeline.arrivals.between(ARRIVAL, first, now + 1).reduced()
    keys = arrivals.keys[arrivals.sums[:, 0] > 0]
    known = ARRIVAL.unpack(keys, "known")
    latest = np.full((now + 1 - first, MAX_ACTIONS), -1)
    latest[known - first, ARRIVAL.unpack(keys, "action")] = known
    return np.maximum.accumulate(latest, axis=0)


@njit(cache=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _accumulate(
    bounds: Ints,
    fields: NDArray[np.int32],
    counts: Floats,
    channels: Floats,
    now: int,
    only_place: int,
    chances: Floats,
    deliveries: Ints,
    arrived: Floats,
    labels_both: Mask,
    scores: Floats,
    features: Floats,
) -> None:
    """`scores` gets the residual, the information and the squared residual, each times the log
    odds to the powers 0, 1 and 2; then the labels that came and that were expected."""
    for span in range(len(bounds) - 1):
        for row in range(bounds[span + 1], bounds[span]):
            hour, known, place = fields[row, 0], fields[row, 1], fields[row, 2]
            if known > now or (only_place != EVERY_SEGMENT and place != only_place):
                continue
            action, cell, outcome = fields[row, 3], fields[row, 4], fields[row, 5]
            age = min(max(deliveries[action] - hour + 1, 0), arrived.shape[2] - 1)
            negative_in, positive_in = arrived[action, 0, age], arrived[action, 1, age]
            chance, count = chances[place, cell], counts[row]
            due = chance * positive_in + (1 - chance) * negative_in
            if labels_both[action]:
                covered = count * (negative_in > _MOSTLY_LABELLED * arrived[action, 0, -1])
                if outcome == DECIDED:
                    scores[span, place, 10] += covered * due
                    continue
                scores[span, place, 9] += covered
                # Among the labels that came, so that labels coming sooner or later is no evidence.
                chance = chance * (positive_in + _EARLY) / (due + _EARLY)
                residual = (outcome == POSITIVE) - chance
                square, information = residual**2, chance * (1 - chance)
            else:
                residual, information = surprise_and_information(chance, negative_in, positive_in)
                square = residual**2
                if outcome != DECIDED:
                    # A label takes its decision out of the unlabelled ones.
                    error = (outcome == POSITIVE) - chance
                    residual, square, information = error - residual, error**2 - square, 0.0
            scale = count
            for power in range(3):
                scores[span, place, power] += scale * residual
                scores[span, place, 3 + power] += scale * information
                scores[span, place, 6 + power] += scale * square
                scale *= CELL_LOG_ODDS[cell]
            for channel in range(channels.shape[1]):
                features[span, place, channel] += residual * channels[row, channel]
