"""All that speaks of outcomes at one hour: the labels, and the prior that the scores imply."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from baserate.arrays import Floats, Ints, Mask, ratio
from baserate.shift.diagnosis import Diagnosis, diagnose
from baserate.shift.evidence import LONGEST, WINDOWS, Reading
from baserate.shift.reference import Reference
from baserate.shift.residuals import LabelSignal
from baserate.shift.stretch import Stretch
from baserate.shift.tracker import LOOK_EVERY, RESTLESS, Cause, Signals

OUTCOME, COVERAGE = "outcome", "coverage"
_HOURLY_REACH = 48
# A change of concept seldom moves one label signal alone, so the strongest few are also pooled.
_TOGETHER = 3
# Columns of `OutcomeSignals`, from the end.
STRONGEST, PRIOR = -3, -2


@dataclass(frozen=True)
class Trust:
    """Which evidence may be used this hour."""

    # By window and segment: where the scores cannot speak for the prior.
    scores_disturbed: Callable[[Ints], Mask]
    # The hour from which labels are of the model and calibrator now serving.
    labels_from: int
    labels_flowing: bool
    # A feed that is catching up after a stall has no usual coverage.
    catching_up: bool


class OutcomeSignals:
    """Columns: the `LabelSignal`s, the crossed channels, the strongest of those together, the
    prior from scores, and that prior pooled with the offset."""

    def __init__(self, stretch: Stretch, now: int, trust: Trust) -> None:
        self.stretch, self.now, self.trust = stretch, now, trust
        features = stretch.reference.features
        subjects = np.full(
            len(LabelSignal) + len(features.crossed if features else ()) + 3, OUTCOME, "U8"
        )
        subjects[LabelSignal.COVERAGE] = COVERAGE
        self.signals = Signals(
            self.read, subjects, stretch.reference.scope, stretch.reference.restless, now
        )

    def prior(self, lengths: Ints) -> Reading:
        return self.stretch.prior(self.now, lengths).without(
            self.trust.scores_disturbed(lengths)[..., None]
        )

    def read(self, lengths: Ints) -> Reading:
        # The longest windows cost the most and change the least, so they are not read every hour.
        reach = LONGEST if lengths is not WINDOWS or self.now % LOOK_EVERY == 0 else _HOURLY_REACH
        labels, prior = (
            self.stretch.labels(self.now, np.minimum(lengths, reach)),
            self.prior(lengths),
        )
        stale = lengths > min(reach, self.now + 1 - self.trust.labels_from)
        if stale.any() or not self.trust.labels_flowing:
            labels = labels.without((stale | (not self.trust.labels_flowing))[:, None, None])
        offset = labels[..., LabelSignal.OFFSET : LabelSignal.OFFSET + 1]
        return Reading.side_by_side(
            [labels, _together(labels, self.stretch.reference), prior, _pooled(prior, offset)]
        )

    def is_of_ranking(self, cause: Cause) -> bool:
        """Whether it shows best in a falling slope or in a feature."""
        features = range(len(LabelSignal), len(self.signals.subjects) + STRONGEST)
        return cause.signal in features or (cause.signal == LabelSignal.SLOPE and cause.effect < 0)

    def diagnose(self, hours: Ints, segment: str) -> Diagnosis:
        place = self.stretch.reference.scope.places[segment]
        hours = np.clip(hours, 1, max(1, self.now + 1 - self.trust.labels_from))
        return diagnose(self.stretch, self.now, hours, place, self.prior(hours)[0, place, 0])


def _together(labels: Reading, reference: Reference) -> Reading:
    """The offset or slope and the strongest features as one signal, which pays for the choosing."""
    features, first = reference.features, len(LabelSignal)
    if not features or len(features.crossed) < _TOGETHER - 1 or reference.restless >= RESTLESS:
        return labels[..., :1].without(np.array(True))
    sigmas = np.abs(labels.sigmas)
    chosen = np.argsort(sigmas[..., first:])[..., 1 - _TOGETHER :]
    of_scores = sigmas[..., : LabelSignal.COVERAGE].argmax(axis=2, keepdims=True)
    columns = np.concatenate([of_scores, first + chosen], axis=2)
    spread = np.sqrt(
        1 + features.correlation[chosen[..., None], chosen[..., None, :]].sum(axis=(2, 3))
    )

    def picked(values: Floats) -> Floats:
        return np.take_along_axis(values, columns, axis=2)

    pooled = picked(sigmas).sum(axis=2, keepdims=True) / spread[..., None]
    effect = np.abs(picked(labels.effect)).mean(axis=2, keepdims=True)
    # Beyond the one feature that its threshold allows for: another, one of two more, and signs.
    choices = 2**_TOGETHER * (len(features.crossed) - 1) / 2
    threshold = np.sqrt(
        picked(labels.threshold).max(axis=2, keepdims=True) ** 2 + 2 * np.log(choices)
    )
    weight = ratio(pooled, effect, 0)
    return Reading(pooled, 1 + 0 * pooled, weight, 0 * pooled, threshold, labels.least[..., :1])


def _pooled(one: Reading, other: Reading) -> Reading:
    """Two readings of one effect, each by its precision. Their wobble is taken to be shared."""
    first, second = (part.weight / part.error**2 for part in (one, other))
    weight = first * one.weight + second * other.weight
    spread = first * one.weight * np.sqrt(one.wobble) + second * other.weight * np.sqrt(
        other.wobble
    )
    return Reading(
        first * one.residual + second * other.residual,
        first**2 * one.variance + second**2 * other.variance,
        weight,
        ratio(spread, weight, 0) ** 2,
        np.maximum(one.threshold, other.threshold),
        other.least,
    )
