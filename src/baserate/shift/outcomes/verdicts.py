"""What an incident about outcomes says, and whether it pages."""

from dataclasses import replace
from math import exp, log

from baserate.arrays import expit, logit
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.incidents.events import IncidentEvent, Severity
from baserate.incidents.registry import Verdict
from baserate.incidents.wording import change, figure, percent, where
from baserate.shift.outcomes.diagnosis import Diagnosis
from baserate.shift.outcomes.evidence import OutcomeEvidence
from baserate.shift.outcomes.impact import Impact
from baserate.shift.stats.attribution import Cause
from baserate.shift.stats.estimate import Estimate

# The odds of a positive page from half again as high, or half as high, when precision collapses.
_PAGE_RISE, _PAGE_FALL = log(1.5), log(0.5)
# A change of odds, and a loss of ROC-AUC, are real from here. A page needs that much to be sure.
REAL_ODDS, REAL_LOSS = log(1.25), 0.03
_RECALIBRATE = "Recalibrate; a tested calibrator follows as a trigger if the change lasts."


def severity_of(offset: Estimate) -> Severity:
    large = not _PAGE_FALL < offset.value < _PAGE_RISE
    return "page" if large and offset.at_least >= REAL_ODDS else "notice"


def real_loss(usual_area: float) -> float:
    """Near a ROC-AUC of 1, less is real: half as many pairs again in the wrong order."""
    return min(REAL_LOSS, (1 - usual_area) / 2)


def outcome_verdict(
    cause: Cause,
    kind: Kind,
    diagnosis: Diagnosis,
    evidence: OutcomeEvidence,
    last: IncidentEvent | None,
) -> Verdict:
    there, offset = where(cause.segment), diagnosis.offset(kind)
    curve_holds = not (diagnosis.misranks or diagnosis.is_of_slope)
    impact = Impact.of(evidence, cause.onset, cause.segment, offset if curve_holds else None)
    rate = impact.usual["positive_rate"]
    if kind == Kind.PRIOR_SHIFT and 0 < (now := impact.figures["positive_rate_estimate"]) < 1:
        offset = replace(offset, value=float(logit(now) - logit(rate)))
    odds = offset.words(lambda by: figure(exp(by)), " times what they were")
    verdict = Verdict(
        key=cause.key,
        kind=kind,
        segment=cause.segment,
        severity=severity_of(offset),
        onset=cause.onset * HOUR,
        summary=f"At the same scores{there}, the odds of a positive are {odds}.",
        impact=impact.sentence,
        advice=_RECALIBRATE,
        evidence=offset.evidence("odds_ratio", exp)
        | {"reference_positive_rate": rate}
        | impact.evidence,
        worse=cause.worsened_at == evidence.now,
    )
    if diagnosis.misranks:
        return _ranking_verdict(
            verdict, offset, diagnosis, impact, bool(last and "roc_auc" in last.evidence)
        )
    if diagnosis.may_be_evasion(offset):
        doubt = " If positives have moved to lower scores instead, later labels will show it."
        verdict = replace(verdict, impact=verdict.impact + doubt)
    if kind == Kind.PRIOR_SHIFT:
        moved = replace(offset, value=float(logit(rate)) + offset.value)
        words = moved.words(lambda log_odds: percent(float(expit(log_odds))))
        return replace(
            verdict,
            summary=f"The positive rate{there} has gone from {percent(rate)} to {words}.",
            evidence=verdict.evidence
            | moved.evidence("positive_rate", lambda one: float(expit(one))),
        )
    if kind == Kind.COVARIATE_SHIFT:
        return replace(
            verdict,
            severity="notice",
            summary=f"The mix of scores{there} has changed, and no monitored feature explains it.",
            impact="Labels show the model to be as well calibrated as it was.",
            advice="Check the model's other inputs. Alert volume will follow the scores.",
            evidence={},
        )
    if diagnosis.is_of_slope:
        return _slope_verdict(verdict, diagnosis, impact)
    return verdict


def _slope_verdict(verdict: Verdict, diagnosis: Diagnosis, impact: Impact) -> Verdict:
    """Scores are too timid, or too bold, and ROC-AUC has not been seen to fall."""
    steeper = diagnosis.slope.value > 0
    how = "more" if steeper else "less"
    times = diagnosis.slope.words(lambda by: f"{1 + by:.2f}", " times as steeply")
    return replace(
        verdict,
        severity="notice",
        summary=f"Outcomes{where(verdict.segment)} follow the scores {how} "
        f"than they did: their log odds rise {times}.",
        advice=_RECALIBRATE
        if steeper
        else f"If ROC-AUC falls, retrain. If not, {_RECALIBRATE.lower()}",
        evidence=diagnosis.slope.evidence("slope", lambda by: 1 + by) | impact.evidence,
    )


def _ranking_verdict(
    verdict: Verdict, offset: Estimate, diagnosis: Diagnosis, impact: Impact, was_said: bool
) -> Verdict:
    """It says that the model ranks worse only if the period's own figures do."""
    blamed, lost, was = ", ".join(diagnosis.blamed), impact.lost_area, impact.usual["roc_auc"]
    blind = f"outcomes now depend on {blamed} in a way that it misses" if blamed else ""
    verdict = replace(
        verdict,
        advice="Look at recent misses, and retrain. Recalibration will not restore ranking.",
        features=list(diagnosis.blamed),
        evidence=verdict.evidence | diagnosis.ranking_evidence,
    )
    if (lost.sigmas > 1 if was_said else lost.low > 0) and not impact.is_better:
        area = impact.roc_auc.words(lambda one: f"{min(max(one, 0), 1):.3f}")
        summary = f"The model ranks worse{where(verdict.segment)}: "
        summary += f"ROC-AUC has gone from {was:.3f} to {area}"
        sure = lost.value >= real_loss(was) and lost.low >= real_loss(was) / 2
        evidence = {name: one for name, one in verdict.evidence.items() if "odds_ratio" not in name}
        return replace(
            verdict,
            severity="page" if sure else "notice",
            summary=f"{summary}{f', and {blind}' if blind else ''}.",
            evidence=evidence | impact.roc_auc.evidence("roc_auc") | {"reference_roc_auc": was},
        )
    if not blind:
        return _slope_verdict(verdict, diagnosis, impact)
    said = f" {verdict.summary}" if offset.at_least else ""
    return replace(
        verdict, summary=f"The model has gone out of date{where(verdict.segment)}: {blind}.{said}"
    )


def coverage_verdict(cause: Cause, effect: Estimate, now: int) -> Verdict:
    return Verdict(
        key=cause.key,
        kind=Kind.LABEL_COVERAGE_CHANGED,
        segment=cause.segment,
        severity="notice",
        onset=cause.onset * HOUR,
        summary=f"The labels that have come{where(cause.segment)} differ by {effect.words(change)} "
        "from those due.",
        impact="Until it ends, no concept shift is opened from labels; the model may be fine.",
        advice="Check the labelling. If the change is meant, run `baserate incident accept`.",
        evidence=effect.evidence("effect"),
        worse=cause.worsened_at == now,
    )
