"""The reference's features: their usual levels, and how they go with the scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from baserate.arrays import Floats, ratio, total
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.features import Channel
from baserate.counts.timeline import HOURLY, VALIDATION_HOUR, Timeline
from baserate.shift.signals.features import FeatureSignals, histograms
from baserate.shift.signals.labels import Crossing
from baserate.shift.signals.scores import ScoreSignals
from baserate.shift.stats.scanner import Baseline, moments
from baserate.shift.stats.segments import TestedSegments

# A category, or a null, in fewer than about 1% of decisions meets too few labels to test.
_LEAST_VARIANCE = 0.01


@dataclass(frozen=True)
class FeatureReference:
    signals: FeatureSignals
    baseline: Baseline
    crossed: list[Channel]
    crossing: Crossing
    # By channel: its correlation with the score's log odds, and its move for a unit of `PRIOR`.
    score_link: Floats
    by_prior: Floats

    @property
    def volatilities(self) -> Floats:
        """Of each numeric feature's level."""
        volatility = self.baseline.null.volatility(self.signals.min_effect)
        return np.asarray(volatility[self.signals.aspect("value")])

    @classmethod
    def fit(
        cls,
        timeline: Timeline,
        segments: TestedSegments,
        scores: ScoreSignals,
        hours: range,
        from_file: bool,
    ) -> Self | None:
        first, end, validation = hours.start, hours.stop, (VALIDATION_HOUR, VALIDATION_HOUR + 1)
        entries = timeline.crossed.between(HOURLY, first, end)
        others = HOURLY.pack(segment=HOURLY.limit("segment") - 1, outcome=3)
        entries = entries[entries.keys & others == 0].reduced()
        if entries.sums[:, 0].sum() <= 0:  # A repeat that brings new features counts for nothing.
            return None
        signals = FeatureSignals.fit(timeline, segments, first, end)
        if from_file:
            validated = histograms(timeline, *validation) + 1e-9 * signals.histograms
            signals = replace(signals, histograms=validated)
        series = signals.series(timeline, segments, first, end)
        baseline = Baseline.fit(series, signals.noise(timeline, series))
        if from_file:
            baseline = baseline.levelled_on(signals.series(timeline, segments, *validation), series)
        variance, jump = baseline.noise.variance[0], baseline.noise.jump[0]

        # The table's order of columns depends on when each was first needed.
        crossed, columns = np.unique(np.array(timeline.crossed_channels, int), return_index=True)
        # A feature that was added later, or was always null, has no usual link with anything.
        since = np.array([timeline.counted_from[signals.channels[one].feature] for one in crossed])
        seen = (since <= first) & series.counts[:, 0, crossed].any(axis=0)
        varies = seen & (variance[crossed] >= _LEAST_VARIANCE)
        crossed, columns = crossed[varies], columns[varies] + 1
        cell, unit = HOURLY.unpack(entries.keys, "cell"), signals.deviation[0, crossed]
        sums = entries.sums[:, [0, *columns]]
        crossing = Crossing.fit(
            columns, cell, sums, variance[crossed] * unit**2, jump[crossed] * unit
        )

        sizes, chance = total(cell, sums[:, 0], CELLS), scores.chance[0]
        means = (crossing.mean / unit).T
        centre, spread, _ = moments(CELL_LOG_ODDS, sizes)
        score_link, by_prior = np.zeros((2, len(signals.channels)))
        covariance = moments(means * (CELL_LOG_ODDS - centre), sizes)[0]
        score_link[crossed] = ratio(covariance / variance[crossed], np.sqrt(spread), 0)
        among = [moments(means, sizes * share)[0] for share in (chance, 1 - chance)]
        by_prior[crossed] = among[0] - among[1]
        channels = [signals.channels[index] for index in crossed]
        return cls(signals, baseline, channels, crossing, score_link, by_prior)
