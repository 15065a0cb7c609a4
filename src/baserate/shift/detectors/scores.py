"""Changes in scores and actions that no feature and no change of prior accounts for."""

from dataclasses import dataclass, field, replace

import numpy as np

from baserate.arrays import Ints
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.views import View
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.incidents.wording import change, where
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.reference import Reference
from baserate.shift.signals.scores import MIN_SCORE_EFFECT, ScoreSignal
from baserate.shift.stats.accepted import less_accepted
from baserate.shift.stats.attribution import Accepted, Attribution, Cause, Scan
from baserate.shift.stats.estimate import Estimate
from baserate.shift.stats.null import Limits
from baserate.shift.stats.windows import WindowTest

_SUBJECTS = np.array(["prior", "scores", "scores", "alerts", "policy", "degraded"])
# The prior is judged with the labels; alerts follow from the scores and the policy.
_JUDGED = ~np.isin(_SUBJECTS, ["prior", "alerts"])
# Before the key of another detector's incident.
_ALLOWED = "allowed/"
# Alert volume has changed materially by this share.
_ALERT_CHANGE = 0.25
# From this change in the scores' mean, in standard deviations, or in the share degraded.
_PAGE_SCORE_MOVE, _PAGE_DEGRADED = 1.0, 0.2


@dataclass(eq=False)
class ScoreDetector(Detector):
    budget_weight = 1

    limits: Limits | None = None
    attribution: Attribution = field(default_factory=Attribution)

    def fit(self, view: View, reference: Reference, budget: float) -> None:
        budgets = np.full(len(ScoreSignal), budget / _JUDGED.sum())
        null = reference.score_baseline.null
        self.limits = null.limits(budgets, MIN_SCORE_EFFECT, reference.volatility)

    def accept(self, key: str) -> bool:
        return self.attribution.accept(key, [key])

    def restore(self, key: str) -> bool:
        own = self.attribution
        own.accepted = [one for one in own.accepted if one.incident != _ALLOWED + key]
        return bool(own.restore(key))

    def allow_for(self, key: str, cause: Cause) -> None:
        """What a change that another detector has accepted does to the scores is normal too."""
        moved = Cause("scores", cause.segment, cause.onset, cause.opened, int(ScoreSignal.LEVEL))
        self.attribution.accepted.append(Accepted(_ALLOWED + key, moved))

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        reference, now = step.span.reference, step.now
        if reference and now % 24 == 23:
            step.span.scores.learn_day(now, MIN_SCORE_EFFECT)
        if not (reference and step.span.brings_decisions(now)):
            return []

        def read(starts: Ints) -> WindowTest:
            unsettled = (starts < explained.scores_from)[:, None, None] & (_SUBJECTS != "degraded")
            return step.span.scores.test(now, starts, self.limits).without(unsettled)

        scan = Scan.by_the_hour(now, read, _SUBJECTS, reference.segments, reference.volatility)
        scan = less_accepted(self.attribution, scan, reference.end, may_return=True)
        disturbed = replace(explained, accepted_moves=()).scores_disturbed(
            scan.starts, reference.segments
        )
        may_open = _JUDGED & ~(disturbed[..., None] & (_SUBJECTS == "scores"))
        ended = self.attribution.update(scan, may_open)
        return [
            *(Resolution(cause.key) for cause in ended),
            *(_verdict(one, scan) for one in self.attribution.causes if one.examined_at == now),
        ]


def alerts_changed(alerts: Estimate) -> bool:
    """Materially, and by twice what the interval leaves in doubt."""
    return abs(alerts.value) >= _ALERT_CHANGE and alerts.at_least >= abs(alerts.value) / 2


def _verdict(cause: Cause, scan: Scan) -> Verdict:
    own = scan.read(scan.since(cause))[0, scan.segments.indexes[cause.segment]]
    effect, alerts, level, spread = (
        own[signal].estimate
        for signal in (cause.signal, ScoreSignal.ALERTS, ScoreSignal.LEVEL, ScoreSignal.SPREAD)
    )
    if cause.subject == "degraded":
        kind, page = Kind.DEGRADED_DECISIONS, effect.value >= _PAGE_DEGRADED
        points = effect.words(lambda share: f"{100 * share:+.0f}", " points")
        summary = f"The share of degraded decisions has changed by {points}"
        advice = "See the degraded decisions by reason, and check that service."
    elif cause.subject == "policy":
        kind, page = Kind.ALERT_RATE_CHANGED, True
        by_scores = max(1 + alerts.value - effect.value, 0.01)
        relative = effect.words(lambda share: change(share / by_scores))
        summary = f"At the same scores, the alert rate has changed by {relative}"
        advice = "Check for a changed threshold or rule. Log a planned one as a new policy_version."
    else:
        kind = Kind.COVARIATE_SHIFT
        page = alerts_changed(alerts) or abs(level.value) >= _PAGE_SCORE_MOVE
        variance = spread.words(lambda by: change(by - level.value**2))
        moved = level.words("{:+.2f}".format, " standard deviations")
        summary = f"Scores have moved by {moved}, and their variance by {variance}"
        if not level.at_least:
            summary = f"The scores' variance has changed by {variance}"
        advice = "No monitored feature explains it: check the model's other inputs and its serving."
    return Verdict(
        key=cause.key,
        kind=kind,
        segment=cause.segment,
        severity="page" if page else "notice",
        onset=cause.onset * HOUR,
        summary=f"{summary}{where(cause.segment)}.",
        impact=f"Alert volume has changed by {alerts.words(change)}."
        if alerts.at_least
        else "Alert volume shows no change so far.",
        advice=advice,
        evidence=effect.evidence("effect") | alerts.evidence("alert_rate_change"),
        worse=cause.worsened_at == scan.now,
    )
