"""Operational incidents: decisions or labels that stop, volume that breaks, reviews that pile up."""

from dataclasses import dataclass, replace

import numpy as np

from baserate.arrays import Floats, Mask, grid_total, ratio
from baserate.config.time import HOUR
from baserate.counts.rows import MAX_ACTIONS
from baserate.counts.timeline import ARRIVAL, HOURLY, VOLUME_SEGMENTS, Timeline
from baserate.counts.views import View
from baserate.shift.incidents import Incidents, Verdict, where
from baserate.shift.rhythm import LENGTHS, LOOK_BACK, Beat, Rhythm

# Labels have stalled below a fifth of the usual. One action's, or a segment's decisions, must stop.
_STALLED_SHARE, _STOPPED_SHARE = 0.2, 0.01
# Volume has broken at a quarter or four times the usual, over at least this many hours.
_VOLUME_FACTOR, _VOLUME_HOURS = 4, 3
# Only a segment with this share of the traffic, and this many decisions due, is missed.
_LARGE_SEGMENT, _MISSED_DECISIONS = 0.05, 100
# A feed is back at half the usual, over a window in which this many records are due.
_BACK_SHARE, _BACK_RECORDS = 0.5, 10
# Labels that come in fewer than this share of hours come in files, which may run this late.
_FILE_FEED_SHARE, _FILE_GRACE_HOURS = 0.25, 4
# Alerts exceed the review capacity from this factor, and are within it again below the second.
_OVER_CAPACITY, _WITHIN_CAPACITY = 1.1, 0.95
_HALF_DAY = int(np.searchsorted(LENGTHS, 12))
_EVERY_ACTION = MAX_ACTIONS


class Traffic:
    """The rhythms of a run of hours. Series are segments for `decisions`, and otherwise actions
    followed by their total."""

    def __init__(self, view: View, hours: range) -> None:
        timeline, first = view.counts.timeline, hours.start - LOOK_BACK
        self.view, self.start = view, (view.counts.start or 0) // HOUR
        volumes = timeline.volumes.between(HOURLY, max(first, 1), hours.stop)
        hour, segment, action = (
            HOURLY.unpack(volumes.keys, name) for name in ("hour", "segment", "action")
        )
        counts, length = volumes.sums[:, 0], hours.stop - first
        segments = min(len(view.counts.vocabulary.segments), VOLUME_SEGMENTS)
        by_action = grid_total(
            (hour - first, action), counts * (segment == 0), (length, MAX_ACTIONS)
        )
        arrivals = label_arrivals(timeline, first, hours.stop)
        self.decisions, self.actions, self.labels, self.deliveries = (
            Rhythm(hourly, first, self.start)
            for hourly in (
                grid_total((hour - first, segment), counts, (length, segments)),
                _with_total(by_action),
                arrivals,
                (arrivals > 0) * 1.0,
            )
        )


def label_arrivals(timeline: Timeline, first: int, end: int) -> Floats:
    """Labels by hour, for each action and then in total."""
    arrivals = timeline.arrivals.between(ARRIVAL, max(first, 1), end)
    place = ARRIVAL.unpack(arrivals.keys, "known") - first, ARRIVAL.unpack(arrivals.keys, "action")
    return _with_total(grid_total(place, arrivals.sums[:, 0], (end - first, MAX_ACTIONS)))


def _with_total(by_action: Floats) -> Floats:
    return np.column_stack([by_action, by_action.sum(axis=1)])


@dataclass
class Outage:
    series: int
    onset: int
    missed: float


@dataclass
class FeedWatch:
    stall: Outage | None = None
    volume: Outage | None = None
    has_had_labels: bool = False
    stall_ended: int = 0

    def stalled_since(self, timeline: Timeline, now: int) -> int | None:
        """The hour in which labels stalled, unless they have come after all."""
        if self.stall is None or now < self.stall.onset:
            return None
        came = label_arrivals(timeline, self.stall.onset, now + 1)[:, self.stall.series].sum()
        return self.stall.onset if came < _BACK_SHARE * self.stall.missed else None

    def step(self, traffic: Traffic, now: int, incidents: Incidents) -> None:
        self._watch_decisions(traffic, now, incidents)
        self._watch_labels(traffic, now, incidents)
        if capacity := traffic.view.model.review_capacity:
            _watch_capacity(traffic, capacity, now, incidents)

    def _watch_decisions(self, traffic: Traffic, now: int, incidents: Incidents) -> None:
        beat, at = traffic.decisions.beat(now), (now + 1) * HOUR
        large = beat.low >= np.maximum(_LARGE_SEGMENT * beat.low[:, :1], _MISSED_DECISIONS)
        large[:, 0] = True
        stopped = beat.fell_below(_STOPPED_SHARE) & large
        broke = np.zeros_like(stopped)
        if beat.weekly:
            broke = beat.fell_below(1 / _VOLUME_FACTOR) | beat.rose_above(_VOLUME_FACTOR)
            broke[:, 1:] = broke[LENGTHS < _VOLUME_HOURS] = broke[_HALF_DAY:] = False
        if self.volume and _is_back(beat, self.volume.series):
            if not broke[:, self.volume.series].any():
                self.volume = None
                incidents.resolve("volume", at)
        elif stopped.any() or (broke.any() and not self.volume):
            window, series = _first(stopped if stopped.any() else broke, beat)
            if window is not None and not (self.volume and self.volume.series == 0 and series):
                onset = self.volume.onset if self.volume else now + 1 - int(LENGTHS[window])
                self.volume = Outage(series, onset, float(beat.low[window, series]))
                segment = traffic.view.counts.vocabulary.segments.names[series]
                verdict = _volume_verdict(beat, window, self.volume, segment, bool(stopped.any()))
                incidents.report("volume", verdict, at)

    def _watch_labels(self, traffic: Traffic, now: int, incidents: Incidents) -> None:
        at, horizon = (now + 1) * HOUR, traffic.view.model.labels.horizon // HOUR
        watched = min(now + 1 - traffic.start, LENGTHS[-1])
        busy_share = traffic.deliveries.total(now + 1 - watched, now + 1) / watched
        if not self.has_had_labels:
            self.has_had_labels = bool(busy_share.any())
            if self.has_had_labels:
                incidents.resolve("stall", at, "Labels have begun to come.")
            elif now - traffic.start > max(horizon, 24):
                incidents.report("stall", _no_labels_verdict(traffic.start), at)
            return
        beat = traffic.labels.beat(now)
        in_files = (busy_share < _FILE_FEED_SHARE) & (beat.low[-1] > 0)
        if in_files.any() or not beat.weekly:
            late = traffic.labels.beat(now, _FILE_GRACE_HOURS)
            beat = replace(
                beat, low=np.where(busy_share < _FILE_FEED_SHARE, late.low * beat.weekly, beat.low)
            )
        if self.stall:
            lasted = now + 1 - self.stall.onset >= LENGTHS
            self.stall.missed = float(
                beat.low[lasted, self.stall.series].max(initial=self.stall.missed)
            )
            if beat.observed[0, self.stall.series] > 0 and _is_back(beat, self.stall.series):
                self.stall, self.stall_ended = None, now
                incidents.resolve("stall", at, "Labels are coming again.")
            return
        shares = np.outer(
            LENGTHS >= _VOLUME_HOURS, np.append(np.zeros(MAX_ACTIONS), _STALLED_SHARE)
        )
        if not beat.fell_below(shares).any():
            return
        beat = replace(beat, low=beat.low * _share_decided(traffic.actions.beat(now)))
        stalled = beat.fell_below(shares)
        window, series = _first(stalled[:, ::-1], beat, reverse=True)
        if window is not None:
            self.stall = Outage(
                series, now + 1 - int(LENGTHS[window]), float(beat.low[window, series])
            )
            actions = traffic.view.counts.vocabulary.actions.names
            which = "" if series == _EVERY_ACTION else f" for the action {actions[series]}"
            verdict = Verdict(
                "label_feed_stalled",
                "all",
                "page",
                self.stall.onset * HOUR,
                f"Labels{which} have stalled: {beat.observed[window, series]:,.0f} came where at least {self.stall.missed:,.0f} are usual.",
                "The model may be fine. Nothing matures into a negative until they are back.",
                "Check the job that sends labels.",
            )
            incidents.report("stall", verdict, at)


def _share_decided(decided: Beat) -> Floats:
    """Fewer decisions bring fewer labels, which is no fault of the label feed.

    An action's labels may all be for a few recent hours, so it goes by the quietest of them.
    """
    shares = [
        np.where(usual >= _BACK_RECORDS, ratio(observed, usual, 1), 1)
        for observed, usual in (
            (decided.observed, decided.middle),
            (
                np.diff(decided.observed, axis=0, prepend=0),
                np.diff(decided.middle, axis=0, prepend=0),
            ),
        )
    ]
    twice = np.clip(np.arange(len(LENGTHS)) + 1, _HALF_DAY + 1, len(LENGTHS) - 1)
    quietest = np.minimum.accumulate(np.minimum(*shares))[twice]
    quietest[:, _EVERY_ACTION] = shares[0][twice, _EVERY_ACTION]
    return np.minimum(quietest, 1)


def _first(flagged: Mask, beat: Beat, reverse: bool = False) -> tuple[int | None, int]:
    """The first flagged series that is not already back, and its shortest flagged window."""
    for column in np.flatnonzero(flagged.any(axis=0)).tolist():
        series, window = (
            flagged.shape[1] - 1 - column if reverse else column,
            int(flagged[:, column].argmax()),
        )
        if not _is_back(beat, series) or beat.observed[window, series] > beat.high[window, series]:
            return window, series
    return None, 0


def _is_back(beat: Beat, series: int) -> bool:
    telling = np.flatnonzero(beat.low[:, series] >= _BACK_RECORDS)
    window = telling[0] if len(telling) else 0
    return bool(beat.observed[window, series] > _BACK_SHARE * beat.low[window, series])


def _volume_verdict(
    beat: Beat, window: int, outage: Outage, segment: str, stopped: bool
) -> Verdict:
    observed, low, high = (
        part[window, outage.series] for part in (beat.observed, beat.low, beat.high)
    )
    return Verdict(
        "decisions_stopped" if stopped else "volume_changed",
        segment,
        "page" if stopped else "notice",
        outage.onset * HOUR,
        f"Decisions{where(segment)} have {'stopped' if stopped else 'changed in volume'}: {observed:,.0f} came where {low:,.0f} to {high:,.0f} are usual.",
        "What is not logged is not monitored."
        if observed < low
        else "Alerts and reviews grow with it.",
        "Check the service that makes the decisions, and the path by which they are logged.",
        evidence={"decisions": float(observed), "usual_low": float(low), "usual_high": float(high)},
    )


def _no_labels_verdict(start: int) -> Verdict:
    return Verdict(
        "label_feed_stalled",
        "all",
        "notice",
        start * HOUR,
        "No label has found its decision.",
        "Estimates rest on the scores alone, and nothing matures into a negative.",
        "If labels are being sent, run `baserate check` to see why they do not join.",
    )


def _watch_capacity(traffic: Traffic, capacity: int, now: int, incidents: Incidents) -> None:
    alerts = float(traffic.actions.total(now - 23, now + 1)[:-1] @ traffic.view.alerting)
    week = float(traffic.actions.total(now - 167, now + 1)[:-1] @ traffic.view.alerting)
    if alerts > _OVER_CAPACITY * capacity:
        verdict = Verdict(
            "review_capacity_exceeded",
            "all",
            "page",
            (now - 23) * HOUR,
            f"There were {alerts:,.0f} alerts in a day, against a review capacity of {capacity:,}.",
            f"The backlog grows by about {alerts - capacity:,.0f} a day.",
            "Add reviewers, or raise the threshold: `baserate threshold` shows what that costs.",
            evidence={"alerts_per_day": alerts, "capacity": capacity},
        )
        incidents.report("capacity", verdict, (now + 1) * HOUR)
    elif max(alerts, week / 7) < _WITHIN_CAPACITY * capacity:
        incidents.resolve("capacity", (now + 1) * HOUR)
