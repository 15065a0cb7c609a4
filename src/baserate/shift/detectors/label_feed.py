"""The incident of a label feed that has stalled, in whole or for one action."""

from dataclasses import dataclass, replace

import numpy as np

from baserate.arrays import Floats, Mask, ratio
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.timeline import Timeline
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.stats.rhythm import BACK_SHARE, LENGTHS, TELLING_RECORDS, Beat
from baserate.shift.traffic import EVERY_ACTION, Traffic, labels_by_hour

# By window and series: labels have stalled at none, or at a fifth of their total over three hours.
_STALLED_SHARES = np.outer(LENGTHS >= 3, np.append(np.zeros(EVERY_ACTION), 0.2))
# Labels that come in fewer than this share of hours come in files, which may run this late.
_FILE_FEED_SHARE, _FILE_GRACE_HOURS = 0.25, 4
_DAY = int(np.searchsorted(LENGTHS, 24))


@dataclass
class Stall:
    series: int
    onset: int
    missed: float


@dataclass
class LabelFeedDetector(Detector):
    stall: Stall | None = None
    ended: int = 0
    has_had_labels: bool = False
    # Labels that come in files under their own times look like a trickle when loaded as history.
    # Once a stall has turned out to be that, only the rhythm since then is gone by.
    rhythm_from: int = 0

    def stalled_since(self, timeline: Timeline, now: int) -> int | None:
        """The hour in which labels stalled, unless they have come after all."""
        stall = self.stall
        if stall is None or now < stall.onset:
            return None
        came = labels_by_hour(timeline.arrivals, stall.onset, now + 1)[:, stall.series].sum()
        return stall.onset if came < BACK_SHARE * stall.missed else None

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        traffic, now = step.span.traffic, step.now
        watched = min(now + 1 - traffic.start, int(LENGTHS[-1]))
        busy_share = traffic.deliveries.total(now + 1 - watched, now + 1) / watched
        if not self.has_had_labels:
            self.has_had_labels = bool(busy_share.any())
            if self.has_had_labels:
                return [Resolution("stall", "Labels have begun to come.")]
            overdue = now - traffic.start > max(traffic.view.model.labels.horizon // HOUR, 24)
            return [_no_labels_verdict(traffic.start)] if overdue else []
        beat = _expected(traffic, now, self.rhythm_from, busy_share < _FILE_FEED_SHARE)
        if stall := self.stall:
            lasted = now + 1 - stall.onset >= LENGTHS
            stall.missed = float(beat.low[lasted, stall.series].max(initial=stall.missed))
            if beat.observed[0, stall.series] > 0 and beat.is_back(stall.series):
                if self.stalled_since(traffic.view.counts.timeline, now - 1) is None:
                    self.rhythm_from = stall.onset
                self.stall, self.ended = None, now
                return [Resolution("stall", "Labels are coming again.")]
        elif beat.fell_below(_STALLED_SHARES).any():
            return self._open(traffic, beat, now)
        return []

    def explain(self, step: Step, explained: Explained) -> Explained:
        return replace(explained, labels_stalled=self.stall is not None, stall_ended=self.ended)

    def _open(self, traffic: Traffic, beat: Beat, now: int) -> list[Finding]:
        beat = replace(beat, low=beat.low * _share_decided(traffic.actions.beat(now)))
        stalled = beat.fell_below(_STALLED_SHARES)
        down = [
            one for one in np.flatnonzero(stalled.any(axis=0)).tolist() if not beat.is_back(one)
        ]
        if not down:
            return []
        series, window = down[-1], int(stalled[:, down[-1]].argmax())
        self.stall = Stall(series, now + 1 - int(LENGTHS[window]), float(beat.low[window, series]))
        actions = traffic.view.counts.vocabulary.actions.names
        which = "" if series == EVERY_ACTION else f" for the action {actions[series]}"
        verdict = Verdict(
            key="stall",
            kind=Kind.LABEL_FEED_STALLED,
            segment="all",
            severity="page",
            onset=self.stall.onset * HOUR,
            summary=f"Labels{which} have stalled: {beat.observed[window, series]:,.0f} came where "
            f"at least {self.stall.missed:,.0f} are usual.",
            impact="The model may be fine. Nothing matures into a negative until they are back.",
            advice="Check the job that sends labels.",
        )
        return [verdict]


def _expected(traffic: Traffic, now: int, since: int, in_files: Mask) -> Beat:
    """A file may run late, and is not expected at all until a week has shown its schedule."""
    beat = traffic.labels.beat(now, since=since)
    if not beat.low[:, in_files].any():
        return beat
    late = traffic.labels.beat(now, _FILE_GRACE_HOURS, since)
    return replace(beat, low=np.where(in_files, late.low * beat.weekly, beat.low))


def _share_decided(decided: Beat) -> Floats:
    """Fewer decisions bring fewer labels, which is no fault of the label feed.

    An action's labels may all be for a few recent hours, so it goes by the quietest of them.
    """

    def share(observed: Floats, usual: Floats) -> Floats:
        return np.where(usual >= TELLING_RECORDS, ratio(observed, usual, 1), 1)

    windows = share(decided.observed, decided.middle)
    between = share(
        *(np.diff(part, axis=0, prepend=0) for part in (decided.observed, decided.middle))
    )
    twice_as_long = np.clip(np.arange(len(LENGTHS)) + 1, _DAY, len(LENGTHS) - 1)
    quietest = np.minimum.accumulate(np.minimum(windows, between))[twice_as_long]
    quietest[:, EVERY_ACTION] = windows[twice_as_long, EVERY_ACTION]
    return np.minimum(quietest, 1)


def _no_labels_verdict(start: int) -> Verdict:
    return Verdict(
        key="stall",
        kind=Kind.LABEL_FEED_STALLED,
        segment="all",
        severity="notice",
        onset=start * HOUR,
        summary="No label has found its decision.",
        impact="Estimates rest on the scores alone, and nothing matures into a negative.",
        advice="If labels are being sent, run `baserate check` to see why they do not join.",
    )
