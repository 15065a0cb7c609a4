"""Which moves of features are news, and what their incidents say."""

from dataclasses import replace

import numpy as np

from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.incidents.registry import Finding, Verdict
from baserate.incidents.wording import change, where
from baserate.shift.detectors.scores import alerts_changed
from baserate.shift.feature_moves import Move, SegmentHistory
from baserate.shift.interface import Step
from baserate.shift.signals.categories import mixed_fields
from baserate.shift.signals.scores import ScoreSignal
from baserate.shift.span import Span
from baserate.shift.stats.attribution import MOVED, Cause, Scan
from baserate.shift.stats.estimate import Estimate
from baserate.shift.stats.null import Limits

# A feature's move matters to the scores from this many of their standard deviations; and pages
# from the second, if alert volume has also changed.
MOVES_SCORES, _MOVES_SCORES_MUCH = 0.03, 0.08
# A feature's nulls page from this rise in their share.
_PAGE_MISSING = 0.2
DRIFT = "feature/drift"
# A change is drift once it has lasted this long with no incident of its own.
DRIFT_HOURS = 72


class FeatureReview:
    """One hour's reading of the standing causes."""

    def __init__(self, step: Step, scan: Scan, limits: Limits, accepted: dict[str, str]) -> None:
        self._accepted = accepted  # The key of the incident in which each such feature was.
        self._step, self._scan, self._limits, self._now = step, scan, limits, step.now

    def move(self, cause: Cause) -> Move:
        history, start, scan = self._history(cause), self._start(cause), self._scan
        if cause.subject in self._accepted:
            own = scan.read(scan.since(cause))[0, scan.segments.indexes[cause.segment]]
        else:
            own = history.test(start, self._now)
        return history.move(cause.signal, own, start, self._now)

    def is_news(self, cause: Cause, alike: list[Cause], recurs: bool) -> bool:
        move = self.move(cause)
        if move.alarm < MOVED or self.is_outage(cause):
            return False
        if _has_gone(move) or self._harms(cause, [self.move(other) for other in alike]):
            return True
        if recurs or found_at(cause) - cause.onset >= DRIFT_HOURS:
            return False
        if self._accepted.get(cause.subject, DRIFT) != DRIFT:
            return True  # Its history is against the reference, and cannot tell what is sudden.
        return self._history(cause).is_sudden(move.signal, self._start(cause), self._now)

    def companions(self, cause: Cause, standing: list[Cause]) -> list[Cause]:
        """Features that drive the scores and have moved with this one, short of an alarm so far.

        They are slower to raise one, as a change of prior would move them too.
        """
        history, subjects = self._history(cause), self._scan.subjects
        test, found = history.test(self._start(cause), self._now), dict[str, Cause]()
        known = np.isin(subjects, ["", *(one.subject for one in standing)])
        for signal in np.flatnonzero((test.alarm >= MOVED) & ~known).tolist():
            move = history.move(signal, test, self._start(cause), self._now)
            if move.of_scores >= _MOVES_SCORES_MUCH:
                subject, effect = move.channel.feature, move.effect.value
                found[subject] = replace(
                    cause,
                    subject=subject,
                    signal=move.signal,
                    effect=effect,
                    announced_effect=effect,
                )
        return list(found.values())

    def is_outage(self, cause: Cause) -> bool:
        """A segment whose decisions have stopped has its own incident, or will within a day."""
        if cause.subject not in mixed_fields(self._step.view):
            return False
        start = self._start(cause)
        if self._now - start < 24 and self._history(cause).has_lost_a_value(
            cause.subject, start, self._now
        ):
            return True
        return any(
            said.kind == Kind.DECISIONS_STOPPED and said.segment.startswith(f"{cause.subject}=")
            for said in self._step.open.values()
        )

    def verdict(self, key: str, causes: list[Cause]) -> Verdict:
        ranked = self._ranked([(cause, self.move(cause)) for cause in causes])
        (lead, move), moves = ranked[0], [move for _, move in ranked]
        harmful, alerts = self._harms(lead, moves), self._alerts(lead)
        is_feature = move.channel.feature not in mixed_fields(self._step.view)
        specific = move.channel.aspect if is_feature and move.effect.value > 0 else ""
        kind, advice = _KINDS.get(specific, _COVARIATE if is_feature else _MIX)
        _, *others = features = list(dict.fromkeys(one.channel.feature for one in moves))
        also = f"; {listed(others)} moved too" if others else ""
        return Verdict(
            key=key,
            kind=kind,
            segment=lead.segment,
            severity="page" if harmful or _has_gone(move) else "notice",
            onset=(lead.onset if lead.worsened_at else min(cause.onset for cause in causes)) * HOUR,
            summary=f"{self._describe(lead, move)}{also}.",
            impact=f"Alert volume has changed by {alerts.words(change)}." if harmful else _HARMLESS,
            advice=advice,
            features=features,
            evidence=move.effect.evidence("effect") | alerts.evidence("alert_rate_change"),
            worse=lead.worsened_at == self._now and key in self._step.open,
        )

    def drift(self, causes: list[Cause]) -> list[Finding]:
        moves = ((cause, self.move(cause)) for cause in causes)
        if not (ranked := self._ranked([one for one in moves if one[1].alarm >= MOVED])):
            return []
        (lead, move), features = ranked[0], list(dict.fromkeys(one.subject for one, _ in ranked))
        verdict = Verdict(
            key=DRIFT,
            kind=Kind.COVARIATE_SHIFT,
            segment="all",
            severity="notice",
            onset=lead.onset * HOUR,
            summary=f"There is drift in {listed(features)}. {self._describe(lead, move)}.",
            impact=_HARMLESS,
            advice="Nothing to do: a change that is sudden, or that matters, gets an incident of "
            "its own. To accept the drift, run `baserate incident accept`.",
            features=features,
            evidence=move.effect.evidence("effect"),
            news=True,
        )
        return [verdict]

    def _ranked(self, moves: list[tuple[Cause, Move]]) -> list[tuple[Cause, Move]]:
        """News comes first, then what does most to scores and outcomes, then the clearest."""

        def rank(cause: Cause, move: Move) -> tuple[bool, bool, float, float]:
            harm = move.of_scores + move.of_outcomes
            matters = harm * (harm >= MOVES_SCORES)
            return cause.worsened_at != self._now, not _has_gone(move), -matters, -move.alarm

        return sorted(moves, key=lambda one: rank(*one))

    def _harms(self, cause: Cause, moves: list[Move]) -> bool:
        of_scores = sum({move.channel.feature: move.of_scores for move in moves}.values())
        return of_scores >= _MOVES_SCORES_MUCH and alerts_changed(self._alerts(cause))

    def _alerts(self, cause: Cause) -> Estimate:
        test = self._step.span.scores.test(self._now, self._scan.since(cause))
        return test[0, self._scan.segments.indexes[cause.segment], ScoreSignal.ALERTS].estimate

    def _describe(self, cause: Cause, move: Move) -> str:
        words = self._history(cause).describe(move, self._start(cause), self._now)
        return f"{words}{where(cause.segment)}"

    def _start(self, cause: Cause) -> int:
        return int(self._scan.since(cause)[0])

    def _history(self, cause: Cause) -> SegmentHistory:
        span, index = self._step.span, self._scan.segments.indexes[cause.segment]
        if index not in (histories := span.once(_histories)):
            histories[index] = SegmentHistory(span, index, self._limits)
        return histories[index]


def _histories(span: Span) -> dict[int, SegmentHistory]:
    """By segment, each prepared when a cause first needs it."""
    return {}


def found_at(cause: Cause) -> int:
    return cause.worsened_at or cause.opened


def _has_gone(move: Move) -> bool:
    return move.channel.aspect == "missing" and move.effect.value >= _PAGE_MISSING


def listed(names: list[str]) -> str:
    """A summary is one line; the incident's `features` has them all."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


_HARMLESS = "No material effect on alerts so far; labels will show any on accuracy."
ACCEPT = "If the change is real and lasting, run `baserate incident accept`."
_COVARIATE = (
    Kind.COVARIATE_SHIFT,
    f"Check the feature's source for a change of unit or meaning. {ACCEPT}",
)
_MIX = Kind.COVARIATE_SHIFT, f"Check what has changed the mix of traffic. {ACCEPT}"
_KINDS = {
    "missing": (Kind.FEATURE_MISSING, "Check the service that supplies the feature."),
    "unseen": (Kind.NEW_CATEGORY, "Check how the model treats a category that it has never seen."),
}
