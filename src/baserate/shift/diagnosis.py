"""Tells a change of prior from a change of concept, by whether scores and labels agree."""

from dataclasses import dataclass

import numpy as np

from baserate.arrays import Ints, logit
from baserate.shift.evidence import Reading
from baserate.shift.residuals import LabelSignal
from baserate.shift.stretch import Stretch

# From here a slope or a feature's residual means that ranking has changed.
RANKING_SIGMAS = 4.5
# A feature is named from this many standard errors, and this share of the strongest evidence.
NAMED_SIGMAS, _NAMED_SHARE = 3.5, 0.5
# A signal whose threshold is above this, for its heavy tails, has its standard scores scaled down.
_USUAL_THRESHOLD = 5.5
# Chi-squared handicaps: a prior shift is the simplest story, and a standing verdict is favoured.
_CONCEPT_HANDICAP, _COVARIATE_HANDICAP, _STANDING_BONUS = 2, 8, 3
# Real positives are not all alike, so scores and labels may disagree by this share of the change.
_DISAGREEMENT = 0.15
# About what the luckiest of the recent windows adds, in standard errors; at most a fifth.
_PICKED_SIGMAS, _LEAST_KEPT = 2, 0.8
_OFFSET_ROUNDS, _MAX_STEP, _SETTLED = 5, 1.0, 0.03


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float

    @property
    def sigmas(self) -> float:
        return self.value / self.error

    @property
    def modest(self) -> float:
        """Shrunk, as an alarm picks the window in which chance has added the most."""
        return self.value * max(_LEAST_KEPT, self.sigmas**2 / (self.sigmas**2 + _PICKED_SIGMAS**2))


@dataclass(frozen=True)
class Diagnosis:
    """Changes in the log odds of a positive, over one window in one segment."""

    by_scores: Estimate
    by_labels: Estimate
    slope: Estimate
    # Each feature's log odds per standard deviation that the score misses, the most credible first.
    features: dict[str, Estimate]
    # The largest standard score of a material loss of ranking.
    ranking_sigmas: float
    information: float

    def kind(self, standing: str | None) -> str:
        if self.ranking_sigmas >= RANKING_SIGMAS - (standing == "concept_shift"):
            return "concept_shift"
        scores, labels = self.by_scores, self.by_labels
        if not np.isfinite(scores.error):
            return standing or "concept_shift"
        if max(abs(scores.sigmas), abs(labels.sigmas)) < _PICKED_SIGMAS < abs(self.slope.sigmas):
            return standing or "concept_shift"
        slack = _DISAGREEMENT * max(abs(scores.value), abs(labels.value))
        misfit = {
            "prior_shift": (scores.value - labels.value) ** 2
            / (scores.error**2 + labels.error**2 + slack**2),
            "concept_shift": scores.sigmas**2 + _CONCEPT_HANDICAP,
            "covariate_shift": labels.sigmas**2 + _COVARIATE_HANDICAP,
        }
        return min(misfit, key=lambda kind: misfit[kind] - _STANDING_BONUS * (kind == standing))

    @property
    def blamed(self) -> list[str]:
        """The features on which outcomes depend in a way that the score misses."""
        least = max(NAMED_SIGMAS, _NAMED_SHARE * self.ranking_sigmas)
        return [name for name, one in self.features.items() if abs(one.sigmas) >= least]

    @property
    def ranking_evidence(self) -> dict[str, float]:
        missed = {
            f"log_odds_per_deviation:{name}": self.features[name].value for name in self.blamed
        }
        return {"slope": 1 + self.slope.value, "standard_errors": self.ranking_sigmas} | missed

    @property
    def prior_change(self) -> float:
        """Both estimates, each by its precision."""
        both = (self.by_scores, self.by_labels)
        precision = sum(one.error**-2 for one in both)
        if not precision:
            return 0.0
        return Estimate(
            sum(one.value * one.error**-2 for one in both) / precision, precision**-0.5
        ).modest


def diagnose(stretch: Stretch, now: int, hours: Ints, place: int, prior: Reading) -> Diagnosis:
    """`prior` is the label-free signal for these hours and this segment."""
    # Slope and features are judged at the fitted offset: a large one would pass for them.
    offset = 0.0
    for _ in range(_OFFSET_ROUNDS):
        own = stretch.labels(now, hours, place, offset)[0, place]
        step = float(np.clip(own.effect[LabelSignal.OFFSET], -_MAX_STEP, _MAX_STEP))
        offset += step
        if abs(step) < _SETTLED:
            break
    estimates = [_estimate(own[column]) for column in range(len(own.weight))]

    crossed = stretch.reference.features.crossed if stretch.reference.features else []
    features: dict[str, Estimate] = {}
    pairs = zip(crossed, estimates[len(LabelSignal) :], strict=True)
    for channel, estimate in sorted(pairs, key=lambda pair: -abs(pair[1].sigmas)):
        features.setdefault(channel.feature, estimate)
    material = np.abs(own.effect) >= own.least
    material[[LabelSignal.OFFSET, LabelSignal.COVERAGE]] = False
    material[LabelSignal.SLOPE] &= own.effect[LabelSignal.SLOPE] < 0

    rate = stretch.reference.scores.positive_rate[place]
    implied = _estimate(prior)
    moved = float(np.clip(rate * (1 + implied.value * (1 - rate)), rate / 20, 0.99))
    by_scores = Estimate(
        float(logit(moved) - logit(rate)),
        # Between the errors at the old and at the new rate, as each hypothesis has its own.
        implied.error * float(np.sqrt(rate * (1 - rate) / (moved * (1 - moved)))),
    )
    return Diagnosis(
        by_scores,
        Estimate(offset, estimates[LabelSignal.OFFSET].error),
        estimates[LabelSignal.SLOPE],
        features,
        float(
            (np.abs(own.sigmas) * material / np.maximum(1, own.threshold / _USUAL_THRESHOLD)).max()
        ),
        float(own.weight[LabelSignal.OFFSET]),
    )


def _estimate(reading: Reading) -> Estimate:
    weight = float(reading.weight)
    return Estimate(float(reading.effect), float(reading.error) / weight if weight > 0 else np.inf)
