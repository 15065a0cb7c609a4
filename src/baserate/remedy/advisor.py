"""Decides when an incident has lasted, and is understood well enough, to ask for a remedy."""

from dataclasses import dataclass, field, replace
from math import exp
from typing import Any

from baserate.config.kinds import Kind, Remedy
from baserate.config.time import HOUR, parse_instant, to_datetime
from baserate.incidents.registry import Resolution, Verdict, stable_id
from baserate.incidents.wording import figure, where
from baserate.remedy.calibration import choose_calibrator
from baserate.remedy.judged import judged_outcomes
from baserate.remedy.stopgap import Stopgap, find_stopgap
from baserate.remedy.thresholds import current_threshold, policy_gap
from baserate.remedy.trigger import Trigger
from baserate.shift.interface import POCKET
from baserate.shift.judge import Judge
from baserate.shift.outcomes.diagnosis import Diagnosis, diagnose
from baserate.shift.outcomes.evidence import OUTCOME, OutcomeEvidence
from baserate.shift.outcomes.verdicts import REAL_ODDS
from baserate.shift.stats.attribution import MOVED, Cause
from baserate.shift.stats.estimate import Estimate
from baserate.shift.stats.windows import LONGEST

_EVERY_HOURS = 6
# One bad day triggers nothing: a change must have this many hours' worth of labels.
_LASTING_HOURS = 60
# Standard errors at which an offset is acted on.
_ACTION_SIGMAS = 5
# Evasion first looks like an offset. Recalibration waits until a loss of ranking would have
# shown: for this much information, about as many labelled positives, and no sign of one.
_PRIOR_INFORMATION, _CONCEPT_INFORMATION = 40, 100
# The same remedy is not asked for again in the same segment within this time.
_COOL_DOWN_HOURS = 14 * 24


@dataclass
class Advised:
    """A recalibration that has been asked for, and whose effect is awaited."""

    hour: int
    offset: float
    reported: int = 0


@dataclass
class Advisor:
    # When each remedy was last asked for, by remedy and segment.
    asked: dict[str, int] = field(default_factory=dict)
    # The remedies already given for each open incident, under the versions then serving.
    given: dict[str, list[str]] = field(default_factory=dict)
    recalibrations: dict[str, Advised] = field(default_factory=dict)
    looked_at: int = 0

    def update(self, judge: Judge) -> list[Trigger]:
        evidence, standing = judge.detectors.outcomes.evidence, judge.incidents.open
        if evidence is None or evidence.now // _EVERY_HOURS == self.looked_at // _EVERY_HOURS:
            return []
        now, is_new_day = evidence.now, evidence.now // 24 > self.looked_at // 24
        self.looked_at = now
        self.given = {key: given for key, given in self.given.items() if key in standing}
        self.recalibrations = {
            key: one for key, one in self.recalibrations.items() if key in standing
        }
        self.asked = {key: at for key, at in self.asked.items() if now - at < _COOL_DOWN_HOURS}
        triggers = [
            self._mend(cause, evidence, judge)
            for cause in list(judge.detectors.outcomes.attribution.causes)
            if cause.subject == OUTCOME and not self._confirm(cause, evidence, judge)
        ]
        if is_new_day:
            pockets = [key for key in standing if key.startswith(POCKET)]
            triggers += [self._mend_pocket(key, evidence, judge) for key in pockets]
        if evidence.step.view.model.policy and is_new_day and _is_identified(evidence):
            triggers.append(self._rethreshold(evidence, judge))
        return [trigger for trigger in triggers if trigger]

    def _confirm(self, cause: Cause, evidence: OutcomeEvidence, judge: Judge) -> bool:
        """Say whether a new calibrator has worked; true if it has, which ends the incident."""
        advised, versions = self.recalibrations.get(cause.key), judge.detectors.versions
        deployed, at = versions.changed.get("calibrator_version", 0), (evidence.now + 1) * HOUR
        if not advised or not advised.hour <= deployed < evidence.now:
            return False
        start = int(evidence.clock.starts[evidence.clock.starts > deployed].min())
        left = diagnose(evidence, start, cause.segment).by_labels
        times = left.words(lambda by: figure(exp(min(by, 9))), " times what its scores say")
        version = versions.serving("calibrator_version")
        odds = f"under calibrator {version}, the odds of a positive are {times}"
        if max(-left.low, left.high) < max(abs(advised.offset) / 2, REAL_ODDS):
            judge.detectors.outcomes.attribution.end(cause, start)
            judge.incidents.apply([Resolution(cause.key, f"The fix worked: {odds}.")], at)
            return True
        if abs(left.sigmas) >= _ACTION_SIGMAS and advised.reported < deployed:
            advised.reported = deployed
            judge.incidents.add_news(cause.key, at, f"The fix did not work: {odds}.")
        return False

    def _mend(self, cause: Cause, evidence: OutcomeEvidence, judge: Judge) -> Trigger | None:
        clock, incident = evidence.clock, judge.incidents.open[cause.key]
        # What a model has since been replaced for is no reason to change its successor.
        start = max(cause.onset, int(clock.starts[-1]), judge.detectors.versions.era + 1)
        wanted = [
            remedy
            for remedy in ("retrain", "recalibrate")
            if self._is_new(remedy, cause.key, cause.segment, judge)
        ]
        # A diagnosis is not net of other causes, so beside them it needs an alarm of its own.
        is_alone = len(judge.detectors.outcomes.attribution.causes) == 1
        standing = not cause.calm_since and cause.alarm >= (MOVED if is_alone else 1)
        if not (standing and "retrain" in wanted and clock.since(start) >= _LASTING_HOURS):
            return None
        whole = diagnose(evidence, start, cause.segment)
        # Its later part alone must show it too, or it was a bad day that the window still holds.
        later = diagnose(evidence, clock.later_part(start, 1 / 2), cause.segment)
        hours = range(start, evidence.now + 1)
        # A calibrator mends a flatter slope, if ROC-AUC holds and no feature is to blame.
        too_bold = "slope" in incident.evidence and not (
            whole.blamed or "roc_auc" in incident.evidence
        )
        if whole.ranking_alarm >= 1 and later.misranks and not too_bold:
            details = _retraining(whole, cause.segment, _stopgap(evidence, start))
            return self._ask("retrain", cause.key, hours, judge, details)
        offset, enough = (
            whole.by_labels,
            _PRIOR_INFORMATION if incident.kind == Kind.PRIOR_SHIFT else _CONCEPT_INFORMATION,
        )
        if (
            "recalibrate" in wanted
            and not cause.joined  # No calibrator can tell a pocket's decisions from the others.
            and _is_identified(evidence)
            and incident.kind != Kind.COVARIATE_SHIFT
            and (too_bold or not whole.misranks)
            and whole.information >= enough
            and (_lasts(offset, later.by_labels) or _lasts(whole.slope, later.slope))
            and (fix := _recalibration(evidence, cause.segment, start))
        ):
            self.recalibrations[cause.key] = Advised(evidence.now, offset.value)
            return self._ask("recalibrate", cause.key, hours, judge, fix)
        return None

    def _mend_pocket(self, key: str, evidence: OutcomeEvidence, judge: Judge) -> Trigger | None:
        """It lasts if a rule that is chosen on its earlier decisions holds on the later."""
        incident = judge.incidents.open[key]
        start = max(parse_instant(incident.onset) // HOUR, judge.detectors.versions.era + 1)
        if not (
            self._is_new("retrain", key, incident.segment, judge)
            and evidence.clock.since(start) >= _LASTING_HOURS
            and (stopgap := _stopgap(evidence, start))
        ):
            return None
        details = {
            "summary": f"Retrain. The model misses positives in a slice. {stopgap.sentence}",
            "features": [str(one["field"]) for one in stopgap.where],
            "evidence": incident.evidence,
            "stopgap": stopgap,
        }
        return self._ask("retrain", key, range(start, evidence.now + 1), judge, details)

    def _rethreshold(self, evidence: OutcomeEvidence, judge: Judge) -> Trigger | None:
        """The policy must be missed in each of the last two weeks that have labels."""
        view, at = evidence.step.view, (evidence.now + 1) * HOUR
        end = evidence.clock.settled // 24 * 24
        start = end - 2 * LONGEST
        changed = judge.detectors.versions.last_change(evidence.reference)
        if start <= max(changed, (view.counts.start or 0) // HOUR - 1):
            reason = "A new version is serving, and is judged afresh."
            judge.incidents.apply([Resolution("policy", reason)], at)
            return None
        earlier, gap = (
            policy_gap(judged_outcomes(evidence, "all", first, first + LONGEST), view.model)
            for first in (start, start + LONGEST)
        )
        if gap is None and earlier is None:
            judge.incidents.apply([Resolution("policy", "The policy is met again.")], at)
        if gap is None or earlier is None or earlier.figure != gap.figure:
            return None
        verdict = Verdict(
            key="policy",
            kind=Kind.POLICY_NOT_MET,
            segment="all",
            severity="notice",
            onset=start * HOUR,
            summary="The operating point has not met the configured policy.",
            impact=gap.summary,
            advice="Move the threshold as the trigger says; "
            "`baserate threshold` gives the whole curve.",
            evidence=gap.evidence,
        )
        judge.incidents.apply([verdict], at)
        if not self._is_new("rethreshold", "policy", "all", judge):
            return None
        details = {"summary": gap.summary, "evidence": gap.evidence, "threshold": gap.threshold}
        return self._ask("rethreshold", "policy", range(start, end), judge, details)

    def _is_new(self, remedy: str, key: str, segment: str, judge: Judge) -> bool:
        era = judge.detectors.versions.era
        given = _occasion(remedy, key, judge) in self.given.get(key, ())
        return not given and f"{remedy}/{segment}/{era}" not in self.asked

    def _ask(
        self, remedy: Remedy, key: str, hours: range, judge: Judge, details: dict[str, Any]
    ) -> Trigger:
        versions, incident = judge.detectors.versions, judge.incidents.open[key]
        self.given.setdefault(key, []).append(_occasion(remedy, key, judge))
        self.asked[f"{remedy}/{incident.segment}/{versions.era}"] = self.looked_at
        trigger = Trigger(
            id=stable_id(incident.id, remedy, self.looked_at),
            incident=incident.id,
            model=incident.model,
            segment=incident.segment,
            at=to_datetime((self.looked_at + 1) * HOUR),
            remedy=remedy,
            summary="",
            model_version=versions.serving("model_version"),
            calibrator_version=versions.serving("calibrator_version"),
            policy_version=versions.serving("policy_version"),
            window=(to_datetime(hours.start * HOUR), to_datetime(hours.stop * HOUR)),
            evidence={},
            features=[],
        )
        return replace(trigger, **details)


def _occasion(remedy: str, key: str, judge: Judge) -> str:
    """A remedy is asked for anew under a new version, and once the incident has got much worse."""
    worse = "/worse" * judge.incidents.open[key].escalations
    return f"{remedy}/{judge.detectors.versions.era}{worse}"


def _lasts(whole: Estimate, later: Estimate) -> bool:
    return abs(whole.sigmas) >= _ACTION_SIGMAS and later.value / whole.value >= 1 / 2


def _is_identified(evidence: OutcomeEvidence) -> bool:
    """A fix fitted where only positives are labelled would take every score for a certainty."""
    return not evidence.reference.delay.positives_only.any()


def _stopgap(evidence: OutcomeEvidence, start: int) -> Stopgap | None:
    view, reference, end = evidence.step.view, evidence.reference, (evidence.now + 1) * HOUR
    first = max(start * HOUR, reference.sampled_from(view.model, end))
    middle = evidence.clock.later_part(first // HOUR, 1 / 2) * HOUR
    return find_stopgap(view, (first, middle), (middle, end), reference.expectation)


def _retraining(diagnosis: Diagnosis, segment: str, stopgap: Stopgap | None) -> dict[str, Any]:
    blamed = ", ".join(diagnosis.blamed)
    why = (
        f"depend on {blamed} in a way that the model misses" if blamed else "follow the scores less"
    )
    return {
        "summary": f"Retrain. Outcomes{where(segment)} now {why}."
        + (f" {stopgap.sentence}" if stopgap else ""),
        "stopgap": stopgap,
        "features": list(diagnosis.blamed),
        "evidence": diagnosis.ranking_evidence,
    }


def _recalibration(evidence: OutcomeEvidence, segment: str, start: int) -> dict[str, Any] | None:
    """Fitted on one half of the labels and tried on the other, without the hours that have none."""
    clock, model = evidence.clock, evidence.step.view.model
    middle, end = clock.later_part(start, 1 / 2), clock.end_of(start)
    if not start < middle < end:
        return None
    earlier, later = (
        judged_outcomes(evidence, segment, *hours) for hours in ((start, middle), (middle, end))
    )
    fix = choose_calibrator(earlier, later, model.score, model.raw_score)
    if fix is None:
        return None
    threshold = current_threshold(later, model)
    return {
        "summary": f"Recalibrate{where(segment)} by the {fix.method} method: on later decisions "
        f"that it was not fitted on, it saves {fix.log_loss_saved:.1%} of the log loss."
        + " It takes raw_score, and replaces the calibrator that is serving."
        * bool(model.raw_score),
        "evidence": fix.evidence,
        "calibrator": fix.calibrator,
        "threshold": None if threshold is None else fix.carry_threshold(threshold),
    }
