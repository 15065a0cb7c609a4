"""Label-free signals of scores and actions."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from baserate.arrays import Floats, Mask, expit, grid_total, ratio
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.rows import DECIDED
from baserate.counts.timeline import HOURLY, SERVING, Timeline
from baserate.shift.stats.scanner import MIN_DECISIONS, Baseline, Noise, Series, moments
from baserate.shift.stats.segments import TestedSegments


class ScoreSignal(IntEnum):
    PRIOR = 0  # The relative change in the share of positives that the scores imply.
    LEVEL = 1  # Of the log odds, in standard deviations.
    SPREAD = 2
    ALERTS = 3  # Relative to the usual alert rate.
    POLICY = 4  # The same, but only the alerts that the scores do not account for.
    DEGRADED = 5


# Below these a change is not worth an incident; `PRIOR` is judged along with the labels.
MIN_SCORE_EFFECT = np.array([0.3, 0.3, 0.6, 0.7, 0.4, 0.05])
# A rate this small stands in for none, so that a first alert is not an infinite rise.
_RARE = 1e-3
# Scores say nothing of the prior over a window in which fewer positives than this are due.
_ENOUGH_POSITIVES = 3
# A small segment has not shown its rare high scores yet, so it borrows those of the whole.
_BORROWED_DECISIONS = 1_000


@dataclass(frozen=True)
class ScoreSignals:
    """Each signal's value for a decision, by segment, whether it alerted, and score cell."""

    values: Floats
    # The reference's decisions, and the chance of a positive, with the same index.
    decisions: Floats
    chance: Floats
    # How far each signal moves for a unit of `PRIOR`.
    by_prior: Floats
    hours: int  # That `decisions` cover.

    @classmethod
    def fit(cls, decisions: Floats, log_odds: Floats, hours: int) -> Self:
        """`log_odds` is the calibrated one, by segment and cell."""
        chance = expit(log_odds)
        sizes = decisions.sum(axis=1)
        positives, negatives = sizes * chance, sizes * (1 - chance)
        rate = ratio(positives.sum(axis=1), sizes.sum(axis=1))[:, None]

        def separation(values: Floats) -> Floats:
            return moments(values, positives)[0] - moments(values, negatives)[0]

        # The second term cancels a slide of the whole histogram, which feature swings cause.
        prior = chance - moments(chance * (1 - chance), sizes)[0][:, None] * log_odds
        prior = ratio(prior, separation(prior)[:, None] * rate * (1 - rate), 0)
        mean, variance, _ = moments(CELL_LOG_ODDS, sizes)
        # A cell's width counts as spread, so that scores in one cell do not divide by zero.
        level = (CELL_LOG_ODDS - mean[:, None]) / np.sqrt(variance[:, None] + 0.02)
        alerted = np.array([[0.0], [1.0]])
        alert_rate = ratio(decisions[:, 1].sum(axis=1), sizes.sum(axis=1))
        alert_rate = np.maximum(alert_rate, max(alert_rate[0] / 2, _RARE))
        seen = np.flatnonzero(sizes[0])
        usual = np.interp(np.arange(CELLS), seen, decisions[0, 1, seen] / sizes[0, seen])
        values = np.zeros((len(ScoreSignal), *decisions.shape))
        values[:3] = np.array([prior, level, level**2])[:, :, None]
        values[ScoreSignal.ALERTS] = alerted / alert_rate[:, None, None]
        # In the cell that holds the threshold, the scores' fine shape decides, and not the policy.
        around = np.pad(usual, 1, mode="edge")
        clear = (around[2:] - around[:-2] < 0.5) | (usual == 0) | (usual == 1)
        values[ScoreSignal.POLICY] = (alerted - usual) * clear / alert_rate[:, None, None]
        by_prior = np.zeros((len(sizes), len(ScoreSignal)))
        for signal, own in ((ScoreSignal.LEVEL, level), (ScoreSignal.SPREAD, level**2)):
            by_prior[:, signal] = separation(own) * (rate * (1 - rate))[:, 0]
        return cls(np.moveaxis(values, 0, -1).copy(), decisions, chance, by_prior, hours)

    @property
    def positive_rate(self) -> Floats:
        sizes = self.decisions.sum(axis=1)
        return ratio((sizes * self.chance).sum(axis=1), sizes.sum(axis=1))

    def series(
        self, timeline: Timeline, segments: TestedSegments, alerting: Mask, first: int, end: int
    ) -> Series:
        entries = timeline.scores.between(HOURLY, first, end)
        entries, hour, place = segments.select(
            entries[HOURLY.unpack(entries.keys, "outcome") == DECIDED]
        )
        side = alerting[HOURLY.unpack(entries.keys, "action")].astype(np.int64)
        values = self.values[place, side, HOURLY.unpack(entries.keys, "cell")] * entries.sums[:, :1]
        index, shape = (hour - first, place), (end - first, len(segments))
        sums = np.stack([grid_total(index, column, shape) for column in values.T], axis=-1)
        counts = grid_total(index, entries.sums[:, 0], shape)[..., None].repeat(sums.shape[2], 2)

        servings = timeline.servings.between(SERVING, first, end)
        degraded = servings.sums[:, 0] * SERVING.unpack(servings.keys, "degraded")
        hour = SERVING.unpack(servings.keys, "hour") - first
        sums[:, 0, ScoreSignal.DEGRADED] = grid_total((hour,), degraded, shape[:1])
        counts[:, 1:, ScoreSignal.DEGRADED] = 0
        return Series(first, sums, counts)

    def noise(self, series: Series) -> Noise:
        segments = len(self.decisions)
        values = self.values.reshape(segments, -1, len(ScoreSignal)).transpose(0, 2, 1)
        mix = self.decisions + _BORROWED_DECISIONS * self.decisions[0] / self.decisions[0].sum()
        _, variance, jump = moments(values, mix.reshape(segments, 1, -1))
        # An alert against the usual policy is a rare jump, whichever way it goes.
        alert = self.values[:, 1, 0, ScoreSignal.ALERTS]
        variance[:, ScoreSignal.POLICY] = np.maximum(variance[:, ScoreSignal.POLICY], alert / 2)
        jump[:, ScoreSignal.POLICY] = jump[:, ScoreSignal.ALERTS] = alert
        degraded = series.sums[:, 0, ScoreSignal.DEGRADED].sum() / series.counts[:, 0, 0].sum()
        variance[:, ScoreSignal.DEGRADED] = max(degraded * (1 - degraded), _RARE)
        jump[:, ScoreSignal.DEGRADED] = 1
        variance[:, :3] = np.maximum(variance[:, :3], _RARE)
        is_rate = np.isin(list(ScoreSignal), [ScoreSignal.PRIOR, ScoreSignal.ALERTS])
        enough = np.full_like(jump, MIN_DECISIONS)
        enough[:, ScoreSignal.PRIOR] += ratio(_ENOUGH_POSITIVES, self.positive_rate, 0)
        return Noise(variance, jump, is_rate, enough)


def prior_change(series: Series, baseline: Baseline) -> Floats:
    """`PRIOR`'s effect, by hour and segment."""
    expected = baseline.seasonality.expected(series.hours)[..., ScoreSignal.PRIOR]
    counts = series.counts[..., ScoreSignal.PRIOR]
    return ratio(series.sums[..., ScoreSignal.PRIOR] - counts * expected, counts, 0)
