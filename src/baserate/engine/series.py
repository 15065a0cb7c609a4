"""Users' rules and river detectors, fed with each judged hour's figures."""

from dataclasses import replace
from functools import cache

from baserate.config.rules import FEATURE_SERIES, MATURED, Window
from baserate.config.time import HOUR
from baserate.counts.features import Channel
from baserate.counts.timeline import HOURLY, Timeline
from baserate.counts.views import matured_week
from baserate.engine.state import Columns, State
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.quality.delay import last_deliveries
from baserate.quality.measure import Periods, measure
from baserate.quality.nowcast import Nowcast, unfitted_nowcast
from baserate.shift.interface import Step

# Labels count as they come; the curve that fills in the rest is refitted this often.
_REFIT_HOURS = 6
_PREFIX = "watch/"
_ESTIMATED = ("_estimate", "_low", "_high")


def check_rules(state: State, step: Step) -> None:
    rules, view, at = state.rules, step.view, (step.now + 1) * HOUR
    model = view.model
    if not (model.rules or model.detectors or rules.rules or rules.detectors):
        return

    @cache
    def nowcast(fitted: bool) -> Nowcast:
        if not fitted:
            return unfitted_nowcast()
        if state.rules_nowcast is None or step.now - state.rules_nowcast[0] >= _REFIT_HOURS:
            state.rules_nowcast = step.now, state.nowcast(view)
        deliveries = last_deliveries(view, view.clock - model.labels.keep)
        return replace(state.rules_nowcast[1], deliveries=deliveries)

    @cache
    def figures(segment: int, start: int, end: int, estimated: bool) -> Columns:
        return measure(view, nowcast(estimated), Periods(start, end, end - start), segment)

    def value(series: str, segment: str, window: Window) -> float | None:
        code = view.counts.vocabulary.segments.codes.get(segment)
        start, end = (
            matured_week(view.mature_before) if window == MATURED else (at - max(window, HOUR), at)
        )
        if code is None or end <= (view.counts.start or 0):
            return None
        if series.startswith(FEATURE_SERIES):
            name = series.removeprefix(FEATURE_SERIES)
            return _feature_mean(view.counts.timeline, name, code, start, end)
        column = figures(code, start, end, series.endswith(_ESTIMATED))[series]
        if not len(column):
            return 0.0 if column.dtype.kind == "i" else None
        return float(column[0])

    holding = {_PREFIX + one.key: one for one in rules.check(model, at, value) if one.holding}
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
