"""What counts as normal: everything that is fitted on the reference period."""

from dataclasses import dataclass, replace

import numpy as np

from baserate.arrays import Floats, grid_total, ratio, total
from baserate.config.time import HOUR
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.features import Channel
from baserate.counts.rows import DECIDED
from baserate.counts.timeline import HOURLY, VALIDATION_HOUR, Timeline
from baserate.counts.views import Tally, View
from baserate.quality.delay import Delay, fit_delay
from baserate.quality.nowcast import fit_steady
from baserate.shift.evidence import WINDOWS, Evidence, running
from baserate.shift.feature_signals import FeatureSignals, histograms
from baserate.shift.null import Null
from baserate.shift.panel import Norm, Series, moments
from baserate.shift.residuals import Crossing, LabelSignal, Moments, Residuals
from baserate.shift.scope import MIN_REFERENCE_DECISIONS, Scope
from baserate.shift.score_signals import LEAST_SCORE_EFFECT, ScoreSignal, ScoreSignals

# Shares of the model's false-alarm budget. `PRIOR` and `OFFSET` are also tested together, at the
# stricter of their thresholds, which takes as much again as one of them.
_SCORE_BUDGET = np.array([0.17, 0.02, 0.01, 0.01, 0.01, 0.01])
_LABEL_BUDGET = np.array([0.17, 0.05, 0.01])
_FEATURE_BUDGET, _LABEL_FEATURE_BUDGET = 0.15, 0.2
# Below these a label signal is not worth an incident; `LabelSignal` gives the units.
_LEAST_LABEL_EFFECT = np.array([0.3, 0.15, 0.25])
_LEAST_FEATURE_EFFECT = np.array(0.2)
# A category, or a null, in fewer than about 1% of decisions meets too few labels to test.
_LEAST_VARIANCE = 0.01
# Every signal counts as restless once half of the main ones are.
_RESTLESS_COMPANY = 2
# Over less than this, labels that are merely a little late would pass for labels that are lost.
_COVERAGE_HOURS = 48
# Over less than this, one burst from one extreme card would pass for a change of spread.
_SPREAD_HOURS = 12


@dataclass(frozen=True)
class FeatureReference:
    signals: FeatureSignals
    norm: Norm
    crossed: list[Channel]
    crossing: Crossing
    label_null: Null | None
    correlation: Floats  # Between the crossed channels' label residuals.
    # By channel: its correlation with the score's log odds, and its move for a unit of `PRIOR`.
    score_link: Floats
    by_prior: Floats


@dataclass(frozen=True)
class Reference:
    first: int
    end: int
    scope: Scope
    delay: Delay
    log_odds: Floats  # Of a positive, by segment and score cell.
    scores: ScoreSignals
    score_norm: Norm
    label_null: Null
    features: FeatureReference | None
    from_file: bool
    restless: float

    @property
    def mean_score(self) -> float:
        sizes = self.scores.decisions[0].sum(axis=0)
        return float(moments(1 / (1 + np.exp(-CELL_LOG_ODDS)), sizes)[0])

    def rescored(self, view: View, first: int, end: int, calibrated: bool) -> "Reference":
        """With a new version's scores, as seen in these hours; cycles and wobble carry over."""
        decisions = _decisions(view, view.cells(first * HOUR, end * HOUR), self.scope)
        if decisions[0].sum() < MIN_REFERENCE_DECISIONS:
            return self
        log_odds = (
            np.broadcast_to(CELL_LOG_ODDS, self.log_odds.shape) if calibrated else self.log_odds
        )
        # A segment that these hours hardly saw takes the whole's scores.
        scores = ScoreSignals.fit(decisions + decisions[0] / decisions[0].sum(), log_odds)
        series = scores.series(view.counts.timeline, self.scope, view.alerting, first, end)
        norm = self.score_norm.relevelled(series, scores.noise(series))
        norm.cycles.level[:, ScoreSignal.DEGRADED] = self.score_norm.cycles.level[
            :, ScoreSignal.DEGRADED
        ]
        return replace(self, scores=scores, score_norm=norm)

    def residuals(self, view: View, first: int, end: int, now: int) -> Residuals:
        crossing = self.features.crossing if self.features else None
        return Residuals(view.counts.timeline, self.scope, self.delay, crossing, first, end, now)


def fit_reference(view: View, first: int, end: int) -> Reference | None:
    """Fit on the hours `first` to `end`, with the labels in `view`. None: insufficient data."""
    timeline, now = view.counts.timeline, view.clock // HOUR
    cells = view.cells(first * HOUR, end * HOUR)
    scope = Scope.of(cells.where(cells.outcome == DECIDED), view.counts.vocabulary.segments.names)
    if not len(scope):
        return None
    cells = cells.where(scope.positions[cells.segment] >= 0)
    delay = fit_delay(view, cells.where(cells.segment == 0), first * HOUR, end * HOUR)
    validation = view.cells(VALIDATION_HOUR * HOUR, (VALIDATION_HOUR + 1) * HOUR)
    from_file = len(validation.time) > 0
    curve = (
        fit_steady(view, Delay.none(), validation) if from_file else fit_steady(view, delay, cells)
    )
    log_odds = curve.log_odds + curve.segments.of(scope.codes)[0][:, None]

    scores = ScoreSignals.fit(_decisions(view, cells, scope), log_odds)
    budget = HOUR / view.model.false_alarm_every
    series = scores.series(timeline, scope, view.alerting, first, end)
    score_norm = Norm.fit(series, scores.noise(series), budget * _SCORE_BUDGET, LEAST_SCORE_EFFECT)
    if from_file:
        validated = scores.series(
            timeline, scope, view.alerting, VALIDATION_HOUR, VALIDATION_HOUR + 1
        )
        # A validation file has its own actions, if any.
        validated.counts[..., ScoreSignal.ALERTS :] = 0
        score_norm = _levelled_on(score_norm, series, validated)
    features = _fit_features(timeline, scope, scores, first, end, budget, from_file)

    crossing = features.crossing if features else None
    residuals = Residuals(timeline, scope, delay, crossing, first, end, now)
    hourly = residuals.moments(now, np.arange(end, first - 1, -1), log_odds)
    totals = running(hourly.scores[::-1]), running(hourly.features[::-1])

    def between(starts: np.ndarray, ends: np.ndarray) -> Moments:
        return Moments(*(part[ends] - part[starts] for part in totals))

    def feature_evidence(starts: np.ndarray, ends: np.ndarray) -> Evidence:
        assert crossing
        return between(starts, ends).feature_evidence(crossing)

    label_null = Null.fit(
        lambda starts, ends: between(starts, ends).score_evidence(),
        end - first,
        budget * _LABEL_BUDGET,
        _LEAST_LABEL_EFFECT,
    )
    if features:
        each = np.array(budget * _LABEL_FEATURE_BUDGET / max(1, len(features.crossed)))
        null = Null.fit(feature_evidence, end - first, each, _LEAST_FEATURE_EFFECT)
        products = hourly.features[:, 0].T @ hourly.features[:, 0]
        scale = np.sqrt(np.diag(products))
        correlation = np.maximum(
            np.abs(ratio(products, np.outer(scale, scale), 0)), features.correlation
        )
        features = replace(features, label_null=null, correlation=correlation)
    # Where much of the traffic is restless, the rest is not trusted to stay steady either.
    levels = [score_norm.null.restless[ScoreSignal.LEVEL], label_null.restless[LabelSignal.OFFSET]]
    if features:
        levels += list(features.norm.null.restless[features.signals.aspect("value")])
    restless = min(1.0, _RESTLESS_COMPANY * float(np.mean(levels)))
    score_norm = replace(score_norm, null=score_norm.null.wary(restless))
    if delay.labels <= 0 and not (from_file or view.model.score.is_probability):
        # Without labels, a ranking says nothing of how many positives there are.
        score_norm.null.threshold[..., ScoreSignal.PRIOR] = np.inf
    label_null = label_null.wary(restless)
    label_null.threshold[WINDOWS < _COVERAGE_HOURS, :, LabelSignal.COVERAGE] = np.inf
    if features and features.label_null:
        # A level that wanders drags the spread about with it.
        wanders = np.roll(features.norm.null.restless >= 1, 1) & features.signals.aspect("square")
        norm = replace(features.norm, null=features.norm.null.wary(restless))
        norm.null.threshold[..., wanders] = np.inf
        norm.null.threshold[
            : np.searchsorted(WINDOWS, _SPREAD_HOURS), :, features.signals.aspect("square")
        ] = np.inf
        features = replace(features, norm=norm, label_null=features.label_null.wary(restless))
    return Reference(
        first,
        end,
        scope,
        delay,
        log_odds,
        scores,
        score_norm,
        label_null,
        features,
        from_file,
        restless,
    )


def _decisions(view: View, cells: Tally, scope: Scope) -> Floats:
    """By judged segment, whether they alerted, and score cell."""
    decided = cells.where((cells.outcome == DECIDED) & (scope.positions[cells.segment] >= 0))
    place = scope.positions[decided.segment], view.alerting[decided.action] * 1, decided.bin
    return grid_total(place, decided.count, (len(scope), 2, CELLS))


def _fit_features(
    timeline: Timeline,
    scope: Scope,
    scores: ScoreSignals,
    first: int,
    end: int,
    budget: float,
    from_file: bool,
) -> FeatureReference | None:
    entries = timeline.crossed.between(HOURLY, first, end)
    entries = entries[
        entries.keys & HOURLY.pack(segment=HOURLY.limit("segment") - 1, outcome=3) == 0
    ]
    if not len(entries):
        return None
    signals = FeatureSignals.fit(timeline, scope, first, end)
    if from_file:
        signals = replace(
            signals,
            histograms=histograms(timeline, VALIDATION_HOUR, VALIDATION_HOUR + 1)
            + 1e-9 * signals.histograms,
        )
    series = signals.series(timeline, scope, first, end)
    norm = signals.norm(timeline, series, scope, budget * _FEATURE_BUDGET)
    if from_file:
        norm = _levelled_on(
            norm, series, signals.series(timeline, scope, VALIDATION_HOUR, VALIDATION_HOUR + 1)
        )

    # The table's order of columns depends on when each was first needed.
    crossed, columns = np.unique(np.array(timeline.crossed_channels, int), return_index=True)
    cell = HOURLY.unpack(entries.keys, "cell")
    # A feature that was added later, or was always null, has no usual link with anything.
    since = np.array([timeline.counted_from[signals.channels[one].feature] for one in crossed])
    seen = (since <= first) & series.counts[:, 0, crossed].any(axis=0)
    varies = seen & (norm.noise.variance[0, crossed] >= _LEAST_VARIANCE)
    crossed, columns = crossed[varies], columns[varies] + 1
    by_cell = np.column_stack([total(cell, entries.sums[:, one], CELLS) for one in (0, *columns)])
    unit = signals.deviation[0, crossed]
    crossing = Crossing.fit(
        columns,
        by_cell,
        norm.noise.variance[0, crossed] * unit**2,
        norm.noise.skew[0, crossed] * unit,
    )

    sizes, chance, means = by_cell[:, 0], scores.chance[0], (crossing.mean / unit).T
    centre, spread, _ = moments(CELL_LOG_ODDS, sizes)
    score_link, by_prior = np.zeros((2, len(signals.channels)))
    covariance = moments(means * (CELL_LOG_ODDS - centre), sizes)[0]
    score_link[crossed] = ratio(covariance / norm.noise.variance[0, crossed], np.sqrt(spread), 0)
    by_prior[crossed] = moments(means, sizes * chance)[0] - moments(means, sizes * (1 - chance))[0]
    channels = [signals.channels[index] for index in crossed]
    return FeatureReference(
        signals, norm, channels, crossing, None, np.eye(len(crossed)), score_link, by_prior
    )


def _levelled_on(norm: Norm, live: Series, validation: Series) -> Norm:
    """Cycles and wobble as seen live, around the validation file's means."""
    counts = validation.counts[0]
    gap = ratio(validation.sums[0], counts, 0) - ratio(
        live.sums.sum(axis=0), live.counts.sum(axis=0), 0
    )
    return norm.moved(gap * (counts > 0), np.where(counts > 0, counts, np.inf))
