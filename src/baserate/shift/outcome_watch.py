"""Incidents about outcomes: prior shift, concept shift, and a change in label coverage."""

from dataclasses import dataclass, field, replace

import numpy as np

from baserate.config.time import HOUR, to_datetime
from baserate.counts.views import View
from baserate.incidents.events import IncidentEvent
from baserate.incidents.registry import Incidents, Verdict
from baserate.shift.diagnosis import RANKING_SIGMAS
from baserate.shift.evidence import LONGEST
from baserate.shift.outcome_signals import COVERAGE, PRIOR, STRONGEST, OutcomeSignals
from baserate.shift.outcome_verdicts import coverage_verdict, outcome_verdict, ranking_impact
from baserate.shift.residuals import LabelSignal
from baserate.shift.tracker import MOVED, REWORD_HOURS, Cause, Tracker

# Once it is no longer new, a verdict is reconsidered every few hours.
_RETHINK_EVERY = 6
# In its first week, an estimate is corrected when it has moved this far in log odds.
_REVISED_BY, _REVISE_EVERY = 0.25, 18 * HOUR


@dataclass
class OutcomeWatch:
    tracker: Tracker = field(default_factory=Tracker)

    def step(self, outcome: OutcomeSignals, view: View, incidents: Incidents) -> None:
        now, signals = outcome.now, outcome.signals
        standing = {cause.subject for cause in self.tracker.causes}
        may_open = np.ones(len(signals.subjects), bool)
        # Signals pooled by size cannot be explained away, so they open a first cause only.
        may_open[STRONGEST] = not standing
        may_open[LabelSignal.COVERAGE] = not outcome.trust.catching_up
        if COVERAGE in standing:
            # Labels that come in another way than they did would pass for other outcomes.
            may_open = signals.subjects == COVERAGE
            may_open[PRIOR] = True
        for cause in self.tracker.step(signals, may_open):
            incidents.resolve(cause.key, (now + 1) * HOUR)
        for cause in self.tracker.causes:
            last = incidents.open.get(cause.key)
            due = now - cause.opened < REWORD_HOURS or now % _RETHINK_EVERY == 0
            if cause.subject == COVERAGE:
                incidents.report(
                    cause.key, coverage_verdict(cause), (now + 1) * HOUR, cause.grew_at == now
                )
            elif last is None or (due and cause.calm_since is None and _is_clear(cause, now)):
                _report(cause, last, outcome, view, incidents)


def _is_clear(cause: Cause, now: int) -> bool:
    """An old cause's verdict changes only on evidence that would open an incident itself."""
    return cause.alarm >= (MOVED if now - cause.onset <= LONGEST else 1)


def _report(
    cause: Cause,
    last: IncidentEvent | None,
    outcome: OutcomeSignals,
    view: View,
    incidents: Incidents,
) -> None:
    now, reference = outcome.now, outcome.stretch.reference
    at, hours = (now + 1) * HOUR, cause.hours(now)
    diagnosis = outcome.diagnose(hours, cause.segment)
    if outcome.is_of_ranking(cause) and diagnosis.ranking_sigmas >= RANKING_SIGMAS * 2 / 3:
        # The alarm has already passed its own threshold; the fit need only bear it out.
        diagnosis = replace(diagnosis, ranking_sigmas=max(diagnosis.ranking_sigmas, RANKING_SIGMAS))
    kind = diagnosis.kind(last.kind if last else None)
    verdict = outcome_verdict(cause, kind, diagnosis, reference, view.model.costs)
    if (last and _is_news(verdict, last, cause, now)) or incidents.differs(cause.key, verdict, at):
        if "slope" in verdict.evidence:
            impact = ranking_impact(view, reference, cause.segment, at - int(hours[0]) * HOUR)
            verdict = replace(verdict, impact=impact)
        incidents.report(cause.key, verdict, at, news=True)


def _is_news(verdict: Verdict, last: IncidentEvent, cause: Cause, now: int) -> bool:
    """Ranking has turned out to be lost, or a first estimate to be well off."""
    if "slope" in verdict.evidence.keys() - last.evidence:
        return True
    odds = [one.get("odds_ratio", np.nan) for one in (verdict.evidence, last.evidence)]
    waited = (
        last.at <= to_datetime((now + 1) * HOUR - _REVISE_EVERY) and now - cause.opened < LONGEST
    )
    return waited and bool(abs(np.log(odds[0] / odds[1])) > _REVISED_BY)
