"""The reference's features: their usual levels, and how they go with the scores and outcomes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, grid_total, ratio, total
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.features import Channel
from baserate.counts.rows import DECIDED, POSITIVE
from baserate.counts.table import Entries
from baserate.counts.timeline import HOURLY
from baserate.counts.views import View
from baserate.shift.signals.categories import field_levels, mixed_fields
from baserate.shift.signals.features import VALIDATION, FeatureSignals
from baserate.shift.signals.labels import Crossing
from baserate.shift.signals.scores import ScoreSignals
from baserate.shift.stats.scanner import Baseline, moments
from baserate.shift.stats.segments import TestedSegments

# A category, or a null, in fewer than about 1% of decisions meets too few labels to test.
_LEAST_VARIANCE = 0.01
# A link with outcomes counts for what it has beyond this many standard errors.
_LINK_SIGMAS = 3


@dataclass(frozen=True)
class FeatureReference:
    signals: FeatureSignals
    baseline: Baseline
    crossed: list[Channel]
    crossing: Crossing | None
    # By channel, for a unit of it: the move of the score's log odds, and that of the outcome's at
    # the same score. Both are in standard deviations of the score's.
    score_link: Floats
    outcome_link: Floats
    by_prior: Floats  # Its own move for a unit of `PRIOR`.

    @property
    def volatilities(self) -> Floats:
        """Of each numeric feature's level."""
        volatility = self.baseline.null.volatility(self.signals.min_effect)
        return np.asarray(volatility[self.signals.aspect("value")])

    @classmethod
    def fit(
        cls,
        view: View,
        segments: TestedSegments,
        scores: ScoreSignals,
        hours: range,
        from_file: bool,
        earlier: FeatureSignals | None = None,
    ) -> Self | None:
        timeline = view.counts.timeline
        if not (timeline.features or mixed_fields(view)):
            return None
        signals = FeatureSignals.fit(view, segments, hours, from_file, earlier)
        series = signals.series(view, segments, hours)
        baseline = Baseline.fit(series, signals.noise(series))
        if from_file:
            baseline = baseline.levelled_on(signals.series(view, segments, VALIDATION), series)
        variance, jump = baseline.noise.variance[0], baseline.noise.jump[0]
        score_link, outcome_link, by_prior = np.zeros((3, len(signals.channels)))
        for field in mixed_fields(view):
            score_link[signals.subjects == field] = _mix_link(view, signals, field, hours)

        entries = timeline.crossed.between(HOURLY, hours.start, hours.stop)
        entries = entries[HOURLY.unpack(entries.keys, "segment") == 0].reduced()
        outcome = HOURLY.unpack(entries.keys, "outcome")
        decided, positives = entries[outcome == DECIDED], entries[outcome == POSITIVE]
        # The table's order of columns depends on when each was first needed.
        crossed, columns = np.unique(np.array(timeline.crossed_channels, int), return_index=True)
        varies = series.counts[:, 0, crossed].any(axis=0) & (variance[crossed] >= _LEAST_VARIANCE)
        varies &= ~signals.constant[crossed]
        crossed, columns = crossed[varies], columns[varies] + 1
        # A repeat that brings new features counts for nothing.
        if decided.sums[:, 0].sum() <= 0 or not len(crossed):
            return cls(signals, baseline, [], None, score_link, outcome_link, by_prior)
        cell, unit = HOURLY.unpack(decided.keys, "cell"), signals.deviation[0, crossed]
        sums = decided.sums[:, [0, *columns]]
        crossing = Crossing.fit(
            columns, cell, sums, variance[crossed] * unit**2, jump[crossed] * unit
        )

        sizes, chance = total(cell, sums[:, 0], CELLS), scores.chance[0]
        means = (crossing.mean / unit).T
        centre, spread, _ = moments(CELL_LOG_ODDS, sizes)
        covariance = moments(means * (CELL_LOG_ODDS - centre), sizes)[0]
        score_link[crossed] = ratio(covariance / variance[crossed], np.sqrt(spread), 0)
        missed = _missed_log_odds(positives, crossing, columns) * unit
        outcome_link[crossed] = ratio(missed, np.sqrt(spread), 0)
        among = [moments(means, sizes * share)[0] for share in (chance, 1 - chance)]
        by_prior[crossed] = among[0] - among[1]
        channels = [signals.channels[index] for index in crossed]
        return cls(signals, baseline, channels, crossing, score_link, outcome_link, by_prior)


def _missed_log_odds(positives: Entries, crossing: Crossing, columns: Ints) -> Floats:
    """For a unit of each channel. While positives are rare, that is how far they lie from other
    decisions of their scores, over its variance."""
    count, cell = positives.sums[:, 0], HOURLY.unpack(positives.keys, "cell")
    gap = positives.sums[:, columns].sum(axis=0) - count @ crossing.mean[cell]
    credible = np.abs(gap) - _LINK_SIGMAS * crossing.deviation * np.sqrt(abs(count.sum()))
    return ratio(credible.clip(0), count.sum() * crossing.deviation**2, 0)


def _mix_link(view: View, signals: FeatureSignals, field: str, hours: range) -> Floats:
    """How far the scores of each of the field's channels lie from those of the rest."""
    own = signals.categories[field]
    entries = view.counts.timeline.scores.between(HOURLY, hours.start, hours.stop)
    level = field_levels(view, field)[HOURLY.unpack(entries.keys, "segment")]
    decided = entries.sums[:, 0] * (level > 0) * (HOURLY.unpack(entries.keys, "outcome") == DECIDED)
    place = own.place(level), HOURLY.unpack(entries.keys, "cell")
    sizes = grid_total(place, decided, (len(own.channels), CELLS))
    centre, spread, _ = moments(CELL_LOG_ODDS, sizes.sum(axis=0))
    share = ratio(sizes.sum(axis=1), sizes.sum(), 0)
    gap = (moments(CELL_LOG_ODDS, sizes)[0] - centre) * (share * (1 - share) >= _LEAST_VARIANCE)
    return ratio(gap, (1 - share) * np.sqrt(spread), 0)
