"""The incident of a label feed that has stalled, in whole or for one action."""

from dataclasses import dataclass, replace

import numpy as np

from baserate.arrays import Floats, ratio
from baserate.config import Model
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.counts import Counts
from baserate.counts.timeline import EXACT_AGE_HOURS, Timeline
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.shift.breaks import WITHDRAWN, Break
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.stats.deliveries import BREAK_FACTOR, DAY, PERIODS
from baserate.shift.stats.rhythm import LASTING_HOURS, LENGTHS, Rhythm, sums_between
from baserate.shift.traffic import EVERY_ACTION, LOOK_BACK, labels_by_hour, labels_due

_STALL = "stall"


@dataclass
class LabelFeedDetector(Detector):
    stall: Break | None = None
    ended: int = 0
    has_had_labels: bool = False
    # Labels that come in files under their own times look like a trickle when loaded as history.
    # Once a stall has turned out to be that, only the rhythm since then is gone by.
    rhythm_from: int = 0

    def stalled_since(self, timeline: Timeline, now: int) -> int | None:
        """The hour in which labels stalled, unless they have come after all."""
        stall = self.stall
        if stall is None or now < stall.start:
            return None
        came = labels_by_hour(timeline.arrivals, stall.start, stall.end)[:, stall.series].sum()
        return None if stall.is_disproved_by(came) else stall.start

    def recheck(self, counts: Counts, model: Model) -> list[Finding]:
        stall, timeline = self.stall, counts.timeline
        if stall is None or self.stalled_since(timeline, stall.end) is not None:
            return []
        self.stall = None
        self.ended = self.rhythm_from = timeline.judged_before
        return [Resolution(_STALL, WITHDRAWN)]

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        traffic, now = step.span.traffic, step.now
        if not self.has_had_labels:
            self.has_had_labels = bool(traffic.received(0, now + 1).any())
            return (
                [Resolution(_STALL, "Labels have begun to come.")]
                if self.has_had_labels
                else _no_labels(step)
            )
        if stall := self.stall:
            windows = traffic.of_labels(stall.series, now, self.rhythm_from).windows(now)
            if not stall.is_over(
                windows, traffic.received(stall.end, now + 1)[:, stall.series].sum()
            ):
                return []
            self.stall, self.ended = None, now
            return [Resolution(_STALL, "Labels are coming again.")]
        if step.view.counts.is_past_the_input(now):
            return []
        for series in traffic.labelled_actions:
            if stall := self._stall(step, series):
                self.stall = stall
                return [_verdict(stall, step.view.counts.vocabulary.actions.names)]
        return []

    def explain(self, step: Step, explained: Explained) -> Explained:
        if not (self.stall or self.ended):
            return explained
        return replace(explained, labels_stalled=self.stall is not None, stall_ended=self.ended)

    def _stall(self, step: Step, series: int) -> Break | None:
        traffic, now = step.span.traffic, step.now
        rhythm = traffic.of_labels(series, now, self.rhythm_from)
        if not rhythm.is_amiss(now):
            return None
        windows = rhythm.windows(now)
        # One action has stalled when it has none; their total, when it has thinned for hours.
        share = np.where(LENGTHS >= LASTING_HOURS, (series == EVERY_ACTION) / BREAK_FACTOR, 0.0)
        if not windows.fell_to(share).any():
            return None
        windows = replace(windows, low=windows.low * _share_decided(step, series, rhythm))
        return Break.shortest(windows.fell_to(share), windows, series, self.ended)


def _share_decided(step: Step, series: int, rhythm: Rhythm) -> Floats:
    """By window: the labels that earlier decisions should bring, against earlier periods'. Fewer
    decisions bring fewer labels, however much later, which is no fault of the label feed."""
    due, delay = labels_due(step.view.counts.timeline, series, step.now + 1)
    # Long delays are known only to the nearest day.
    reach = DAY // 2 if delay > EXACT_AGE_HOURS else 0
    lags = rhythm.period * np.arange(PERIODS + 1)
    ends = LOOK_BACK - lags[:, None, None] + np.arange(-reach, reach + 1)[:, None]
    now, *earlier = sums_between(due, ends - LENGTHS, ends)
    share = np.minimum(ratio(now, np.max(earlier, axis=0), 1).min(axis=0), 1)
    return np.where(BREAK_FACTOR * share < 1, 0, share)


def _verdict(stall: Break, actions: list[str]) -> Verdict:
    which = "" if stall.series == EVERY_ACTION else f" for the action {actions[stall.series]}"
    return Verdict(
        key=_STALL,
        kind=Kind.LABEL_FEED_STALLED,
        segment="all",
        severity="page",
        onset=stall.start * HOUR,
        summary=f"Labels{which} have stalled: {stall.comparison}.",
        impact="The model may be fine. Nothing matures into a negative until they are back.",
        advice="Check the job that sends labels.",
    )


def _no_labels(step: Step) -> list[Finding]:
    start = (step.view.counts.start or 0) // HOUR
    if step.now - start <= max(step.view.model.labels.horizon // HOUR, DAY):
        return []
    verdict = Verdict(
        key=_STALL,
        kind=Kind.LABEL_FEED_STALLED,
        segment="all",
        severity="notice",
        onset=start * HOUR,
        summary="No label has found its decision.",
        impact="Estimates rest on the scores alone, and nothing matures into a negative.",
        advice="If labels are being sent, run `baserate check` to see why they do not join.",
    )
    return [verdict]
