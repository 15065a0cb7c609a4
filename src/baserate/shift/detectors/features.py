"""Features that moved, went missing or gained a category."""

from dataclasses import dataclass, field, replace

import numpy as np

from baserate.arrays import Ints
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.features import Channel
from baserate.counts.views import View
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.incidents.wording import change, percent, where
from baserate.shift.detectors.scores import alerts_changed
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.reference import Reference
from baserate.shift.signals.feature_reference import FeatureReference
from baserate.shift.signals.scores import ScoreSignal
from baserate.shift.span import Span
from baserate.shift.stats.attribution import Attribution, Cause, Scan
from baserate.shift.stats.estimate import Estimate
from baserate.shift.stats.null import Limits
from baserate.shift.stats.scanner import WindowScanner
from baserate.shift.stats.windows import DAY_WINDOW, LONGEST, WindowTest

# A small segment must move further to matter, up to this many times; so must any, until a whole
# week has been seen, or a weekend would pass for a shift.
_MOST_LENIENT = 3
# No lenience may hide a share that has moved this far.
_GLARING_SHARE = 0.3
# A feature's move matters to the scores from this many of their standard deviations; and pages
# from the second, if alert volume has also changed.
_MOVES_SCORES, _MOVES_SCORES_MUCH = 0.03, 0.08
# A feature's nulls page from this rise in their share.
_PAGE_MISSING = 0.2


@dataclass(eq=False)
class FeatureDetector(Detector):
    budget_weight = 3

    limits: Limits | None = None
    attribution: Attribution = field(default_factory=Attribution)
    # Each incident's key, with the keys of its causes.
    groups: dict[str, list[str]] = field(default_factory=dict)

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

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        reference, now = step.span.reference, step.now
        if reference and reference.features and now % 24 == 23:
            step.span.once(_scanner).learn_day(now, reference.features.signals.min_effect)
        if not (reference and reference.features and step.span.brings_decisions(now)):
            return []
        scanner, channels = step.span.once(_scanner), reference.features.signals.channels

        def read(starts: Ints) -> WindowTest:
            return scanner.test(now, starts, self.limits)

        configured = step.view.model.features
        subjects = np.array([one.feature * (one.feature in configured) for one in channels])
        scan = Scan.by_the_hour(now, read, subjects, reference.segments, reference.volatility)
        self.attribution.update(scan)
        standing = {cause.key: cause for cause in self.attribution.causes}
        for cause in standing.values():
            if cause.opened == now:
                self.groups.setdefault(self._group_of(cause, standing), []).append(cause.key)
        findings: list[Finding] = []
        for key, members in list(self.groups.items()):
            causes = [standing[member] for member in members if member in standing]
            if not causes:
                del self.groups[key]
                findings.append(Resolution(key))
            elif any(cause.examined_at == now for cause in causes):
                findings.append(_verdict(key, causes, scan, step.span))
        return findings

    def explain(self, step: Step, explained: Explained) -> Explained:
        reference, lasting = step.span.reference, self.attribution.lasting_until(step.now)
        if not (lasting and reference and (features := reference.features)):
            return explained
        moves = [
            (cause.segment, until)
            for cause, until in lasting
            if _score_move(cause, features) >= _MOVES_SCORES
        ]
        reshaped = [
            (cause.subject, until)
            for cause, until in lasting
            if abs(cause.effect) > 1 or features.signals.channels[cause.signal].aspect != "value"
        ]
        return replace(
            explained, score_moves=(*explained.score_moves, *moves), reshaped=tuple(reshaped)
        )

    def _group_of(self, cause: Cause, standing: dict[str, Cause]) -> str:
        """Features whose moves begin within a day, in one segment, have one cause."""
        for key, members in self.groups.items():
            for other in (standing[member] for member in members if member in standing):
                if other.segment == cause.segment and abs(other.onset - cause.onset) <= 24:
                    return key
        return f"feature/{cause.key}"


def _scanner(span: Span) -> WindowScanner:
    reference = span.reference
    assert reference and reference.features
    first, features = max(span.hours.start + 1 - LONGEST, reference.first), reference.features
    timeline, rate = span.view.counts.timeline, reference.scores.positive_rate
    series = features.signals.series(timeline, reference.segments, first, span.hours.stop)
    hours, segments, _ = series.sums.shape
    moved = (span.prior_change * rate * (1 - rate))[-hours:, :segments, None]
    by_prior = series.counts * moved * features.by_prior
    return WindowScanner(
        replace(series, by_prior=by_prior), features.baseline, span.monthly("features")
    )


def _score_move(cause: Cause, features: FeatureReference) -> float:
    """How far the move is expected to carry the scores, in their standard deviations."""
    channels = features.signals.channels
    own = [index for index, one in enumerate(channels) if one.feature == cause.subject]
    link = features.score_link[cause.signal if channels[cause.signal].aspect == "value" else own]
    return float(np.abs(link).max() * abs(cause.effect))


def _verdict(key: str, causes: list[Cause], scan: Scan, span: Span) -> Verdict:
    assert span.reference and span.reference.features
    features, now = span.reference.features, scan.now
    channels, least = features.signals.channels, features.signals.min_effect
    causes.sort(key=lambda one: (one.worsened_at != now, -abs(one.effect) / least[one.signal]))
    lead = causes[0]
    segment, since = scan.segments.indexes[lead.segment], scan.since(lead)
    own = scan.read(since)[0, segment]
    # Nulls or a new category are the more specific finding, whatever else they drag along.
    specific = [
        index
        for index, one in enumerate(channels)
        if one.feature == lead.subject
        and one.aspect in _KINDS
        and own.alarm[index] >= 1
        and own.effect[index] > 0
    ]
    signal = specific[0] if specific else lead.signal
    if channels[signal].aspect == "square" and own.alarm[signal - 1] >= 1:
        signal -= 1  # A move of the level shows in the squares too.
    channel, effect = channels[signal], own[signal].estimate
    alerts = span.scores.test(now, since)[0, segment, ScoreSignal.ALERTS].estimate
    score_move = sum(_score_move(cause, features) for cause in causes)
    harmful = alerts_changed(alerts) and score_move >= _MOVES_SCORES_MUCH
    kind, advice = _KINDS.get(channel.aspect if effect.value > 0 else "", _COVARIATE)
    gone = kind == Kind.FEATURE_MISSING and effect.value >= _PAGE_MISSING
    others = [cause.subject for cause in causes[1:]]
    also = f"; {', '.join(others)} moved too" if others else ""
    return Verdict(
        key=key,
        kind=kind,
        segment=lead.segment,
        severity="page" if harmful or gone else "notice",
        onset=(lead.onset if lead.worsened_at else min(cause.onset for cause in causes)) * HOUR,
        summary=f"{_describe(channel, effect)}{where(lead.segment)}{also}.",
        impact=f"Alert volume has changed by {alerts.words(change)}."
        if harmful
        else "No material effect on alerts so far; labels will show any on accuracy.",
        advice=advice,
        features=list(dict.fromkeys(cause.subject for cause in causes)),
        evidence=effect.evidence("effect") | alerts.evidence("alert_rate_change"),
        worse=lead.worsened_at == now,
    )


_COVARIATE = (
    Kind.COVARIATE_SHIFT,
    "Check the feature's source for a change of unit or meaning. If the change is real and "
    "lasting, accept it with `baserate reference reset`.",
)
_KINDS = {
    "missing": (Kind.FEATURE_MISSING, "Check the service that supplies the feature."),
    "unseen": (Kind.NEW_CATEGORY, "Check how the model treats a category that it has never seen."),
}


def _describe(channel: Channel, effect: Estimate) -> str:
    name, way, size = channel.feature, "up" if effect.value > 0 else "down", abs(effect)
    if channel.aspect == "value":
        return (
            f"The feature {name} is {way} by {size.words('{:.2f}'.format, ' standard deviations')}"
        )
    if channel.aspect == "square":
        return f"The variance of the feature {name} has changed by {effect.words(change)}"
    if channel.aspect == "unseen":
        return f"{size.words(percent)} of decisions have a {name} that the reference never had"
    what = "missing" if channel.aspect == "missing" else channel.category or "a rare value"
    points = size.words(lambda share: f"{100 * min(share, 1):.0f}", " points")
    return f"The share of decisions whose {name} is {what} is {way} by {points}"
