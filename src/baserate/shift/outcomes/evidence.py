"""All that speaks of outcomes at one hour: the labels, and the prior that the scores imply."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from baserate.arrays import Floats, Ints
from baserate.counts.bins import CELL_LOG_ODDS
from baserate.shift.interface import Explained, Step
from baserate.shift.outcomes.norm import OutcomeNorm
from baserate.shift.signals.label_windows import LabelWindows
from baserate.shift.signals.labels import EVERY_SEGMENT, Calibration, LabelSignal, Moments
from baserate.shift.signals.scores import ScoreSignal
from baserate.shift.stats.attribution import Scan
from baserate.shift.stats.clock import Clock, falling
from baserate.shift.stats.windows import WindowSums, WindowTest

OUTCOME, COVERAGE = "outcome", "coverage"
# The last columns of a scan: the prior that the scores imply, and that pooled with the offset.
PRIOR, POOLED = -2, -1
FIRST_FEATURE = len(LabelSignal)


class OutcomeEvidence:
    """A scan's columns are the `LabelSignal`s, the crossed channels, `PRIOR` and `POOLED`."""

    def __init__(
        self, step: Step, explained: Explained, norm: OutcomeNorm, windows: LabelWindows
    ) -> None:
        assert step.span.reference
        self.step, self.explained, self.norm, self._windows = step, explained, norm, windows
        self.reference, self.now, self.clock = step.span.reference, step.now, windows.clock
        self.crossed = self.reference.features.crossed if self.reference.features else []
        self._hours = Clock.by_the_hour(self.now, step.span.score_reach)

    @cached_property
    def scan(self) -> Scan:
        subjects = np.full(FIRST_FEATURE + len(self.crossed) - PRIOR, OUTCOME, "U8")
        subjects[LabelSignal.COVERAGE] = COVERAGE
        clocks = [self.clock] * len(subjects)
        clocks[PRIOR] = self._hours
        # The shortest window of labels holds about one positive's worth of information.
        least = 1 / max(self.reference.information.sum(), 1e-9)
        starts = falling(np.append(self.clock.windows(least), self._hours.windows()))
        segments, volatility = self.reference.segments, self.norm.volatility
        # Its own method would make a cycle, in which whole spans wait for the garbage collector.
        read = copy(self).read
        return Scan(self.now, starts, read(starts), read, subjects, clocks, segments, volatility)

    def read(self, starts: Ints) -> WindowTest:
        labels, prior = self.labels(starts), self.prior(starts)
        return WindowTest.side_by_side([labels, prior, prior.pooled_with(labels[..., :1])])

    def prior(self, starts: Ints) -> WindowTest:
        starts = np.maximum(starts, self._hours.starts[-1])
        test = self.step.span.scores.test(self.now, starts, self.norm.score_limits)
        disturbed = self.explained.scores_disturbed(starts, self.reference.segments)
        return test[..., ScoreSignal.PRIOR : ScoreSignal.PRIOR + 1].without(disturbed[..., None])

    def labels(self, starts: Ints, segment: int = EVERY_SEGMENT, offset: float = 0) -> WindowTest:
        """`offset` moves the log odds that are expected."""
        hours = np.minimum(self.clock.evidence[self.clock.index(starts)], self.now + 1 - starts)
        tests = (self._test(*one, hours) for one in self._hypotheses(starts, segment, offset))
        test = next(tests)
        for other in tests:
            test = test.or_nearer(other)
        muted = np.full((len(starts), 1, test.weight.shape[2]), self.explained.labels_stalled)
        muted[..., FIRST_FEATURE:] |= (starts[:, None] < self._crossed_from)[:, None]
        return test.without(muted)

    @cached_property
    def _crossed_from(self) -> Ints:
        """By channel: the hour from which its feature can be set against labels."""
        reshaped = dict(sorted(self.explained.reshaped))  # The latest of each.
        configured, never = self.step.view.model.features, self.now + 1
        names = (channel.feature for channel in self.crossed)
        return np.array(
            [reshaped.get(one) or never * (one not in configured) for one in names], int
        )

    def _hypotheses(
        self, starts: Ints, segment: int, offset: float
    ) -> Iterator[tuple[Moments, Moments | None]]:
        """A new version may be calibrated as the reference was, or simply be right.

        Each hypothesis comes with its part for which the scores are taken at their word.
        """
        usual = self.reference.calibration
        usual = replace(usual, odds=usual.odds * np.exp(offset)) if offset else usual
        if not self.explained.rollouts:
            yield self._windows.moments(starts, usual, segment), None
            return
        odds = np.tile(np.exp(CELL_LOG_ODDS + offset), (len(usual.odds), 1))
        as_scored = Calibration(odds, np.ones_like(usual.action_odds), usual.log_odds)
        # The block that holds a rollout has decisions of both versions, so both its ends are tried.
        edges = np.append(self.now + 1, self.clock.starts)
        block = np.searchsorted(-edges, np.negative(self.explained.rollouts))
        switches = np.unique(edges.take(np.append(block, block - 1), mode="clip"))
        since = np.maximum(starts, switches[:, None]).ravel()
        old = self._windows.moments(np.append(starts, since), usual, segment)
        new = self._windows.moments(since, as_scored, segment)
        yield old[: len(starts)], None
        for first in range(0, len(new.scores), len(starts)):
            part = slice(first, first + len(starts))
            yield old[: len(starts)] - old[len(starts) :][part] + new[part], new[part]

    def _test(self, moments: Moments, as_scored: Moments | None, hours: Floats) -> WindowTest:
        norm, crossing = self.norm, self.reference.crossing

        def unbiased(sums: WindowSums, mean: Floats, right: WindowSums) -> WindowSums:
            """A version that is simply right has none of the reference's usual errors."""
            return replace(sums, residual=sums.residual + mean * right.weight)

        sums = moments.of_scores()
        assert sums.timing_error is not None
        sums = replace(sums, timing_error=sums.timing_error * norm.timing_scale)
        if as_scored:
            sums = unbiased(sums, norm.labels.mean, as_scored.of_scores())
        parts = [norm.labels.test(sums, hours, norm.label_limits)]
        if crossing and norm.features and norm.feature_limits:
            sums = moments.of_features(crossing)
            if as_scored:
                sums = unbiased(sums, norm.features.mean, as_scored.of_features(crossing))
            parts.append(norm.features.test(sums, hours, norm.feature_limits))
        return WindowTest.side_by_side(parts)
