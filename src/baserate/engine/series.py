"""Users' rules and river detectors, fed with each judged hour's figures."""

from dataclasses import replace
from functools import cache

from baserate.config.rules import FEATURE_SERIES
from baserate.config.time import HOUR
from baserate.counts.features import Channel
from baserate.counts.timeline import HOURLY
from baserate.engine.state import Columns, State
from baserate.incidents.registry import Verdict
from baserate.quality.delay import last_deliveries
from baserate.quality.measure import Periods, measure
from baserate.quality.nowcast import Nowcast, fit_nowcast, unfitted_nowcast
from baserate.shift.judge import Hour

# Labels count as they come; the curve that fills in the rest is refitted this often.
_REFIT_HOURS = 6
_PREFIX = "watch/"
_ESTIMATED = ("_estimate", "_low", "_high")


def check_watches(state: State, hour: Hour) -> None:
    watches, judge = state.watches, state.judge
    view, incidents, at = hour.view, judge.incidents, (hour.now + 1) * HOUR
    model = view.model
    if not (model.rules or model.detectors or watches.rules or watches.detectors):
        return

    @cache
    def nowcast(fitted: bool) -> Nowcast:
        if not fitted:
            return unfitted_nowcast()
        if state.watched_nowcast is None or hour.now - state.watched_nowcast[0] >= _REFIT_HOURS:
            usual = judge.reference.mean_score if judge.reference else None
            state.watched_nowcast = hour.now, fit_nowcast(view, usual)
        deliveries = last_deliveries(view, view.clock - model.labels.keep)
        return replace(state.watched_nowcast[1], deliveries=deliveries)

    @cache
    def figures(segment: int, window: int, estimated: bool) -> Columns:
        return measure(view, nowcast(estimated), Periods(at - window, at, window), segment)

    def value(series: str, segment: str, window: int) -> float | None:
        code, window = view.counts.vocabulary.segments.codes.get(segment), max(window, HOUR)
        if code is None:
            return None
        if series.startswith(FEATURE_SERIES):
            return _feature_mean(hour, series.removeprefix(FEATURE_SERIES), code, window)
        column = figures(code, window, series.endswith(_ESTIMATED))[series]
        if not len(column):
            return 0.0 if column.dtype.kind == "i" else None
        return float(column[0])

    holding = {_PREFIX + one.key: one for one in watches.check(model, at, value) if one.holding}
    for key in [key for key in incidents.open if key.startswith(_PREFIX) and key not in holding]:
        incidents.resolve(key, at)
    for key, found in holding.items():
        verdict = Verdict(
            found.kind,
            found.segment,
            found.severity,
            found.since or at,
            found.summary,
            f"It is a {found.kind} from the configuration.",
            f"Follow your own procedure for this {found.kind}.",
            found.features,
            found.evidence,
        )
        incidents.report(key, verdict, at)


def _feature_mean(hour: Hour, name: str, segment: int, window: int) -> float | None:
    """The mean on the feature's robust scale, in its own unit."""
    timeline = hour.view.counts.timeline
    feature = next((one for one in timeline.features if one.name == name), None)
    if feature is None:
        return None
    entries = timeline.channel_sums.between(HOURLY, hour.now + 1 - window // HOUR, hour.now + 1)
    count, *sums = entries.sums[HOURLY.unpack(entries.keys, "segment") == segment].sum(axis=0)
    value, missing = (
        sums[timeline.channels.index(Channel(name, one))] for one in ("value", "missing")
    )
    return float(feature.original(value / (count - missing))) if count > missing else None
