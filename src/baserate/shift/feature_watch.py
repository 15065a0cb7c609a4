"""Incidents about features that moved, went missing or gained a category."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from baserate.arrays import Ints, Mask
from baserate.config.time import HOUR
from baserate.counts.features import Channel
from baserate.incidents.registry import Incidents, Verdict, where
from baserate.shift.score_signals import ScoreSignal
from baserate.shift.score_watch import alerts_changed
from baserate.shift.stretch import Stretch
from baserate.shift.tracker import REWORD_HOURS, Cause, Signals, Tracker

# Features whose moves begin this close together, in one segment, have one cause.
_TOGETHER_HOURS = 24
# A feature's move matters to the scores from this many of their standard deviations; and pages
# from the second, if alert volume has also changed.
_MOVES_SCORES, _MOVES_SCORES_MUCH = 0.03, 0.08

# A feature's nulls page from this rise in their share.
_PAGE_MISSING = 0.2


@dataclass
class FeatureWatch:
    tracker: Tracker = field(default_factory=Tracker)
    # Each incident's key, with the keys of its causes.
    groups: dict[str, list[str]] = field(default_factory=dict)

    def step(self, stretch: Stretch, now: int, incidents: Incidents) -> None:
        features = stretch.reference.features
        if features is None:
            return
        channels = features.signals.channels
        subjects = np.array([channel.feature for channel in channels])
        self.tracker.step(
            Signals(
                partial(stretch.features, now),
                subjects,
                stretch.reference.scope,
                stretch.reference.restless,
                now,
            )
        )
        standing = {cause.key: cause for cause in self.tracker.causes}
        for cause in standing.values():
            if cause.opened == now:
                self.groups.setdefault(self._group_of(cause, standing), []).append(cause.key)
        for key, members in list(self.groups.items()):
            causes = [standing[member] for member in members if member in standing]
            if not causes:
                del self.groups[key]
                incidents.resolve(key, (now + 1) * HOUR)
            elif any(cause.grew_at == now or now - cause.opened < REWORD_HOURS for cause in causes):
                causes.sort(
                    key=lambda cause: (
                        cause.grew_at != now,
                        -abs(cause.effect) / features.norm.null.least[0, 0, cause.signal],
                    )
                )
                verdict = _feature_verdict(causes, stretch, now)
                incidents.report(key, verdict, (now + 1) * HOUR, news=causes[0].grew_at == now)

    def disturbs_scores(self, stretch: Stretch, now: int, lengths: Ints) -> Mask:
        """By window and segment: where a feature's move accounts for a move of the scores."""
        scope = stretch.reference.scope
        disturbed = np.zeros((len(lengths), len(scope)), bool)
        for cause, hours_since in self.tracker.lingering(now):
            reaches = lengths > hours_since
            if (
                reaches.any()
                and cause.segment in scope.places
                and _score_move(cause, stretch) >= _MOVES_SCORES
            ):
                disturbed |= reaches[:, None] & (scope.overlap(scope.places[cause.segment]) > 0)
        return disturbed

    def reshaped(self, stretch: Stretch, now: int) -> set[str]:
        """The features that have changed too much for their link with labels to be compared."""
        features = stretch.reference.features
        return {
            cause.subject
            for cause, _ in self.tracker.lingering(now)
            if abs(cause.effect) > 1
            or (features and features.signals.channels[cause.signal].aspect != "value")
        }

    def _group_of(self, cause: Cause, standing: dict[str, Cause]) -> str:
        for key, members in self.groups.items():
            for other in (standing[member] for member in members if member in standing):
                if (
                    other.segment == cause.segment
                    and abs(other.onset - cause.onset) <= _TOGETHER_HOURS
                ):
                    return key
        return f"feature/{cause.key}"


def _score_move(cause: Cause, stretch: Stretch) -> float:
    """How far the move is expected to carry the scores, in their standard deviations."""
    features = stretch.reference.features
    assert features
    channels = features.signals.channels
    own = [index for index, one in enumerate(channels) if one.feature == cause.subject]
    link = features.score_link[cause.signal if channels[cause.signal].aspect == "value" else own]
    return float(np.abs(link).max() * abs(cause.effect))


def _feature_verdict(causes: list[Cause], stretch: Stretch, now: int) -> Verdict:
    lead, reference = causes[0], stretch.reference
    assert reference.features
    channels = reference.features.signals.channels
    place = reference.scope.places[lead.segment]
    own = stretch.features(now, lead.hours(now))[0, place]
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
    channel = channels[signal]
    effect = lead.effect if signal == lead.signal else float(own.effect[signal])
    alerts = stretch.scores(now, lead.hours(now))[0, place, ScoreSignal.ALERTS]
    score_move = sum(_score_move(cause, stretch) for cause in causes)
    harmful = alerts_changed(alerts) and score_move >= _MOVES_SCORES_MUCH
    kind, advice = _KINDS.get(channel.aspect if effect > 0 else "", _COVARIATE)
    others = [cause.subject for cause in causes[1:]]
    also = f"; {', '.join(others)} moved too" if others else ""
    return Verdict(
        kind=kind,
        segment=lead.segment,
        severity="page"
        if harmful or (kind == "feature_missing" and effect >= _PAGE_MISSING)
        else "notice",
        onset=min(cause.onset for cause in causes) * HOUR,
        summary=f"{_describe(channel, effect)}{where(lead.segment)}{also}.",
        impact=f"Alert volume has changed by {float(alerts.effect):+.0%}."
        if harmful
        else "No material effect on alerts so far; labels will show any on accuracy.",
        advice=advice,
        features=list(dict.fromkeys(cause.subject for cause in causes)),
        evidence={"effect": effect, "alert_rate_change": float(alerts.effect)},
    )


_COVARIATE = (
    "covariate_shift",
    "Check the feature's source for a change of unit or meaning. If the change is real and "
    "lasting, accept it with `baserate reference reset`.",
)
_KINDS = {
    "missing": ("feature_missing", "Check the service that supplies the feature."),
    "unseen": ("new_category", "Check how the model treats a category that it has never seen."),
}


def _describe(channel: Channel, effect: float) -> str:
    name, direction = channel.feature, "up" if effect > 0 else "down"
    if channel.aspect == "value":
        return f"The feature {name} is {direction} by {abs(effect):.2f} standard deviations"
    if channel.aspect == "square":
        return (
            f"The spread of the feature {name} is {direction} by {abs(effect):.0%} of its variance"
        )
    if channel.aspect == "unseen":
        return f"{effect:.0%} of decisions have a {name} that the reference never had"
    what = "missing" if channel.aspect == "missing" else channel.category or "a rare value"
    points = 100 * abs(effect)
    return f"The share of decisions whose {name} is {what} is {direction} by {points:.0f} points"
