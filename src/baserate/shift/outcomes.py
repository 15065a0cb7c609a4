"""Incidents about outcomes: prior shift, concept shift, and a change in label coverage."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Ints, Mask, expit, logit, ratio
from baserate.config import Model
from baserate.config.time import HOUR
from baserate.shift.diagnosis import RANKING_SIGMAS, Diagnosis, diagnose
from baserate.shift.evidence import WINDOWS, Reading
from baserate.shift.incidents import Incidents, Verdict, where
from baserate.shift.reference import Reference
from baserate.shift.residuals import LabelSignal
from baserate.shift.stretch import Stretch
from baserate.shift.tracker import Cause, Signals, Tracker

OUTCOME, COVERAGE = "outcome", "coverage"
# The odds of a positive page from half again as high, or half as high, when precision collapses.
_PAGE_RISE, _PAGE_FALL = np.log(1.5), np.log(0.5)
# A feature is named from this many standard errors.
NAMED_SIGMAS = 3.5
# A verdict is reconsidered each hour at first, then every few; and changes at most this often.
_YOUNG_HOURS, _RETHINK_EVERY = 48, 6


@dataclass(frozen=True)
class Trust:
    """Which evidence may be used this hour."""

    # By window and segment: where the scores cannot speak for the prior.
    scores_disturbed: Callable[[Ints], Mask]
    # The hour from which labels are of the model and calibrator now serving.
    labels_from: int
    labels_flowing: bool


class OutcomeSignals:
    """Columns: the `LabelSignal`s, the crossed channels, the prior from scores, and both priors."""

    def __init__(self, stretch: Stretch, now: int, trust: Trust) -> None:
        self.stretch, self.now, self.trust = stretch, now, trust
        features = stretch.reference.features
        subjects = np.full(
            len(LabelSignal) + len(features.crossed if features else ()) + 2, OUTCOME, "U8"
        )
        subjects[LabelSignal.COVERAGE] = COVERAGE
        self.signals = Signals(self.read, subjects, stretch.reference.scope, now)
        self.coverage_changed = False

    def prior(self, lengths: Ints) -> Reading:
        return self.stretch.prior(self.now, lengths).without(
            self.trust.scores_disturbed(lengths)[..., None]
        )

    def read(self, lengths: Ints) -> Reading:
        labels, prior = self.stretch.labels(self.now, lengths), self.prior(lengths)
        stale = lengths > self.now + 1 - self.trust.labels_from
        if stale.any() or not self.trust.labels_flowing:
            labels = labels.without((stale | (not self.trust.labels_flowing))[:, None, None])
        offset = labels[..., LabelSignal.OFFSET : LabelSignal.OFFSET + 1]
        return Reading.side_by_side([labels, prior, _pooled(prior, offset)])

    def diagnose(self, hours: Ints, segment: str) -> Diagnosis:
        place = self.stretch.reference.scope.names.index(segment)
        hours = np.clip(hours, 1, max(1, self.now + 1 - self.trust.labels_from))
        return diagnose(self.stretch, self.now, hours, place, self.prior(hours)[0, place, 0])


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


@dataclass
class OutcomeWatch:
    tracker: Tracker = field(default_factory=Tracker)

    def step(self, outcome: OutcomeSignals, incidents: Incidents, model: Model) -> None:
        now, signals = outcome.now, outcome.signals
        before = list(self.tracker.causes)
        may_open = None
        if any(cause.subject == COVERAGE for cause in before):
            # Labels that come in another way than they did would pass for other outcomes.
            may_open = signals.subjects == COVERAGE
            may_open[-2] = True
        self.tracker.step(signals, may_open)
        for cause in before:
            if cause not in self.tracker.causes:
                incidents.resolve(cause.key, (now + 1) * HOUR)
        for cause in self.tracker.causes:
            last = incidents.open.get(cause.key)
            due = now - cause.opened < _YOUNG_HOURS or now % _RETHINK_EVERY == 0
            if cause.subject == COVERAGE:
                incidents.report(cause.key, _coverage_verdict(cause), (now + 1) * HOUR, cause.grew)
            elif last is None or (
                due and cause.calm_since is None and self._is_clear(cause, outcome)
            ):
                diagnosis = outcome.diagnose(cause.hours(now), cause.segment)
                kind = diagnosis.kind(last.kind if last else None)
                named = last.features if last and last.kind == kind else []
                verdict = _verdict(cause, kind, named, diagnosis, outcome.stretch.reference, model)
                incidents.report(cause.key, verdict, (now + 1) * HOUR)

    def _is_clear(self, cause: Cause, outcome: OutcomeSignals) -> bool:
        """An old cause's verdict changes only on evidence that would open an incident itself."""
        if outcome.now - cause.onset <= WINDOWS[-1]:
            return True
        own = outcome.read(WINDOWS[-1:])[0, outcome.signals.place(cause)]
        return bool(own.alarm[outcome.signals.columns(cause)].max() >= 1)


def _verdict(
    cause: Cause,
    kind: str,
    named: list[str],
    diagnosis: Diagnosis,
    reference: Reference,
    model: Model,
) -> Verdict:
    place, there = reference.scope.names.index(cause.segment), where(cause.segment)
    rate = float(reference.scores.positive_rate[place])
    change = diagnosis.prior_change if kind == "prior_shift" else diagnosis.by_labels.value
    evidence = {"odds_ratio": float(np.exp(change)), "reference_positive_rate": rate}
    page = change >= _PAGE_RISE or change <= _PAGE_FALL
    impact = _impact(reference, place, change, kind == "prior_shift", model)
    advice = "Recalibrate; a tested calibrator follows as a trigger if the change lasts."
    features: list[str] = []
    if kind == "prior_shift":
        evidence["positive_rate"] = float(expit(logit(rate) + change))
        summary = f"The positive rate{there} has gone from {rate:.2%} to about {evidence['positive_rate']:.2%}."
    elif kind == "covariate_shift":
        page, impact = False, "Labels show the model to be as well calibrated as it was."
        summary = f"The mix of scores{there} has changed, and no monitored feature explains it."
        advice = "Check the model's other inputs. Alert volume will follow the scores."
    elif diagnosis.ranking_sigmas >= RANKING_SIGMAS - 1:
        found = [
            name
            for name, one in diagnosis.features.items()
            if abs(one.sigmas) >= NAMED_SIGMAS + 1 - (name in named or not named)
        ]
        features, page = (
            list(dict.fromkeys([*found, *named])),
            diagnosis.ranking_sigmas >= RANKING_SIGMAS,
        )
        evidence = {"slope": 1 + diagnosis.slope.value, "standard_errors": diagnosis.ranking_sigmas}
        evidence |= {
            f"log_odds_per_deviation:{name}": diagnosis.features[name].value for name in features
        }
        blind = (
            f": outcomes now depend on {', '.join(features)} in a way that it misses"
            if features
            else ""
        )
        summary = f"The model ranks worse{there}{blind}."
        impact = f"Expect more misses and more false alerts: a step up in score now says {max(0, 1 + diagnosis.slope.value):.0%} of what it did."
        advice = "Look at recent misses, and retrain. Recalibration will not restore ranking."
    else:
        features = named
        summary = f"At the same scores{there}, the odds of a positive are {np.exp(change):.2f} times what they were."
    return Verdict(
        kind,
        cause.segment,
        "page" if page else "notice",
        cause.onset * HOUR,
        summary,
        impact,
        advice,
        features,
        evidence,
    )


def _impact(reference: Reference, place: int, change: float, prior: bool, model: Model) -> str:
    """The reference's operating point, before and after the change."""
    decisions, chance = reference.scores.decisions[place], reference.scores.chance[place]

    def figures(offset: float) -> tuple[float, float]:
        positives = decisions * (
            chance * np.exp(offset) if prior else expit(logit(chance) + offset)
        )
        negatives = decisions * (1 - chance) if prior else decisions - positives
        cost = (
            model.costs.false_negative * positives[0].sum()
            + model.costs.false_positive * negatives[1].sum()
        )
        precision = ratio(positives[1].sum(), (positives + negatives)[1].sum(), 0)
        return float(precision), float(cost / (positives + negatives).sum())

    (precision, cost), (new_precision, new_cost) = figures(0), figures(change)
    dearer = f", and the cost of errors by {new_cost / cost - 1:+.0%}" if cost else ""
    return f"Precision is expected to move from {precision:.0%} to {new_precision:.0%}{dearer}."


def _coverage_verdict(cause: Cause) -> Verdict:
    return Verdict(
        "label_coverage_changed",
        cause.segment,
        "notice",
        cause.onset * HOUR,
        f"The labels that have come{where(cause.segment)} differ by {cause.effect:+.0%} from those due.",
        "Until it ends, no concept shift is opened from labels; the model may be fine.",
        "Check the labelling process. If the change is meant, run `baserate reference reset`.",
        evidence={"effect": cause.effect},
    )
