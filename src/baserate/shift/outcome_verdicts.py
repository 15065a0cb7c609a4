"""What an incident about outcomes says, and whether it pages."""

from dataclasses import replace

import numpy as np

from baserate.arrays import expit, logit, ratio
from baserate.config.model import Costs
from baserate.config.time import HOUR
from baserate.counts.views import View
from baserate.incidents.registry import Verdict, where
from baserate.quality.estimates import ALERTED
from baserate.quality.nowcast import fit_steady
from baserate.quality.sheet import Sheet
from baserate.shift.diagnosis import RANKING_SIGMAS, Diagnosis
from baserate.shift.reference import Reference
from baserate.shift.tracker import Cause

# The odds of a positive page from half again as high, or half as high, when precision collapses.
_PAGE_RISE, _PAGE_FALL = np.log(1.5), np.log(0.5)


def outcome_verdict(
    cause: Cause, kind: str, diagnosis: Diagnosis, reference: Reference, costs: Costs
) -> Verdict:
    place, there = reference.scope.places[cause.segment], where(cause.segment)
    prior = kind == "prior_shift"
    rate = float(reference.scores.positive_rate[place])
    change = diagnosis.prior_change if prior else diagnosis.by_labels.modest
    verdict = Verdict(
        kind=kind,
        segment=cause.segment,
        severity="notice" if _PAGE_FALL < change < _PAGE_RISE else "page",
        onset=cause.onset * HOUR,
        summary=f"At the same scores{there}, the odds of a positive are {np.exp(change):.2f} "
        "times what they were.",
        impact=_impact(reference, place, change, prior, costs),
        advice="Recalibrate; a tested calibrator follows as a trigger if the change lasts.",
        evidence={"odds_ratio": float(np.exp(change)), "reference_positive_rate": rate},
    )
    if prior:
        now = float(expit(logit(rate) + change))
        summary = f"The positive rate{there} has gone from {rate:.2%} to about {now:.2%}."
        return replace(verdict, summary=summary, evidence=verdict.evidence | {"positive_rate": now})
    if kind == "covariate_shift":
        return replace(
            verdict,
            severity="notice",
            summary=f"The mix of scores{there} has changed, and no monitored feature explains it.",
            impact="Labels show the model to be as well calibrated as it was.",
            advice="Check the model's other inputs. Alert volume will follow the scores.",
        )
    if diagnosis.slope.sigmas > max(abs(diagnosis.by_labels.sigmas), diagnosis.ranking_sigmas):
        summary = f"Scores{there} have become too timid: outcomes are more extreme than they say."
        return replace(verdict, summary=summary, impact="Ranking holds; probabilities are off.")
    if diagnosis.ranking_sigmas < min(RANKING_SIGMAS - 1, abs(diagnosis.by_labels.sigmas)):
        doubt = " If positives have moved to lower scores instead, later labels will show it."
        return replace(verdict, impact=verdict.impact + doubt) if change < 0 else verdict
    return replace(
        verdict,
        severity="page" if diagnosis.ranking_sigmas >= RANKING_SIGMAS else verdict.severity,
        summary=lost_ranking(diagnosis, cause.segment),
        impact="Expect more misses and more false alerts.",
        advice="Look at recent misses, and retrain. Recalibration will not restore ranking.",
        features=diagnosis.blamed,
        evidence=diagnosis.ranking_evidence,
    )


def ranking_impact(view: View, reference: Reference, segment: str, since: int) -> str:
    """Precision and recall since the onset, by a curve fitted on those hours alone."""
    place = reference.scope.places[segment]
    cells = view.cells(since, view.clock + 1, int(reference.scope.codes[place]))
    sheet = Sheet(view, fit_steady(view, reference.delay, cells), cells, 0 * cells.time, 1)
    positives = sheet.by_side(sheet.positive + sheet.coming_positive)[:, 0]
    negatives = sheet.by_side(sheet.negative + sheet.coming_negative)[:, 0]
    decisions = reference.scores.decisions[place]
    usual = decisions @ reference.scores.chance[place]
    recall, was_recall = (ratio(part[ALERTED], part.sum(), 0) for part in (positives, usual))
    precision = ratio(positives[ALERTED], (positives + negatives)[ALERTED], 0)
    was_precision = ratio(usual[ALERTED], decisions[ALERTED].sum(), 0)
    return (
        f"On the labels so far, recall is heading from {was_recall:.0%} to {recall:.0%}, "
        f"and precision from {was_precision:.0%} to {precision:.0%}."
    )


def lost_ranking(diagnosis: Diagnosis, segment: str) -> str:
    blamed = ", ".join(diagnosis.blamed)
    blind = f": outcomes now depend on {blamed} in a way that it misses" if blamed else ""
    return f"The model ranks worse{where(segment)}{blind}."


def coverage_verdict(cause: Cause) -> Verdict:
    return Verdict(
        kind="label_coverage_changed",
        segment=cause.segment,
        severity="notice",
        onset=cause.onset * HOUR,
        summary=f"The labels that have come{where(cause.segment)} differ by {cause.effect:+.0%} "
        "from those due.",
        impact="Until it ends, no concept shift is opened from labels; the model may be fine.",
        advice="Check the labelling. If the change is meant, run `baserate reference reset`.",
        evidence={"effect": cause.effect},
    )


def _impact(reference: Reference, place: int, change: float, prior: bool, costs: Costs) -> str:
    """The reference's operating point, before and after the change."""
    decisions, chance = reference.scores.decisions[place], reference.scores.chance[place]

    def figures(offset: float) -> tuple[float, float]:
        # More positives join the same negatives, or the same decisions turn out otherwise.
        positive = chance * np.exp(offset) if prior else expit(logit(chance) + offset)
        missed, caught = decisions @ positive
        cleared, false_alerts = decisions @ (1 - (chance if prior else positive))
        cost = costs.false_negative * missed + costs.false_positive * false_alerts
        everyone = missed + caught + cleared + false_alerts
        return float(ratio(caught, caught + false_alerts, 0)), float(cost / everyone)

    (precision, cost), (new_precision, new_cost) = figures(0), figures(change)
    dearer = f", and the cost of errors by {new_cost / cost - 1:+.0%}" if cost else ""
    return f"Precision is expected to move from {precision:.0%} to {new_precision:.0%}{dearer}."
