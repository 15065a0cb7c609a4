"""Features that moved, went missing or gained a category, and segments whose mix has changed.

A change that is sudden, or that matters, is an incident. All others share one standing notice.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from baserate.arrays import Ints, Mask
from baserate.counts.features import Channel, Feature
from baserate.counts.views import View
from baserate.incidents.registry import Finding, Resolution
from baserate.shift.detectors.feature_review import (
    DRIFT,
    DRIFT_HOURS,
    MOVES_SCORES,
    FeatureReview,
    found_at,
)
from baserate.shift.feature_moves import carried
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.reference import Reference
from baserate.shift.signals.categories import mixed_fields
from baserate.shift.span import Span
from baserate.shift.stats.accepted import less_accepted
from baserate.shift.stats.attribution import Attribution, Cause, Scan
from baserate.shift.stats.null import Limits
from baserate.shift.stats.scanner import WindowScanner
from baserate.shift.stats.windows import DAY_WINDOW, LONGEST, WindowTest

# A small segment must move further to matter, up to this many times; so must any, until a whole
# week has been seen, or a weekend would pass for a shift.
_MOST_LENIENT = 3
# No lenience may hide a share that has moved this far.
_GLARING_SHARE = 0.3
# When a feature that all but makes the score slides, the scores imply thirty times the positives.
# Only so many more are believed as an excuse for its move.
_SOLE_DRIVER, _PLAUSIBLE_PRIOR_CHANGE = 0.85, 6
# The notice of drift is updated monthly at most, and ends after a season without any.
_NOTICE_EVERY, _NOTICE_OUTLASTS = 30 * 24, 90 * 24


@dataclass(eq=False)
class FeatureDetector(Detector):
    budget_weight = 3

    limits: Limits | None = None
    channels: list[Channel] = field(default_factory=list)  # That the causes' signals count in.
    attribution: Attribution = field(default_factory=Attribution)
    # Each incident's key, with the keys of its causes.
    groups: dict[str, list[str]] = field(default_factory=dict)
    # By cause: how far it carried the scores when it was last examined.
    of_scores: dict[str, float] = field(default_factory=dict)
    drifted_at: int = 0

    def fit(self, view: View, reference: Reference, budget: float) -> None:
        if not (features := reference.features):
            return
        signals, null = features.signals, features.baseline.null
        lenience = np.minimum(
            reference.segments.shares[: len(null.mean)] ** (-1 / 3), _MOST_LENIENT
        )
        least = (
            signals.min_effect * lenience[:, None] * (_MOST_LENIENT if null.hours < LONGEST else 1)
        )
        spread = signals.aspect("square")
        least = np.where(spread | signals.aspect("value"), least, np.minimum(least, _GLARING_SHARE))
        budgets = np.full(len(spread), budget / len(spread))
        self.limits = null.limits(budgets, least, reference.volatility)
        # A level that wanders drags the spread about with it, as does one burst from one card.
        wanders = np.roll(null.volatility(least[0]) >= 1, 1)
        self.limits.threshold[..., spread & wanders] = np.inf
        self.limits.threshold[: DAY_WINDOW - 1, :, spread] = np.inf
        # The channel that the minor categories share says nothing that their own signals do not.
        shared = signals.aspect("category") & [one.category is None for one in signals.channels]
        self.limits.threshold[..., shared] = np.inf
        for cause in self.attribution.lasting:
            first = int((signals.subjects == cause.subject).argmax())
            cause.signal = signals.columns.get(self.channels[cause.signal], first)
        self.attribution.ended = [
            replace(cause, signal=signals.columns[self.channels[cause.signal]])
            for cause in self.attribution.ended
            if self.channels[cause.signal] in signals.columns
        ]
        self.channels = signals.channels

    def accept(self, key: str) -> bool:
        drifting = [one.key for one in self._loose() if self.drifted_at - one.opened >= DRIFT_HOURS]
        return self.attribution.accept(key, drifting if key == DRIFT else self.groups.pop(key, []))

    def restore(self, key: str) -> bool:
        if (causes := self.attribution.restore(key)) and key != DRIFT:
            self.groups[key] = [cause.key for cause in causes]
        return bool(causes)

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        reference, now = step.span.reference, step.now
        if reference and reference.features and now % 24 == 23:
            step.span.once(_scanner).learn_day(now, reference.features.signals.min_effect)
        if not (reference and reference.features and step.span.brings_decisions(now)):
            return []
        scanner, subjects = step.span.once(_scanner), reference.features.signals.subjects

        # A feature that drives the scores would otherwise pass its own move off as the prior's.
        moved = np.isin(subjects, [cause.subject for cause in self.attribution.lasting])

        def read(starts: Ints) -> WindowTest:
            return scanner.test(now, starts, self.limits, moved)

        watched = step.span.once(_watched)
        subjects = np.where(watched, subjects, "")
        scan = Scan.by_the_hour(now, read, subjects, reference.segments, reference.volatility)
        scan = less_accepted(self.attribution, scan, reference.end, may_return=False)
        self.attribution.update(scan, watched)
        assert self.limits
        accepted = {one.cause.subject: one.incident for one in self.attribution.accepted}
        review = FeatureReview(step, scan, self.limits, accepted)
        standing = {cause.key: cause for cause in self.attribution.causes}
        findings: list[Finding] = []
        for key, members in list(self.groups.items()):
            self.groups[key] = [member for member in members if member in standing]
            if not self.groups[key]:
                del self.groups[key]
                findings.append(_resolution(key, step))
        for cause in standing.values():
            if cause.examined_at == now and cause in self._loose():
                self._group(cause, standing, review)
        for key, members in self.groups.items():
            causes = [standing[member] for member in members]
            if any(cause.examined_at == now for cause in causes):
                if now - causes[0].opened < DRIFT_HOURS:
                    companions = review.companions(causes[0], self.attribution.lasting)
                    for own in (self.attribution.causes, causes):
                        own += companions
                    members += [cause.key for cause in companions]
                findings.append(review.verdict(key, causes))
        self.of_scores = {
            cause.key: review.move(cause).of_scores
            if cause.examined_at == now
            else self.of_scores.get(cause.key, 0)
            for cause, _ in self.attribution.lasting_until(now)
        }
        return [*findings, *self._drift(step, review)]

    def explain(self, step: Step, explained: Explained) -> Explained:
        reference = step.span.reference
        if not (reference and (features := reference.features)):
            return explained
        lasting, rescaled = self.attribution.lasting_until(step.now), step.span.once(_rescaled)
        if not (lasting or rescaled):
            return explained
        moves = [
            (cause, until)
            for cause, until in lasting
            if self.of_scores.get(cause.key, 0) >= MOVES_SCORES
            or carried(features.score_link, features, cause.signal, cause.effect) >= MOVES_SCORES
        ]
        reshaped = [
            (cause.subject, until)
            for cause, until in lasting
            if abs(cause.effect) > 1 or features.signals.channels[cause.signal].aspect != "value"
        ]
        # Its link with the labels was learned on a scale that it has left.
        reshaped += [(one.name, step.now + 1) for one in rescaled if one.rescaled_at <= step.now]
        return replace(explained.with_moves(moves, self.attribution), reshaped=tuple(reshaped))

    def _loose(self) -> list[Cause]:
        """The causes that are in no incident."""
        grouped = {member for members in self.groups.values() for member in members}
        return [cause for cause in self.attribution.causes if cause.key not in grouped]

    def _group(self, cause: Cause, standing: dict[str, Cause], review: FeatureReview) -> None:
        for members in self.groups.values():
            if any(_began_together(cause, standing[member]) for member in members):
                members.append(cause.key)
                return
        alike = [other for other in self._loose() if _began_together(cause, other)]
        earlier = [*self.attribution.ended, *(one for one in self._loose() if one is not cause)]
        # A feature that has not kept still of late would come back in one segment after another.
        recurs = cause.segment != "all" and any(
            one.subject == cause.subject and one.opened < cause.opened - 24 for one in earlier
        )
        if review.is_news(cause, alike, recurs):
            self.groups[f"feature/{cause.key}"] = [other.key for other in alike]

    def _drift(self, step: Step, review: FeatureReview) -> list[Finding]:
        now, last = step.now, step.open.get(DRIFT)
        causes = [
            cause
            for cause in self._loose()
            if now - cause.opened >= DRIFT_HOURS
            and cause.alarm >= 1
            and not review.is_outage(cause)
        ]
        if not causes:
            return [Resolution(DRIFT)] if last and now - self.drifted_at >= _NOTICE_OUTLASTS else []
        self.drifted_at = now
        if last and (
            now - last.at.timestamp() / 3600 < _NOTICE_EVERY
            or set(last.features) == {cause.subject for cause in causes}
        ):
            return []
        return review.drift(causes)


def _rescaled(span: Span) -> list[Feature]:
    """Those whose scale is, or is about to be, another than the reference's."""
    assert span.reference
    middle = (span.reference.first + span.reference.end) // 2
    return [one for one in span.view.counts.timeline.features if one.rescaled_at > middle]


def _watched(span: Span) -> Mask:
    assert span.reference and span.reference.features
    model = span.view.model
    configured = [*model.features, *mixed_fields(span.view)]
    return np.isin(span.reference.features.signals.subjects, configured)


def _scanner(span: Span) -> WindowScanner:
    reference = span.reference
    assert reference and reference.features
    first, features = max(span.hours.start + 1 - LONGEST, reference.first), reference.features
    rate = reference.scores.positive_rate
    series = features.signals.series(span.view, reference.segments, range(first, span.hours.stop))
    hours, segments, _ = series.sums.shape
    most = np.where(np.abs(features.score_link) >= _SOLE_DRIVER, _PLAUSIBLE_PRIOR_CHANGE, np.inf)
    moved = np.minimum(span.prior_change[-hours:, :segments, None], most)
    moved *= (rate * (1 - rate))[:segments, None]
    by_prior = series.counts * moved * features.by_prior
    return WindowScanner(
        replace(series, by_prior=by_prior), features.baseline, span.monthly("features")
    )


def _resolution(key: str, step: Step) -> Resolution:
    said = step.open.get(key)
    if said and any(
        one.name in said.features and said.onset.timestamp() / 3600 < one.rescaled_at <= step.now
        for one in step.view.counts.timeline.features
    ):
        return Resolution(key, "It has come to life, and has a reference of its own now.")
    return Resolution(key)


def _began_together(cause: Cause, other: Cause) -> bool:
    """Features whose moves begin within a day, in one segment, have one cause."""
    close = (
        abs(other.onset - cause.onset) <= 24
        and abs(found_at(other) - found_at(cause)) < DRIFT_HOURS
    )
    return other.segment == cause.segment and close
