"""The chance that each decision still awaiting its label will turn out positive."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, expit, grid_total, logit, ratio, total
from baserate.config.time import DAY, HOUR
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.rows import DECIDED, MAX_ACTIONS
from baserate.counts.tallies import Sum
from baserate.counts.views import Tally, View
from baserate.quality.amounts import Amounts
from baserate.quality.cohorts import Cohorts
from baserate.quality.curves import Offsets, fit_curves
from baserate.quality.delay import LEAST_TIMING_SPREAD, Delay, fit_delay, last_deliveries

# Mature decisions that the fit looks back on, beyond the horizon.
LOOK_BACK = 28 * DAY
# With a long horizon, days are pooled to keep to this many blocks.
_MAX_BLOCKS = 48
# Segments, versions and the matured rates are judged on this much recent data.
_RECENT = 14 * DAY
# Without labels the scores are taken at their word, give or take this much.
_LABEL_FREE_SPREAD = 0.25
_PRIOR_ROUNDS = 60


@dataclass(frozen=True)
class LabelNoise:
    """How much less labels tell than independent, punctual ones would."""

    dispersion: float = 1.0
    timing_spread: Floats = field(default_factory=lambda: np.full(MAX_ACTIONS, LEAST_TIMING_SPREAD))


@dataclass(frozen=True)
class Usual:
    """What the reference says of the scores."""

    mean_score: float
    log_odds: Floats  # By score cell.
    action_offsets: Floats


@dataclass(frozen=True)
class Nowcast:
    """Sides are the decisions that did not alert, and those that did."""

    delay: Delay
    deliveries: Ints
    log_odds: Floats  # By block and score cell.
    variance: Floats
    noise: LabelNoise = field(default_factory=LabelNoise)
    first_day: int = 0
    block_days: int = 1
    segments: Offsets = field(default_factory=Offsets.none)
    versions: Offsets = field(default_factory=Offsets.none)
    actions: Offsets = field(default_factory=Offsets.none)
    # By rival, block and side: the log odds that would bring its positive rate to that under the
    # reference's calibration, and to the matured one.
    to_rivals: Floats = field(default_factory=lambda: np.zeros((2, 1, 2)))
    # What the record of past estimates calls for, in log odds: an offset, and more doubt by side.
    correction: Floats = field(default_factory=lambda: np.zeros((1, 2)))
    widening: Floats = field(default_factory=lambda: np.zeros(2))
    amounts: Amounts = field(default_factory=Amounts)

    @property
    def label_free(self) -> bool:
        return self.delay.labels <= 0

    def blocks(self, time: Ints) -> Ints:
        block = (time // DAY - self.first_day) // self.block_days
        return np.clip(block, 0, len(self.log_odds) - 1)

    def by_side(self, table: Floats, view: View, cells: Tally) -> Floats:
        """Each entry's value in a table by block and side."""
        block = np.minimum(self.blocks(cells.time), len(table) - 1)
        return np.asarray(table[block, view.alerting[cells.action] * 1])

    def awaited(self, view: View, cells: Tally) -> tuple[Floats, Floats, Floats]:
        """For an unlabelled decision in each entry: the chances that it ends up a positive and a
        negative, and the standard deviation of its log odds."""
        place = self.blocks(cells.time), cells.bin
        segment, version = self.segments.of(cells.segment), self.versions.of(cells.version)
        offset = segment[0] + version[0] + self.actions.of(cells.action)[0]
        chance = expit(self.log_odds[place] + offset + self.by_side(self.correction, view, cells))
        age = self.deliveries[cells.action] - cells.time // HOUR
        negative_in, positive_in = self.delay.arrived_by(cells.action, age)
        negative_ever, positive_ever = self.delay.eventual[cells.action].T
        unlabelled = chance * (1 - positive_in) + (1 - chance) * (1 - negative_in)
        positive = ratio(chance * (positive_ever - positive_in), unlabelled, 0).clip(0, 1)
        negative = ratio((1 - chance) * (negative_ever - negative_in), unlabelled, 0).clip(0, 1)
        negative = np.where(view.negative_if_missing[cells.action], 1 - positive, negative)
        return positive, negative, np.sqrt(self.variance[place] + segment[1] + version[1])

    def fitted(self, cohorts: Cohorts) -> Floats:
        """Each cohort's log odds, but for its segment and version."""
        curve = self.log_odds[self.blocks(cohorts.hour * HOUR), cohorts.cell]
        return np.asarray(curve + self.actions.of(cohorts.action)[0])

    def with_actions(self, cohorts: Cohorts) -> Self:
        """Where rules or people choose the action too, it tells what the score does not."""
        dispersion = self.noise.dispersion
        actions = Offsets.fit(cohorts, self.fitted(cohorts), cohorts.action, dispersion)
        return replace(self, actions=actions)

    def with_segments(self, cells: Tally) -> Self:
        segments = self.offsets(cells, cells.segment)
        segments.mean[0] = segments.variance[0] = 0
        return replace(self, segments=segments)

    def offsets(self, cells: Tally, group: Ints) -> Offsets:
        cohorts = Cohorts.of(cells, group, self.delay, self.deliveries)
        return Offsets.fit(cohorts, self.fitted(cohorts), cohorts.group, self.noise.dispersion)


def fit_nowcast(view: View, noise: LabelNoise, usual: Usual | None = None) -> Nowcast:
    end = view.clock + HOUR
    first_day = max(view.mature_before - LOOK_BACK, view.counts.start or 0) // DAY
    cells = _mature_by_day(view, view.cells(first_day * DAY, end, segment=0))
    delay = fit_delay(view, cells, first_day * DAY, end)
    deliveries = last_deliveries(view, first_day * DAY)
    days = max(1, view.clock // DAY + 1 - first_day)
    block_days = -(-days // _MAX_BLOCKS)
    blocks = -(-days // block_days)

    decided = cells.where(cells.outcome == DECIDED)
    scores = total(decided.bin, decided.sums[:, Sum.SCORE], CELLS)
    mean_score = ratio(scores, total(decided.bin, decided.count, CELLS))
    scored = np.where(np.isnan(mean_score), CELL_LOG_ODDS, logit(mean_score))
    scored = scored.clip(CELL_LOG_ODDS[0], CELL_LOG_ODDS[-1])
    flat = np.tile(scored, (blocks, 1))
    spread = np.full_like(flat, _LABEL_FREE_SPREAD**2)
    nowcast = Nowcast(delay, deliveries, flat, spread, noise, first_day, block_days)
    if nowcast.label_free:
        counts = grid_total((nowcast.blocks(decided.time), decided.bin), decided.count, flat.shape)
        mean = usual.mean_score if usual else float(ratio(scores.sum(), decided.count.sum(), 0.5))
        return replace(nowcast, log_odds=flat + _prior_offsets(scored, counts, mean)[:, None])

    cohorts = Cohorts.of(cells, cells.segment, delay, deliveries)
    # Labels that are all a little late, whatever their class, mislead nobody.
    negative, positive = delay.timing_error(noise.timing_spread).arrived_by(
        cohorts.action, cohorts.age
    )
    block, timing_error = nowcast.blocks(cohorts.hour * HOUR), np.abs(positive - negative)
    log_odds, variance = fit_curves(cohorts, block, blocks, scored, noise.dispersion, timing_error)
    nowcast = replace(nowcast, log_odds=log_odds, variance=variance).with_actions(cohorts)
    return replace(nowcast, to_rivals=_to_rivals(view, nowcast, cohorts, usual))


def by_segment_and_version(view: View, nowcast: Nowcast) -> Nowcast:
    if nowcast.label_free:
        return nowcast
    since = max(view.clock - _RECENT - view.model.labels.horizon, 0) // DAY * DAY
    recent = _mature_by_day(view, view.cells(since, view.clock + HOUR))
    whole = recent.where(recent.segment == 0)
    if len(np.unique(whole.version)) > 1:
        nowcast = replace(nowcast, versions=nowcast.offsets(whole, whole.version))
    return nowcast.with_segments(recent)


def unfitted_nowcast() -> Nowcast:
    """For figures that are observed alone: it takes the scores at their word."""
    curve = CELL_LOG_ODDS[None]
    return Nowcast(Delay.none(), np.zeros(MAX_ACTIONS, np.int64), curve, 0 * curve)


def fit_steady(
    view: View, delay: Delay, cells: Tally, noise: LabelNoise, scored: Floats = CELL_LOG_ODDS
) -> Nowcast:
    """One curve for these cells, from their own labels alone.

    Segments get offsets if `cells` has segment `all` and others.
    """
    deliveries = last_deliveries(view, int(cells.time.min(initial=view.clock)))
    whole = cells.where(cells.segment == cells.segment.min(initial=1 << 30))
    cohorts = Cohorts.of(whole, whole.segment, delay, deliveries)
    curve = fit_curves(cohorts, np.zeros_like(cohorts.hour), 1, scored, noise.dispersion)
    nowcast = Nowcast(delay, deliveries, *curve, noise).with_actions(cohorts)
    return nowcast if whole is cells else nowcast.with_segments(cells)


def _to_rivals(view: View, nowcast: Nowcast, cohorts: Cohorts, usual: Usual | None) -> Floats:
    """The less of a block's labels are in, the more of its gap to a simpler forecast counts."""
    side, decided = view.alerting[cohorts.action] * 1, cohorts.outcomes[:, 0]
    expected = decided * expit(nowcast.fitted(cohorts))
    age = view.mature_before - cohorts.hour * HOUR
    matured = (age > 0) & (age <= _RECENT)
    matured_rate = ratio(total(side, expected * matured, 2), total(side, decided * matured, 2))
    calibrated = expected
    if usual:
        calibrated = decided * expit(
            usual.log_odds[cohorts.cell] + usual.action_offsets[cohorts.action]
        )
    place, shape = (nowcast.blocks(cohorts.hour * HOUR), side), (len(nowcast.log_odds), 2)
    decisions, positives, arrived = (
        grid_total(place, one, shape) for one in (decided, expected, expected * cohorts.positive_in)
    )
    rivals = [grid_total(place, calibrated, shape), matured_rate * decisions]
    gap = logit(ratio(rivals, decisions)) - logit(ratio(positives, decisions))
    return np.nan_to_num(gap * (1 - ratio(arrived, positives)))


def _mature_by_day(view: View, cells: Tally) -> Tally:
    """Old cells as they are once rolled up, so that the fit is the same before and after."""
    old = cells.time < view.mature_before // DAY * DAY - DAY
    return replace(cells, time=np.where(old, cells.time // DAY * DAY, cells.time))


def _prior_offsets(log_odds: Floats, counts: Floats, usual_score: float) -> Floats:
    """Each block's change of prior under which its scores are likeliest (Saerens et al., 2002)."""
    offsets = np.zeros(len(counts))
    for _ in range(_PRIOR_ROUNDS):
        positives = (counts * expit(log_odds + offsets[:, None])).sum(axis=1)
        # Weighted as one positive's worth of usual traffic, so that a thin day stays near it.
        offsets = logit((positives + 1) / (counts.sum(axis=1) + 1 / max(usual_score, 1e-9)))
        offsets -= logit(usual_score)
    return offsets
