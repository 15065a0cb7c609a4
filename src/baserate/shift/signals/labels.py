"""Label signals: what has arrived, and what has not, against the reference's calibration.

They are Rao's score statistics for a logistic model with censored outcomes. So they hold at any
age, from the first early label on, because a missing label is evidence too.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Floats, Ints, ratio
from baserate.counts.bins import CELLS
from baserate.counts.rows import DECIDED, POSITIVE
from baserate.counts.timeline import Timeline
from baserate.quality.likelihood import surprise_and_information
from baserate.shift.signals.label_arrival import (
    AMONG_LABELLED,
    MOSTLY_IN,
    NEGATIVE_ERROR,
    NEGATIVE_IN,
    POSITIVE_IN,
    TIMING_ERROR,
)
from baserate.shift.signals.label_rows import Blocks, LabelRows
from baserate.shift.stats.segments import TestedSegments
from baserate.shift.stats.windows import WindowSums, added_up, bernstein_variance

# Labels that are this few say nothing of a slope or a feature, however they fall.
_GUARD_LABELS = 3
EVERY_SEGMENT = -1
_NO_COLUMNS = np.empty(0, np.int64)
# The columns of `Moments.scores`: four sums, each times the reference's log odds to the powers 0, 1
# and 2. Then the labels that came, those that were due, and the timing error of that: wherever
# outcomes are judged among them, and again where most should be in.
_RESIDUAL, _INFORMATION, _SQUARES, _TIMING, _LABELLED, _COVERED, _COLUMNS = range(0, 19, 3)


class LabelSignal(IntEnum):
    OFFSET = 0  # In log odds.
    SLOPE = 1  # In log odds per log odds of the reference: -1 is ranking wholly lost.
    COVERAGE = 2  # Relative to the labels expected.


@dataclass(frozen=True)
class Crossing:
    """The reference's crossed channels, by score cell."""

    columns: Ints  # Of the crossed table: the channels that vary enough to test.
    mean: Floats
    # Within a cell.
    deviation: Floats
    jump: Floats
    correlation: Floats

    @classmethod
    def fit(cls, columns: Ints, cell: Ints, sums: Floats, variance: Floats, jump: Floats) -> Self:
        """`sums` has a row per hour and `cell`: the count, then each channel's sum."""
        by_cell = np.zeros((CELLS, sums.shape[1]))
        np.add.at(by_cell, cell, sums)
        counts = by_cell[:, :1]
        overall = ratio(by_cell[:, 1:].sum(axis=0), counts.sum(), 0)
        seen = np.flatnonzero(counts[:, 0] > 0)
        nearest = seen[np.abs(np.arange(CELLS)[:, None] - seen).argmin(axis=1)]
        mean = (by_cell[nearest, 1:] + overall) / (counts[nearest] + 1)
        between = (counts * (mean - overall) ** 2).sum(axis=0) / counts.sum()
        deviation = np.sqrt(np.maximum(variance - between, variance / 4))
        gaps = ratio(sums[:, 1:] - sums[:, :1] * mean[cell], np.sqrt(np.abs(sums[:, :1])), 0)
        gaps = ratio(gaps, np.linalg.norm(gaps, axis=0), 0)
        return cls(columns, mean, deviation, np.abs(jump) / deviation, gaps.T @ gaps)


@dataclass(frozen=True)
class Calibration:
    """What outcomes are expected to be: the odds by segment and cell, times those by action."""

    odds: Floats
    action_odds: Floats
    log_odds: Floats  # Of `all` in the reference, by cell: what a slope is a slope in.


@dataclass(frozen=True)
class Moments:
    """Sums by window and segment. They add, so windows can be put together from parts."""

    scores: Floats
    features: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(self.scores + other.scores, self.features + other.features)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.scores - other.scores, self.features - other.features)

    def __getitem__(self, windows: Ints | slice) -> Self:
        return type(self)(self.scores[windows], self.features[windows])

    def running(self) -> Self:
        return type(self)(added_up(self.scores.copy()), added_up(self.features.copy()))

    def of_scores(self) -> WindowSums:
        """Columns are `LabelSignal`s."""
        sums = np.empty((4, *self.scores.shape[:2], len(LabelSignal)))
        _score_statistics(self.scores, sums)
        return WindowSums(*sums)

    def of_features(self, crossing: Crossing) -> WindowSums:
        """Effects are in log odds per standard deviation of the channel."""
        own, residual = self.scores[:, : self.features.shape[1]], self.features / crossing.deviation
        weight, squares = own[..., _INFORMATION, None], own[..., _SQUARES, None]
        variance = bernstein_variance(
            np.maximum(weight, squares) + _GUARD_LABELS, np.abs(residual), crossing.jump
        )
        return WindowSums(residual, variance, weight.repeat(variance.shape[2], axis=2))


class LabelCohorts:
    """The decisions of some blocks, with their labels as known at any hour up to `now`."""

    def __init__(
        self,
        timeline: Timeline,
        segments: TestedSegments,
        crossing: Crossing | None,
        blocks: Blocks,
        now: int,
    ) -> None:
        self.blocks, self._segments = blocks, len(segments)
        self._crossed = crossed = segments.below(timeline.crossed_segments) if crossing else 0
        self._channels = len(crossing.columns) if crossing else 0
        self._parts = []
        if crossed < len(segments):
            counted, rest = (
                timeline.labelled(False, blocks.hours.start, now),
                range(crossed, len(segments)),
            )
            self._parts.append(
                LabelRows(counted, segments, rest, blocks, _NO_COLUMNS, np.empty((0, 0)))
            )
        if crossing:
            counted = timeline.labelled(True, blocks.hours.start, now)
            self._parts.append(
                LabelRows(
                    counted, segments, range(crossed), blocks, crossing.columns, crossing.mean
                )
            )

    def admit(self, now: int) -> None:
        for rows in self._parts:
            rows.admit(now)

    def moments(
        self, edges: Ints, due: Floats, calibration: Calibration, index: int = EVERY_SEGMENT
    ) -> Moments:
        """Sums over the blocks from each of the falling `edges` down to the next."""
        scores = np.zeros((len(edges) - 1, self._segments, _COLUMNS))
        features = np.zeros((len(edges) - 1, self._crossed, self._channels))
        for rows in self._parts:
            _accumulate(
                edges, rows.starts, rows.fields, rows.sums, index, due,
                calibration.odds, calibration.action_odds, calibration.log_odds, scores, features,
            )  # fmt: skip
        return Moments(scores, features)


@njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _score_statistics(scores: Floats, sums: Floats) -> None:
    """Fills in the fields of `WindowSums`, each by window, segment and `LabelSignal`."""
    for window, index in np.ndindex(scores.shape[:2]):
        own = scores[window, index]
        residual, weight = own[_RESIDUAL:], own[_INFORMATION:]
        squares, timing = own[_SQUARES:], own[_TIMING:]
        per_weight = 1 / weight[0] if weight[0] else 0.0
        centre = weight[1] * per_weight
        # The offset is projected out, and the slope's weight follows the positives that came.
        slope_weight, slope_squares = _about(centre, weight), _about(centre, squares)
        arrived = max(1 + residual[0] * per_weight, 1 / 4)
        slope_variance = bernstein_variance(slope_weight, slope_squares - slope_weight)
        slope_variance += _GUARD_LABELS * slope_weight * per_weight
        # Too few labels may be lost negatives, which raise the odds among the rest; and likewise.
        labelled, due = own[_LABELLED], own[_LABELLED + 1]
        astray = np.sign(residual[0]) * (due - labelled) - 2 * np.sqrt(abs(due))
        astray = min(max(astray / due if due else 0.0, 0.0), 1.0) * max(weight[0], abs(residual[0]))
        offset_timing = timing[0] + np.copysign(astray, timing[0])
        labelled, due, due_error = own[_COVERED], own[_COVERED + 1], own[_COVERED + 2]
        offset_variance = bernstein_variance(weight[0], squares[0] - weight[0])
        # With one score for all, a slope is only rounding.
        slope = (residual[1] - centre * residual[0]) * (slope_weight > 1e-9 * weight[2])
        signals = (
            (residual[0], offset_variance, weight[0], offset_timing),
            (slope, slope_variance, slope_weight * arrived, timing[1] - centre * timing[0]),
            (labelled - due, max(labelled, due), due, due_error),
        )
        for signal, fields in enumerate(signals):
            for field, value in enumerate(fields):
                sums[field, window, index, signal] = value


@njit(inline="always")  # type: ignore[untyped-decorator]
def _about(centre: float, by_power: Floats) -> float:
    """The second moment, from those about zero."""
    return float(max(by_power[2] - 2 * centre * by_power[1] + centre**2 * by_power[0], 0.0))


@njit(cache=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _accumulate(
    edges: Ints,
    starts: Ints,
    fields: NDArray[np.int32],
    sums: Floats,
    only_index: int,
    labels_due: Floats,
    odds: Floats,
    action_odds: Floats,
    log_odds: Floats,
    scores: Floats,
    features: Floats,
) -> None:
    for window in range(len(edges) - 1):
        for row in range(starts[edges[window + 1]], starts[edges[window]]):
            block, index, action = fields[row, 0], fields[row, 1], fields[row, 2]
            count, positive_in = sums[row, 0], labels_due[block, action, POSITIVE_IN]
            # A label that is sooner than any of the reference's is judged when it is as old.
            if count == 0 or positive_in == 0 or EVERY_SEGMENT != only_index != index:
                continue
            cell, outcome = fields[row, 3], fields[row, 4]
            chance = odds[index, cell] * action_odds[action]
            chance /= 1 + chance
            residual = square = information = timing = 0.0
            if outcome == DECIDED:
                timing = chance * (1 - chance) * labels_due[block, action, TIMING_ERROR]
            if labels_due[block, action, AMONG_LABELLED]:
                due = chance * positive_in + (1 - chance) * labels_due[block, action, NEGATIVE_IN]
                error = labels_due[block, action, NEGATIVE_ERROR]
                end = _COLUMNS if labels_due[block, action, MOSTLY_IN] else _COVERED
                for first in range(_LABELLED, end, 3):
                    if outcome == DECIDED:
                        scores[window, index, first + 1] += count * due
                        scores[window, index, first + 2] += count * error
                    else:
                        scores[window, index, first] += count
                if outcome != DECIDED:
                    chance *= positive_in / due
                    residual = (outcome == POSITIVE) - chance
                    square, information = residual**2, chance * (1 - chance)
            else:
                surprise, expected = surprise_and_information(chance, 0.0, positive_in)
                if outcome == DECIDED:
                    residual, square, information = surprise, surprise**2, expected
                elif outcome == POSITIVE:  # It takes its decision out of the unlabelled ones.
                    residual, square = 1 - chance - surprise, (1 - chance) ** 2 - surprise**2
            scale = count
            for power in range(3):
                scores[window, index, _RESIDUAL + power] += scale * residual
                scores[window, index, _INFORMATION + power] += scale * information
                scores[window, index, _SQUARES + power] += scale * square
                scores[window, index, _TIMING + power] += scale * timing
                scale *= log_odds[cell]
            for channel in range(sums.shape[1] - 1):
                features[window, index, channel] += residual * sums[row, channel + 1]
