"""Tells a change of prior from a change of concept, by whether scores and labels agree."""

from dataclasses import dataclass, replace
from math import hypot, isfinite

import numpy as np

from baserate.arrays import Floats, logit, ratio
from baserate.config.kinds import Kind
from baserate.shift.outcomes.evidence import FIRST_FEATURE, OutcomeEvidence
from baserate.shift.signals.labels import LabelSignal
from baserate.shift.stats.attribution import MOVED
from baserate.shift.stats.estimate import Estimate
from baserate.shift.stats.windows import WindowTest

# Of the dozen signals that a diagnosis reads, one is believed from this many standard errors.
_NAMED_SIGMAS = 3.5
# Chi-squared handicaps: a prior shift is the simplest story.
_CONCEPT_HANDICAP, _COVARIATE_HANDICAP = 2, 8
# Real positives are not all alike, so scores and labels may disagree by this share of the change.
_DISAGREEMENT = 0.15
# The prior for a change of log odds, which keeps a few labels from proving a hundredfold.
_BEFOREHAND = Estimate(0, 1)
# About what the luckiest of the windows adds to an alarm, in standard errors.
_PICKED_SIGMAS = 2
# Past its labels, a change that has just been seen is in doubt by this share of its size, so that
# its interval holds no change. The doubt's square halves once it has been seen for this long.
_MAY_END, _EPISODE_HOURS = 0.6, 72
_ROUNDS = 12


@dataclass(frozen=True)
class Diagnosis:
    """Changes in the log odds of a positive, over one window in one segment."""

    by_scores: Estimate
    by_labels: Estimate
    slope: Estimate
    # The log odds per standard deviation that the score misses, the most credible feature first.
    blamed: dict[str, Estimate]
    # The alarm level of a falling slope or of a feature, whichever is higher.
    ranking_alarm: float
    information: float
    # How long a run of its decisions has labels, and the share of its hours that come after that.
    labelled_hours: int
    unlabelled_share: float

    def is_clear(self, kind: Kind) -> bool:
        """Whether there is a size to state whose interval leaves out no change."""
        size = self.by_scores if kind == Kind.COVARIATE_SHIFT else self._seen_offset(kind)
        return self.misranks or self.slope.sigmas >= _NAMED_SIGMAS or size.at_least > 0

    @property
    def misranks(self) -> bool:
        """An alarm has passed its threshold already, so less is needed to say what it is about."""
        return self.ranking_alarm >= MOVED

    def kind(self, standing: str | None) -> Kind:
        """Where the scores cannot speak, what was said before stands."""
        scores, labels = self.by_scores, self.by_labels
        if self.misranks or self.is_of_slope:
            return Kind.CONCEPT_SHIFT
        if not isfinite(scores.error):
            return Kind(standing or Kind.CONCEPT_SHIFT)
        slack = _DISAGREEMENT * max(abs(scores.value), abs(labels.value))
        misfit = {
            Kind.PRIOR_SHIFT: (scores.value - labels.value) ** 2
            / (scores.error**2 + labels.error**2 + slack**2),
            Kind.CONCEPT_SHIFT: scores.sigmas**2 + _CONCEPT_HANDICAP,
            Kind.COVARIATE_SHIFT: labels.sigmas**2 + _COVARIATE_HANDICAP,
        }
        return min(misfit, key=misfit.__getitem__)

    @property
    def is_of_slope(self) -> bool:
        """Whether outcomes being more extreme than the scores is the clearest thing about it."""
        offsets = (abs(one.sigmas) for one in (self.by_scores, self.by_labels))
        return self.slope.sigmas > max(_PICKED_SIGMAS, *offsets)

    def offset(self, kind: Kind) -> Estimate:
        """For all the decisions since the onset, of which the labels may reach only some."""
        seen = self._seen_offset(kind)
        if self.may_be_evasion(seen):
            doubt = 1 / 2
        elif kind == Kind.PRIOR_SHIFT and isfinite(self.by_scores.error):
            # The scores speak for every decision, if new positives look like the old.
            doubt = _DISAGREEMENT * self.unlabelled_share
        else:
            # It may have ended where the labels do: the likelier, the shorter it was seen for.
            doubt = (
                _MAY_END * self.unlabelled_share / (1 + self.labelled_hours / _EPISODE_HOURS) ** 0.5
            )
        return replace(seen, error=hypot(seen.error, doubt * seen.value))

    def may_be_evasion(self, offset: Estimate) -> bool:
        """Positives that move to low scores look like fewer ones, until labels show a slope."""
        return offset.value < 0 and self.slope.low < -1 / 2

    def _seen_offset(self, kind: Kind) -> Estimate:
        """Shrunk, as an alarm picks the window in which chance has added the most."""
        best = self.by_labels
        if kind == Kind.PRIOR_SHIFT:
            best = best.pooled_with(self.by_scores)
        return replace(
            best, value=best.value * best.sigmas**2 / (best.sigmas**2 + _PICKED_SIGMAS**2)
        )

    @property
    def ranking_evidence(self) -> dict[str, float]:
        evidence = self.slope.evidence("slope", lambda change: 1 + change)
        for name, estimate in self.blamed.items():
            ends = estimate.evidence("log_odds_per_deviation")
            evidence |= {f"{end}:{name}": value for end, value in ends.items()}
        sigmas = (abs(one.sigmas) for one in (self.slope, *self.blamed.values()))
        return evidence | {"standard_errors": max(sigmas)}


def diagnose(evidence: OutcomeEvidence, start: int, segment: str) -> Diagnosis:
    reference, starts = evidence.reference, np.array([start])
    index = reference.segments.indexes[segment]
    # Slope and features are judged at the fitted offset: a large one would pass for them.
    offset, error_if_none = 0.0, 0.0
    for _ in range(_ROUNDS):
        own = evidence.labels(starts, index, offset)[0, index]
        left = own[LabelSignal.OFFSET].estimate
        offset, error_if_none = offset + min(max(left.value, -1), 1), error_if_none or left.error
        if abs(left.value) < min(left.error / 4, 0.1) or left.error > _BEFOREHAND.error * 3:
            break
    # Between the errors at no change and at this one, or a clump would vouch for its own size.
    by_labels = Estimate(offset, (left.error * error_if_none) ** 0.5)
    if isfinite(by_labels.error):
        by_labels = by_labels.pooled_with(_BEFOREHAND)

    blamed: dict[str, Estimate] = {}
    if crossing := reference.crossing:
        features = own[FIRST_FEATURE:]
        credible = ratio(_NAMED_SIGMAS * features.error, features.weight, np.inf)
        least = np.maximum(credible, features.min_effect)
        for column in backward_elimination(features.effect, least, crossing.correlation):
            blamed.setdefault(evidence.crossed[column].feature, features[column].estimate)
    # Scores speak for the hours in which nothing else moved them, unless they are a new version's.
    clear = evidence.explained.scores_clear_from(reference.segments)[index]
    spoken = starts if start < evidence.explained.scores_from else np.maximum(starts, clear)
    labelled_hours = max(evidence.clock.end_of(start) - start, 0)
    return Diagnosis(
        _in_log_odds(
            evidence.prior(spoken)[0, index, 0].estimate, reference.scores.positive_rate[index]
        ),
        by_labels,
        own[LabelSignal.SLOPE].estimate,
        blamed,
        float(ranking_alarms(own).max()),
        float(own.weight[LabelSignal.OFFSET]),
        labelled_hours,
        1 - labelled_hours / (evidence.now + 1 - start),
    )


def ranking_alarms(labels: WindowTest) -> Floats:
    """The alarm levels of the label signals that speak of lost ranking, and 0 for the others."""
    alarm = labels.alarm * (np.abs(labels.sigmas) >= _NAMED_SIGMAS)
    alarm[..., [LabelSignal.OFFSET, LabelSignal.COVERAGE]] = 0
    alarm[..., LabelSignal.SLOPE] *= labels.effect[..., LabelSignal.SLOPE] < 0
    return alarm


def backward_elimination(effects: Floats, least: Floats, correlation: Floats) -> list[int]:
    """The signals that show their `least` both alone and net of the others, the strongest first.

    Here the last only goes with the first, as features do among decisions of one score:

    >>> correlation = np.array([[1, 0, -0.6], [0, 1, 0], [-0.6, 0, 1]])
    >>> backward_elimination(np.array([1, 0.6, -0.65]), np.full(3, 0.2), correlation)
    [0, 1]
    """
    # Large effects are not quite linear, so the strongest leaves a trace in all the rest.
    least = np.maximum(least, np.abs(effects).max(initial=0) / 3)
    # Those that fall just short may still account for others.
    kept = np.flatnonzero(np.abs(effects) >= least / 2)
    while len(kept):
        # Features that make up the score are collinear at one score, which a ridge allows for.
        precision = np.linalg.inv(correlation[np.ix_(kept, kept)] + np.eye(len(kept)) / 20)
        net = np.abs(precision @ effects[kept]) / np.sqrt(np.diag(precision)) / least[kept]
        if net.min() >= 1 / 2:
            order = np.argsort(-net)
            return [
                int(one) for one in kept[order][net[order] >= 1] if abs(effects[one]) >= least[one]
            ]
        kept = np.delete(kept, net.argmin())
    return []


def _in_log_odds(implied: Estimate, rate: float) -> Estimate:
    """From `ScoreSignal.PRIOR`, which is linear in the share of positives."""
    moved = float(np.clip(rate * (1 + implied.value * (1 - rate)), rate / 20, 0.99))
    # Between the errors at the old and at the new rate, as each hypothesis has its own.
    error = implied.error * float(np.sqrt(rate * (1 - rate) / (moved * (1 - moved))))
    return Estimate(float(logit(moved) - logit(rate)), error)
