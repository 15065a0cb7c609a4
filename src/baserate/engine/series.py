"""Users' rules and river detectors, fed with each judged hour's figures."""

from dataclasses import replace

from baserate.config.rules import (
    COUNTED,
    FEATURE_SERIES,
    MATURED,
    OF_QUEUE,
    OF_TAGS,
    Window,
)
from baserate.config.time import DAY, HOUR
from baserate.counts.features import Channel
from baserate.counts.timeline import HOURLY, Timeline
from baserate.counts.views import matured_week
from baserate.engine.state import Columns, State
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.quality.delay import last_deliveries
from baserate.quality.measure import AMONG_SEGMENTS, Measurement, Periods, is_estimated
from baserate.quality.nowcast import Nowcast, unfitted_nowcast
from baserate.quality.review_queue import review_queue
from baserate.shift.interface import Step

# Labels count as they come; the curve that fills in the rest is refitted this often.
_REFIT_HOURS = 6
_PREFIX = "watch/"


def check_rules(state: State, step: Step) -> None:
    rules, at, model = state.rules, (step.now + 1) * HOUR, step.view.model
    if not (model.rules or model.detectors or rules.rules or rules.detectors):
        return
    figures = _HourFigures(state, step)
    matured_until = matured_week(step.view.mature_before)[1]
    checks = rules.check(model, at, figures.value, figures.segments, matured_until)
    holding = {_PREFIX + one.key: one for one in checks if one.holding}
    findings: list[Finding] = [
        Resolution(key) for key in step.open if key.startswith(_PREFIX) and key not in holding
    ]
    findings += [
        Verdict(
            key=key,
            kind=check.kind,
            segment=check.segment,
            severity=check.severity,
            onset=check.since or at,
            summary=check.summary,
            impact=f"It is a {check.kind} from the configuration.",
            advice=f"Follow your own procedure for this {check.kind}.",
            features=check.features,
            evidence=check.evidence,
        )
        for key, check in holding.items()
    ]
    state.judge.incidents.apply(findings, at)


class _HourFigures:
    """What was known in one hour, worked out only as far as it is asked for."""

    def __init__(self, state: State, step: Step) -> None:
        self._state, self._step, self._view = state, step, step.view
        self._names = step.view.counts.vocabulary.segments
        self._nowcast: Nowcast | None = None
        # The last part of each key is a segment's code, or None for all of them.
        self._queues: dict[int | None, Columns] = {}
        self._measured: dict[
            tuple[int, int, bool, int | None], tuple[Measurement, dict[int, int]]
        ] = {}

    def value(self, series: str, segment: str, window: Window) -> float | None:
        view, (start, end) = self._view, self._period(series, window)
        if end <= (view.counts.start or 0):
            return None
        # A segment may have its code from decisions of later hours, so having none must not show.
        absent = 0.0 if series in COUNTED else None
        if (code := self._names.codes.get(segment)) is None:
            return absent
        if series.startswith(FEATURE_SERIES):
            name = series.removeprefix(FEATURE_SERIES)
            return _feature_mean(view.counts.timeline, name, code, start, end)
        if series in OF_QUEUE:
            return float(self._queue(None if None in self._queues else code)[series][code])
        together = (start, end, is_estimated(series), None) in self._measured
        alone = not (together or any(part in series for part in AMONG_SEGMENTS))
        measured, rows = self._measure(start, end, is_estimated(series), code if alone else None)
        return float(measured.column(series)[rows[code]]) if code in rows else absent

    def segments(self, series: str, window: Window) -> list[str]:
        """Those with decisions in the window, measured in one pass for the `value`s that follow."""
        if series in OF_QUEUE:
            waiting = self._queue(None)["review_queue"]
            return [self._names.names[code] for code in waiting.nonzero()[0]]
        _, rows = self._measure(*self._period(series, window), is_estimated(series), None)
        return [self._names.names[code] for code in rows]

    def _queue(self, segment: int | None) -> Columns:
        if segment not in self._queues:
            self._queues[segment] = review_queue(self._view, self._fitted(), segment)
        return self._queues[segment]

    def _period(self, series: str, window: Window) -> tuple[int, int]:
        if window == MATURED:
            return matured_week(self._view.mature_before)
        end = (self._step.now + 1) * HOUR
        start = end - max(window, HOUR)
        # Past the model's longest window, tags may be kept by day.
        by_day = series in OF_TAGS and window > max(self._view.model.windows, default=0)
        return start // DAY * DAY if by_day else start, end

    def _measure(
        self, start: int, end: int, estimated: bool, segment: int | None
    ) -> tuple[Measurement, dict[int, int]]:
        key = start, end, estimated, segment
        if key not in self._measured:
            nowcast = self._fitted() if estimated else unfitted_nowcast()
            measured = Measurement(self._view, nowcast, Periods(start, end, end - start), segment)
            rows = {code: row for row, code in enumerate(measured.segment.tolist())}
            self._measured[key] = measured, rows
        return self._measured[key]

    def _fitted(self) -> Nowcast:
        state, view, now = self._state, self._view, self._step.now
        if self._nowcast is None:
            if state.rules_nowcast is None or now - state.rules_nowcast[0] >= _REFIT_HOURS:
                state.rules_nowcast = now, state.nowcast(view)
            deliveries = last_deliveries(view, view.clock - view.model.labels.keep)
            self._nowcast = replace(state.rules_nowcast[1], deliveries=deliveries)
        return self._nowcast


def _feature_mean(
    timeline: Timeline, name: str, segment: int, start: int, end: int
) -> float | None:
    """The mean on the feature's robust scale, in its own unit."""
    feature = next((one for one in timeline.features if one.name == name), None)
    if feature is None:
        return None
    feature = feature.at(end // HOUR - 1)
    first = max(start // HOUR, feature.rescaled_at)
    entries = timeline.channel_sums.between(HOURLY, first, end // HOUR)
    count, *sums = entries.sums[HOURLY.unpack(entries.keys, "segment") == segment].sum(axis=0)
    value, missing = (
        sums[timeline.channels.index(Channel(name, one))] for one in ("value", "missing")
    )
    return float(feature.original(value / (count - missing))) if count > missing else None
