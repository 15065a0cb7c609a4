"""Incidents about outcomes: prior shift, concept shift, and a change in label coverage."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Floats, Ints, Mask, expit, logit, ratio
from baserate.config import Model
from baserate.config.time import HOUR, to_datetime
from baserate.shift.alert import Alert
from baserate.shift.diagnosis import RANKING_SIGMAS, Diagnosis, diagnose
from baserate.shift.evidence import LONGEST, WINDOWS, Reading
from baserate.shift.incidents import Incidents, Verdict, where
from baserate.shift.reference import Reference
from baserate.shift.residuals import LabelSignal
from baserate.shift.stretch import Stretch
from baserate.shift.tracker import LOOK_EVERY, RESTLESS, Cause, Signals, Tracker

OUTCOME, COVERAGE = "outcome", "coverage"
# The odds of a positive page from half again as high, or half as high, when precision collapses.
_PAGE_RISE, _PAGE_FALL = np.log(1.5), np.log(0.5)
# A feature is named from this many standard errors, and this share of the strongest evidence.
NAMED_SIGMAS, NAMED_SHARE = 3.5, 0.5
# A verdict is reconsidered each hour at first, then every few; and changes at most this often.
_YOUNG_HOURS, _RETHINK_EVERY = 48, 6
_HOURLY_REACH = 48
# In its first week, an estimate is corrected when it has moved this far in log odds.
_REVISED_BY, _REVISE_EVERY = 0.25, 18 * HOUR
# A change of concept seldom moves one label signal alone, so the strongest few are also pooled.
_TOGETHER = 3
# Columns of `OutcomeSignals`, from the end.
_STRONGEST, _PRIOR = -3, -2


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


@dataclass
class OutcomeWatch:
    tracker: Tracker = field(default_factory=Tracker)

    def step(self, outcome: OutcomeSignals, incidents: Incidents, model: Model) -> None:
        now, signals = outcome.now, outcome.signals
        standing = {cause.subject for cause in self.tracker.causes}
        may_open = np.ones(len(signals.subjects), bool)
        # Signals pooled by size cannot be explained away, so they open a first cause only.
        may_open[_STRONGEST] = not standing
        may_open[LabelSignal.COVERAGE] = not outcome.trust.catching_up
        if COVERAGE in standing:
            # Labels that come in another way than they did would pass for other outcomes.
            may_open = signals.subjects == COVERAGE
            may_open[_PRIOR] = True
        for cause in self.tracker.step(signals, may_open):
            incidents.resolve(cause.key, (now + 1) * HOUR)
        for cause in self.tracker.causes:
            last = incidents.open.get(cause.key)
            due = now - cause.opened < _YOUNG_HOURS or now % _RETHINK_EVERY == 0
            if cause.subject == COVERAGE:
                incidents.report(
                    cause.key, _coverage_verdict(cause), (now + 1) * HOUR, cause.grew_at == now
                )
            elif last is None or (
                due and cause.calm_since is None and self._is_clear(cause, outcome)
            ):
                diagnosis = outcome.diagnose(cause.hours(now), cause.segment)
                kind = diagnosis.kind(last.kind if last else None)
                named = last.features if last and last.kind == kind else []
                verdict = _verdict(cause, kind, named, diagnosis, outcome.stretch.reference, model)
                news = last is not None and _is_news(verdict, last, cause, now)
                incidents.report(cause.key, verdict, (now + 1) * HOUR, news)

    def _is_clear(self, cause: Cause, outcome: OutcomeSignals) -> bool:
        """An old cause's verdict changes only on evidence that would open an incident itself."""
        if outcome.now - cause.onset <= WINDOWS[-1]:
            return True
        own = outcome.read(WINDOWS[-1:])[0, outcome.signals.scope.places[cause.segment]]
        return bool(own.alarm[outcome.signals.columns(OUTCOME)].max() >= 1)


def _is_news(verdict: Verdict, last: Alert, cause: Cause, now: int) -> bool:
    """Ranking has turned out to be lost, or a first estimate to be well off."""
    if "slope" in verdict.evidence.keys() - last.evidence:
        return True
    odds = [one.get("odds_ratio", np.nan) for one in (verdict.evidence, last.evidence)]
    waited = (
        last.at <= to_datetime((now + 1) * HOUR - _REVISE_EVERY) and now - cause.opened < LONGEST
    )
    return waited and bool(abs(np.log(odds[0] / odds[1])) > _REVISED_BY)


def _verdict(
    cause: Cause,
    kind: str,
    named: list[str],
    diagnosis: Diagnosis,
    reference: Reference,
    model: Model,
) -> Verdict:
    place, there = reference.scope.places[cause.segment], where(cause.segment)
    rate = float(reference.scores.positive_rate[place])
    change = diagnosis.prior_change if kind == "prior_shift" else diagnosis.by_labels.modest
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
            if abs(one.sigmas) >= max(NAMED_SIGMAS, NAMED_SHARE * diagnosis.ranking_sigmas)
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
