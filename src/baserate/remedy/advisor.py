"""Decides when an incident has lasted, and is understood well enough, to ask for a remedy."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from baserate.config.kinds import Remedy
from baserate.config.time import HOUR, to_datetime
from baserate.incidents.events import IncidentEvent
from baserate.incidents.registry import Verdict, stable_id, where
from baserate.quality.outcomes import Outcomes
from baserate.remedy.calibration import choose_calibrator
from baserate.remedy.judged import judged_outcomes
from baserate.remedy.thresholds import current_threshold, policy_gap
from baserate.remedy.trigger import Trigger
from baserate.shift.diagnosis import NAMED_SIGMAS, Diagnosis
from baserate.shift.evidence import LONGEST
from baserate.shift.judge import Hour, Judge
from baserate.shift.outcome_signals import OUTCOME
from baserate.shift.outcome_verdicts import lost_ranking
from baserate.shift.tracker import Cause

_EVERY_HOURS = 6
# One bad day triggers nothing: a change must have lasted this long since it was noticed.
_RETRAIN_AFTER_HOURS, _RECALIBRATE_AFTER_HOURS = 48, 72
# Standard errors, wobble included, at which a loss of ranking or an offset is acted on.
_ACTION_SIGMAS = 5.5
# Evasion first looks like an offset. Recalibration waits until a loss of ranking would have
# shown: for this much information, about as many labelled positives, and no sign of one.
_PRIOR_INFORMATION, _CONCEPT_INFORMATION, _RANKING_DOUBT = 40, 100, 3.5
# A calibrator is fitted and tried on at most this many recent hours.
_MOST_HOURS = 21 * 24
# The same remedy is not asked for again in the same segment within this time.
_COOL_DOWN_HOURS = 14 * 24
# A policy must be missed in each of the last two weeks.
_POLICY_HOURS = 7 * 24
# A fix has worked once the offset that is left is credibly below this share of the old one.
_FIXED_SHARE, _FIXED_SIGMAS = 0.5, 2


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

    def step(self, hour: Hour, judge: Judge) -> list[Trigger]:
        if hour.outcome is None or hour.now % _EVERY_HOURS:
            return []
        standing = judge.incidents.open
        self.given = {key: given for key, given in self.given.items() if key in standing}
        self.recalibrations = {
            key: one for key, one in self.recalibrations.items() if key in standing
        }
        self.asked = {key: at for key, at in self.asked.items() if hour.now - at < _COOL_DOWN_HOURS}
        triggers = [
            self._mend(cause, hour, judge)
            for cause in list(judge.outcomes.tracker.causes)
            if cause.subject == OUTCOME and not self._confirm(cause, hour, judge)
        ]
        if hour.view.model.policy and hour.now % 24 == 0 and _is_identified(judge):
            triggers.append(self._rethreshold(hour, judge))
        return [trigger for trigger in triggers if trigger]

    def _confirm(self, cause: Cause, hour: Hour, judge: Judge) -> bool:
        """Say whether a new calibrator has worked; true if it has, which ends the incident."""
        advised = self.recalibrations.get(cause.key)
        deployed = judge.rollouts.changed.get("calibrator_version", 0)
        if not advised or deployed < advised.hour or hour.now <= deployed or not hour.outcome:
            return False
        left = hour.outcome.diagnose(
            np.array([min(hour.now - deployed, LONGEST)]), cause.segment
        ).by_labels
        at, version = (hour.now + 1) * HOUR, judge.rollouts.serving("calibrator_version")
        odds = f"the odds of a positive are {np.exp(left.value):.2f} times what its scores say"
        if abs(left.value) + _FIXED_SIGMAS * left.error < max(
            _FIXED_SHARE * abs(advised.offset), 0.25
        ):
            judge.outcomes.tracker.end(cause, hour.now)
            judge.incidents.resolve(
                cause.key, at, f"The fix worked: under calibrator {version}, {odds}."
            )
            return True
        if abs(left.sigmas) >= _ACTION_SIGMAS and advised.reported < deployed:
            advised.reported = deployed
            judge.incidents.add_news(
                cause.key, at, f"The fix did not work: under calibrator {version}, {odds}."
            )
        return False

    def _mend(self, cause: Cause, hour: Hour, judge: Judge) -> Trigger | None:
        incident, now = judge.incidents.open[cause.key], hour.now
        start = max(cause.onset, judge.rollouts.last_score_change + 1, now + 1 - _MOST_HOURS)
        lasted = now - max(cause.opened, start)
        given = self.given.setdefault(cause.key, [])
        era = judge.rollouts.last_score_change
        wanted = [
            remedy
            for remedy in ("retrain", "recalibrate")
            if f"{remedy}/{era}" not in given
            and f"{remedy}/{cause.segment}/{era}" not in self.asked
        ]
        if (
            cause.calm_since
            or cause.alarm < 1
            or lasted < _RETRAIN_AFTER_HOURS
            or "retrain" not in wanted
            or not hour.outcome
        ):
            return None
        hours = np.array([min(now + 1 - start, LONGEST)])
        whole = hour.outcome.diagnose(hours, cause.segment)
        # Its later part alone must show it too, or it was a bad day that the window still holds.
        later = hour.outcome.diagnose(np.maximum(hours * 2 // 3, 1), cause.segment)
        window = (to_datetime(start * HOUR), to_datetime((now + 1) * HOUR))
        if whole.ranking_sigmas >= _ACTION_SIGMAS and later.ranking_sigmas >= NAMED_SIGMAS:
            why = _retraining(whole, cause.segment)
            return self._ask("retrain", cause.key, incident, window, hour, judge, why)
        enough = _PRIOR_INFORMATION if incident.kind == "prior_shift" else _CONCEPT_INFORMATION
        offset = whole.by_labels
        lasting = np.sign(offset.value) * later.by_labels.value >= abs(offset.value) / 2
        if (
            "recalibrate" in wanted
            and _is_identified(judge)
            and lasted >= _RECALIBRATE_AFTER_HOURS
            and incident.kind != "covariate_shift"
            and whole.ranking_sigmas < _RANKING_DOUBT
            and whole.information >= enough
            and max(abs(offset.sigmas), whole.slope.sigmas) >= _ACTION_SIGMAS
            and lasting
            and (details := _recalibration(hour, judge, cause.segment, start))
        ):
            self.recalibrations[cause.key] = Advised(now, offset.value)
            return self._ask("recalibrate", cause.key, incident, window, hour, judge, details)
        return None

    def _rethreshold(self, hour: Hour, judge: Judge) -> Trigger | None:
        now, model, at = hour.now, hour.view.model, (hour.now + 1) * HOUR
        start = now + 1 - 2 * _POLICY_HOURS
        if start <= max(judge.rollouts.last_change, (hour.view.counts.start or 0) // HOUR - 1):
            if now - judge.rollouts.last_change <= 24:
                judge.incidents.resolve(
                    "policy", at, "A new version is serving, and is judged afresh."
                )
            return None
        weeks = [
            _outcomes(hour, judge, "all", first, first + _POLICY_HOURS)
            for first in (start, start + _POLICY_HOURS)
        ]
        earlier, gap = (policy_gap(outcomes, model) for outcomes in weeks)
        if gap is None:
            if earlier is None:
                judge.incidents.resolve("policy", at, "The policy is met again.")
            return None
        if earlier is None or earlier.figure != gap.figure:
            return None
        advice = (
            "Move the threshold as the trigger says; `baserate threshold` gives the whole curve."
        )
        verdict = Verdict(
            "policy_not_met", "all", "notice", start * HOUR,
            "The operating point has not met the configured policy.", gap.summary, advice,
            evidence=gap.evidence,
        )  # fmt: skip
        judge.incidents.report("policy", verdict, at)
        era = judge.rollouts.last_score_change
        if (
            f"rethreshold/{era}" in self.given.get("policy", ())
            or f"rethreshold/all/{era}" in self.asked
        ):
            return None
        details = {"summary": gap.summary, "evidence": gap.evidence, "threshold": gap.threshold}
        window = (to_datetime(start * HOUR), to_datetime(at))
        return self._ask(
            "rethreshold", "policy", judge.incidents.open["policy"], window, hour, judge, details
        )

    def _ask(
        self,
        remedy: Remedy,
        key: str,
        incident: IncidentEvent,
        window: tuple[datetime, datetime],
        hour: Hour,
        judge: Judge,
        details: dict[str, Any],
    ) -> Trigger:
        era = judge.rollouts.last_score_change
        self.given.setdefault(key, []).append(f"{remedy}/{era}")
        self.asked[f"{remedy}/{incident.segment}/{era}"] = hour.now
        trigger = Trigger(
            id=stable_id(incident.id, remedy, hour.now),
            incident=incident.id,
            model=incident.model,
            segment=incident.segment,
            at=window[1],
            remedy=remedy,
            summary="",
            model_version=judge.rollouts.serving("model_version"),
            calibrator_version=judge.rollouts.serving("calibrator_version"),
            policy_version=judge.rollouts.serving("policy_version"),
            window=window,
            evidence={},
            features=[],
        )
        return replace(trigger, **details)


def _is_identified(judge: Judge) -> bool:
    """A fix fitted where only positives are labelled would take every score for a certainty."""
    return judge.reference is not None and not judge.reference.delay.positives_only.any()


def _outcomes(hour: Hour, judge: Judge, segment: str, first: int, end: int) -> Outcomes:
    assert judge.reference
    code = hour.view.counts.vocabulary.segments.codes[segment]
    return judged_outcomes(hour.view, judge.reference.delay, code, first * HOUR, end * HOUR)


def _retraining(diagnosis: Diagnosis, segment: str) -> dict[str, Any]:
    return {
        "summary": f"Retrain. {lost_ranking(diagnosis, segment)}",
        "features": diagnosis.blamed,
        "evidence": diagnosis.ranking_evidence,
    }


def _recalibration(hour: Hour, judge: Judge, segment: str, start: int) -> dict[str, Any] | None:
    end, model = hour.now + 1, hour.view.model
    # The later window has had less time for its labels, so it gets the larger part.
    middle = start + 2 * (end - start) // 5
    earlier, later = (
        _outcomes(hour, judge, segment, *span) for span in ((start, middle), (middle, end))
    )
    fix = choose_calibrator(earlier, later, model.score)
    if fix is None:
        return None
    threshold = current_threshold(later, model)
    return {
        "summary": f"Recalibrate{where(segment)} by the {fix.method} method: on later decisions "
        f"that it was not fitted on, it saves {fix.log_loss_saved:.1%} of the log loss.",
        "evidence": fix.evidence,
        "calibrator": fix.calibrator,
        "threshold": None if threshold is None else fix.carry_threshold(threshold),
    }
