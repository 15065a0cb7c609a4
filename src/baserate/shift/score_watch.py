"""Incidents about scores, the alert policy and degraded decisions."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Ints, Mask
from baserate.config.time import HOUR
from baserate.incidents.registry import Incidents, Verdict, where
from baserate.shift.evidence import Reading
from baserate.shift.score_signals import ScoreSignal
from baserate.shift.stretch import Stretch
from baserate.shift.tracker import REWORD_HOURS, Cause, Signals, Tracker

# Alert volume has changed materially by this share, and credibly at this many standard errors.
_ALERT_CHANGE, _ALERT_SIGMAS = 0.25, 4
_SCORE_SUBJECTS = np.array(["prior", "scores", "scores", "alerts", "policy", "degraded"])
# From this change in the scores' mean, in standard deviations, or in the share degraded.
_PAGE_SCORE_MOVE, _PAGE_DEGRADED = 1.0, 0.2


@dataclass
class ScoreWatch:
    """Changes in scores and actions that no feature and no change of prior accounts for."""

    tracker: Tracker = field(default_factory=Tracker)

    def step(
        self,
        stretch: Stretch,
        now: int,
        incidents: Incidents,
        read: Callable[[Ints], Reading],
        explained: Mask,
    ) -> None:
        """`explained` marks the segments in which another incident accounts for the scores."""
        scope = stretch.reference.scope
        # The prior is judged with the labels; alerts follow from the scores and the policy.
        may_open = ~np.isin(_SCORE_SUBJECTS, ["prior", "alerts"]) & ~(
            explained[:, None] & (_SCORE_SUBJECTS == "scores")
        )
        signals = Signals(read, _SCORE_SUBJECTS, scope, stretch.reference.restless, now)
        for cause in self.tracker.step(signals, may_open):
            incidents.resolve(cause.key, (now + 1) * HOUR)
        for cause in self.tracker.causes:
            if cause.grew_at == now or now - cause.opened < REWORD_HOURS:
                own = stretch.scores(now, cause.hours(now))[0, scope.places[cause.segment]]
                incidents.report(
                    cause.key, _score_verdict(cause, own), (now + 1) * HOUR, cause.grew_at == now
                )


def alerts_changed(alerts: Reading) -> bool:
    return bool(abs(alerts.sigmas) >= _ALERT_SIGMAS and abs(alerts.effect) >= _ALERT_CHANGE)


def _score_verdict(cause: Cause, own: Reading) -> Verdict:
    alerts, level = float(own.effect[ScoreSignal.ALERTS]), float(own.effect[ScoreSignal.LEVEL])
    page = alerts_changed(own[ScoreSignal.ALERTS]) or abs(level) >= _PAGE_SCORE_MOVE
    impact = f"Alert volume has changed by {alerts:+.0%}."
    if cause.subject == "degraded":
        kind, page = "degraded_decisions", cause.effect >= _PAGE_DEGRADED
        summary = f"The share of degraded decisions has changed by {100 * cause.effect:+.0f} points"
        advice = "See the degraded decisions by reason, and check that service."
    elif cause.subject == "policy":
        kind, page = "alert_rate_changed", True
        change = max(cause.effect / max(1 + alerts - cause.effect, 0.01), -1)
        summary = f"At the same scores, the alert rate has changed by {change:+.0%}"
        advice = "Check for a changed threshold or rule. Log a planned one as a new policy_version."
    else:
        kind = "covariate_shift"
        spread = float(own.effect[ScoreSignal.SPREAD]) - level**2
        summary = f"Scores have moved by {level:+.2f} standard deviations"
        summary += f", and their variance by {spread:+.0%}"
        advice = "No monitored feature explains it: check the model's other inputs and its serving."
    return Verdict(
        kind,
        cause.segment,
        "page" if page else "notice",
        cause.onset * HOUR,
        f"{summary}{where(cause.segment)}.",
        impact,
        advice,
        evidence={"effect": cause.effect, "alert_rate_change": alerts},
    )
