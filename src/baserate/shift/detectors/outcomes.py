"""Prior shift, concept shift, and a change in label coverage."""

from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from baserate.config.kinds import Kind
from baserate.config.time import HOUR, parse_instant, to_datetime
from baserate.counts.views import View
from baserate.incidents.events import IncidentEvent
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.quality.nowcast import LabelNoise
from baserate.shift.interface import POCKET, Detector, Explained, Step
from baserate.shift.latecomers import Late
from baserate.shift.outcomes.diagnosis import diagnose, ranking_alarms
from baserate.shift.outcomes.evidence import (
    COVERAGE,
    FIRST_FEATURE,
    OUTCOME,
    PRIOR,
    OutcomeEvidence,
)
from baserate.shift.outcomes.norm import OutcomeNorm
from baserate.shift.outcomes.verdicts import (
    REAL_LOSS,
    REAL_ODDS,
    coverage_verdict,
    outcome_verdict,
)
from baserate.shift.reference import Reference
from baserate.shift.signals.label_windows import LabelHistory
from baserate.shift.signals.labels import LabelSignal
from baserate.shift.span import Span
from baserate.shift.stats.accepted import less_accepted
from baserate.shift.stats.attribution import MOVED, Attribution, Cause
from baserate.shift.stats.windows import LONGEST
from baserate.slices.conditions import Slice
from baserate.slices.outcomes import changed_slices

# A search for lost ranking within a standing cause is costly, so it is repeated only this often.
_SEARCH_EVERY = 6
_PAGED_FOR_RANKING = 2


@dataclass(eq=False)
class OutcomeDetector(Detector):
    budget_weight = 15

    norm: OutcomeNorm | None = None
    attribution: Attribution = field(default_factory=Attribution)

    def __post_init__(self) -> None:
        # This hour's, if it brought any: remedies build on it.
        self.evidence: OutcomeEvidence | None = None

    @property
    def noise(self) -> LabelNoise:
        return self.norm.noise if self.norm else LabelNoise()

    @property
    def volatility(self) -> float:
        return self.norm.volatility if self.norm else 0

    def fit(self, view: View, reference: Reference, budget: float) -> None:
        self.norm = OutcomeNorm.fit(view, reference, budget)

    def extend(self, view: View, reference: Reference, late: Late, budget: float) -> None:
        if self.norm:
            own = replace(late.reference, features=reference.features)
            norm = OutcomeNorm.fit(view, own, budget)
            scale = late.graft.by_first_axis(self.norm.timing_scale, norm.timing_scale)
            self.norm = replace(late.graft(self.norm, norm), timing_scale=scale)

    def accept(self, key: str) -> bool:
        return self.attribution.accept(key, [key])

    def restore(self, key: str) -> bool:
        return bool(self.attribution.restore(key))

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        self.evidence, now = None, step.now
        if not (self.norm and step.span.reference):
            return []
        if not (step.span.brings_decisions(now) or step.span.brings_labels(now)):
            return []
        history = step.span.once(self._history)
        self.evidence = evidence = OutcomeEvidence(step, explained, self.norm, history.at(now))
        fitted = step.span.reference.end
        scan = evidence.scan = less_accepted(
            self.attribution, evidence.scan, fitted, may_return=True
        )
        may_open = np.ones(len(scan.subjects), bool)
        # A feed that is catching up after a stall has no usual coverage.
        may_open[LabelSignal.COVERAGE] = now - explained.stall_ended >= LONGEST
        if any(cause.subject == COVERAGE for cause in self.attribution.causes):
            # Labels that come in another way than they did would pass for other outcomes.
            may_open = scan.subjects == COVERAGE
            may_open[PRIOR] = True
        findings: list[Finding] = [
            Resolution(cause.key) for cause in self.attribution.update(scan, may_open)
        ]
        for cause in list(self.attribution.causes):
            if verdict := _review(cause, step.open.get(cause.key), evidence, self.attribution):
                findings.append(self._told(verdict, cause, step))
            elif cause.key not in step.open:  # The fit did not bear the alarm out.
                self.attribution.causes.remove(cause)
        return findings

    def explain(self, step: Step, explained: Explained) -> Explained:
        lasting = self.attribution.lasting_until(step.now)
        moves = [(cause, until) for cause, until in lasting if cause.subject == OUTCOME]
        explained = explained.with_moves(moves, self.attribution)
        kinds = {key: event.kind for key, event in step.open.items()}
        shifts = tuple(
            cause
            for cause in self.attribution.lasting
            if cause.subject == OUTCOME and kinds.get(cause.key) in (Kind.CONCEPT_SHIFT, None)
        )
        return replace(explained, concept_shifts=shifts) if shifts else explained

    def _told(self, verdict: Verdict, cause: Cause, step: Step) -> Verdict:
        """A concept shift takes over a pocket's incident, and names its own first slice."""
        if verdict.kind != Kind.CONCEPT_SHIFT:
            return verdict
        if cause.key not in step.open:
            held = {one.key for one in self.attribution.causes}
            pockets = (key for key in step.open if key.startswith(POCKET) and key not in held)
            same = (key for key in pockets if _may_be_the_same(cause, key, step.open[key]))
            cause.joined = next(same, "")
            verdict = replace(verdict, key=cause.key, news=True)
        is_told = verdict.differs_from(step.open.get(cause.key), step.view.clock + 1)
        if not (is_told and (first := _first_slice(verdict, step))):
            return verdict
        return replace(verdict, summary=f"{verdict.summary[:-1]}; most of all where {first.words}.")

    def _history(self, span: Span) -> LabelHistory:
        assert span.reference
        return LabelHistory(span.view, span.reference, self.noise.timing_spread, span.hours)


def _may_be_the_same(cause: Cause, key: str, pocket: IncidentEvent) -> bool:
    """Onsets are no surer than the time that it took to see the pocket."""
    opened, onset = int(key.rpartition("/")[2]), parse_instant(pocket.onset) // HOUR
    return cause.onset <= opened + (opened - onset)


def _first_slice(verdict: Verdict, step: Step) -> Slice | None:
    """None too if it is of segment fields alone, and so says no more than the segment does."""
    reference, model, end = step.span.reference, step.view.model, step.view.clock + 1
    assert reference
    span = max(verdict.onset, reference.sampled_from(model, end)), end
    _, slices = changed_slices(step.view, span, reference.expectation, verdict.segment)
    return slices[0] if slices and set(slices[0].fields) & set(model.features) else None


def _review(
    cause: Cause, last: IncidentEvent | None, evidence: OutcomeEvidence, attribution: Attribution
) -> Verdict | None:
    scan, now = evidence.scan, evidence.now
    if cause.subject == COVERAGE:
        if cause.examined_at != now:
            return None
        own = scan.read(scan.since(cause))[0, scan.segments.indexes[cause.segment], cause.signal]
        return coverage_verdict(cause, own.estimate, now)
    if last and cause.examined_at != now:
        _look_for_lost_ranking(cause, last, evidence, attribution)
    is_alone = len(attribution.causes) == 1
    # A diagnosis is not net of other causes, so beside them it needs evidence of its own.
    if last and (cause.examined_at != now or (not is_alone and cause.alarm < MOVED)):
        return None
    diagnosis = diagnose(evidence, cause.onset, cause.segment)
    kind = diagnosis.kind(last.kind if last else None)
    if not diagnosis.is_clear(kind):
        return None
    verdict = outcome_verdict(cause, kind, diagnosis, evidence, last)
    if kind == Kind.PRIOR_SHIFT and abs(log(verdict.evidence["odds_ratio"])) < REAL_ODDS / 2:
        return None  # The mix of scores and the odds at each have moved opposite ways.
    return replace(verdict, news=last is not None and _corrects(verdict, last, now))


def _look_for_lost_ranking(
    cause: Cause, last: IncidentEvent, evidence: OutcomeEvidence, attribution: Attribution
) -> None:
    """A standing cause must not hide a graver loss of ranking in its own segment."""
    scan, gravity = evidence.scan, _gravity(last)
    if gravity == _PAGED_FOR_RANKING or scan.now - cause.searched_at < _SEARCH_EVERY:
        return
    own = attribution.own_evidence(scan, cause)[:, :PRIOR]
    alarm = ranking_alarms(own)
    if gravity:  # Only a falling slope can make it graver.
        alarm[:, FIRST_FEATURE:] = 0
    if alarm.max() < 1:
        return
    # The clearest window is the likeliest to be all of one piece.
    strength = (alarm >= 1) * np.abs(own.sigmas) / own.threshold
    window, signal = np.unravel_index(strength.argmax(), alarm.shape)
    cause.searched_at, graver = scan.now, replace(cause, onset=int(scan.starts[window]))
    diagnosis = diagnose(evidence, graver.onset, cause.segment)
    if diagnosis.ranking_alarm >= 1:
        verdict = outcome_verdict(graver, Kind.CONCEPT_SHIFT, diagnosis, evidence, None)
        if _gravity(verdict) > gravity:
            cause.worsen(scan, graver.onset, int(signal), float(own.effect[window, signal]))


def _gravity(said: IncidentEvent | Verdict) -> int:
    if "roc_auc" in said.evidence and said.severity == "page":
        return _PAGED_FOR_RANKING
    return int(said.evidence.get("slope", 1) < 1 or bool(said.features))


def _corrects(verdict: Verdict, last: IncidentEvent, now: int) -> bool:
    """Whether it is of another sort, blames less, or lies well outside a stated interval."""
    said, says = last.evidence, verdict.evidence
    if any((size in said) != (size in says) for size in ("roc_auc", "slope")):
        return True
    if last.at > to_datetime((now - 24) * HOUR):
        return False
    if verdict.features and set(last.features) - set(verdict.features):
        return True
    material = {"odds_ratio": REAL_ODDS, "roc_auc": REAL_LOSS}
    return any(
        abs(log(says[size] / said[size])) > least
        and not said[f"{size}_low"] <= says[size] <= said[f"{size}_high"]
        for size, least in material.items()
        if says.get(size) and said.get(size) and f"{size}_low" in said
    )
