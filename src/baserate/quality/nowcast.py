"""The chance that each decision still awaiting its label will turn out positive.

The calibration curve may step from one day to the next. Steps have heavy tails, so it stays put
through noise and follows a real shift at once. Each day also has an offset of its own.
"""

from dataclasses import dataclass, replace

import numpy as np

from baserate.arrays import Floats, Ints, expit, grid_total, logit, ratio, total
from baserate.config.time import DAY, HOUR
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.rows import DECIDED, MAX_ACTIONS
from baserate.counts.tallies import TALLY, Sum
from baserate.counts.views import Tally, View
from baserate.quality.cohorts import Cohorts
from baserate.quality.delay import Delay, fit_delay, last_deliveries
from baserate.quality.likelihood import curve_basis, residual_and_information

# Mature decisions that the fit looks back on, beyond the horizon.
LOOK_BACK = 28 * DAY
# With a long horizon, days are pooled to keep to this many blocks.
_MAX_BLOCKS = 48
# Standard deviations in log odds, for the offset, the slope and three hinges: of the curve before
# any label, and of a step, relative to the step's size.
_CURVE_SPREAD = np.array([1.5, 0.5, 0.3, 0.3, 0.3])
_STEP_SHAPE = np.array([1.0, 0.3, 0.2, 0.2, 0.2])
# The usual step and daily offset, each believed as firmly as this many observations.
_USUAL_STEP, _STEP_BELIEF = 0.02, 1.0
_USUAL_WOBBLE, _WOBBLE_BELIEF = 0.07, 3.0
_FIRST_STEP = 0.3
_ROUNDS = 14
# No round moves an occupied cell further than this, so that the fit cannot overshoot.
_MAX_MOVE = 1.0
# Segments and versions differ from the whole by an offset, judged on this much recent data.
_GROUP_LOOK_BACK = 14 * DAY
_USUAL_GROUP_OFFSET, _GROUP_BELIEF = 0.2, 2.0
# Without labels the scores are taken at their word, give or take this much.
_LABEL_FREE_SPREAD = 0.25
_PRIOR_ROUNDS = 60


@dataclass(frozen=True)
class Offsets:
    """By segment or version code."""

    mean: Floats
    variance: Floats

    @classmethod
    def none(cls) -> "Offsets":
        return cls(np.zeros(1), np.zeros(1))

    def of(self, codes: Ints) -> tuple[Floats, Floats]:
        known = np.where(codes < len(self.mean), codes, 0)
        return self.mean[known], self.variance[known]


@dataclass(frozen=True)
class Nowcast:
    delay: Delay
    deliveries: Ints
    first_day: int
    block_days: int
    log_odds: Floats  # By block and score cell.
    variance: Floats
    segments: Offsets
    versions: Offsets

    @property
    def label_free(self) -> bool:
        return self.delay.labels <= 0

    def blocks(self, time: Ints) -> Ints:
        block = (time // DAY - self.first_day) // self.block_days
        return np.clip(block, 0, len(self.log_odds) - 1)

    def awaited(self, view: View, cells: Tally) -> tuple[Floats, Floats, Floats]:
        """For an unlabelled decision in each entry: the chances that it ends up a positive and a
        negative, and the standard deviation of its log odds."""
        place = self.blocks(cells.time), cells.bin
        segment, version = self.segments.of(cells.segment), self.versions.of(cells.version)
        chance = expit(self.log_odds[place] + segment[0] + version[0])
        age = self.deliveries[cells.action] - cells.time // HOUR
        negative_in, positive_in = self.delay.arrived_by(cells.action, age)
        negative_ever, positive_ever = self.delay.eventual[cells.action].T
        unlabelled = chance * (1 - positive_in) + (1 - chance) * (1 - negative_in)
        positive = ratio(chance * (positive_ever - positive_in), unlabelled, 0).clip(0, 1)
        negative = ratio((1 - chance) * (negative_ever - negative_in), unlabelled, 0).clip(0, 1)
        negative = np.where(view.negative_if_missing[cells.action], 1 - positive, negative)
        return positive, negative, np.sqrt(self.variance[place] + segment[1] + version[1])


def fit_nowcast(view: View, usual_score: float | None = None) -> Nowcast:
    """`usual_score` is the reference's mean score, from which a label-free prior shift is told."""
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
    none = Offsets.none()
    nowcast = Nowcast(delay, deliveries, first_day, block_days, flat, spread, none, none)
    if nowcast.label_free:
        counts = grid_total((nowcast.blocks(decided.time), decided.bin), decided.count, flat.shape)
        usual = usual_score or float(ratio(scores.sum(), decided.count.sum(), 0.5))
        return replace(nowcast, log_odds=flat + _prior_offsets(scored, counts, usual)[:, None])

    cohorts = Cohorts.of(cells, cells.segment, delay, deliveries)
    log_odds, variance = _fit_curves(
        cohorts, nowcast.blocks(cohorts.hour * HOUR), blocks, scored, curve_basis(scored, scores)
    )
    nowcast = replace(nowcast, log_odds=log_odds, variance=variance)
    since = max(view.clock - max(_GROUP_LOOK_BACK, view.model.labels.horizon), 0) // DAY * DAY
    recent = _mature_by_day(view, view.cells(since, end))
    whole = recent.where(recent.segment == 0)
    if len(np.unique(whole.version)) > 1:
        versions = _group_offsets(nowcast, whole, whole.version, TALLY.limit("version"))
        nowcast = replace(nowcast, versions=versions)
    return _with_segments(nowcast, recent)


def unfitted_nowcast() -> Nowcast:
    """For figures that are observed alone: it takes the scores at their word."""
    curve, none = CELL_LOG_ODDS[None], Offsets.none()
    return Nowcast(
        Delay.none(), np.zeros(MAX_ACTIONS, np.int64), 0, 1, curve, 0 * curve, none, none
    )


def fit_steady(view: View, delay: Delay, cells: Tally) -> Nowcast:
    """One curve for these cells, from their own labels alone.

    Segments get offsets if `cells` has segment `all` and others.
    """
    deliveries = last_deliveries(view, int(cells.time.min(initial=view.clock)))
    whole = cells.where(cells.segment == cells.segment.min(initial=1 << 30))
    cohorts = Cohorts.of(whole, whole.segment, delay, deliveries)
    scores = total(cohorts.cell, cohorts.outcomes[:, 0], CELLS) * expit(CELL_LOG_ODDS)
    basis = curve_basis(CELL_LOG_ODDS, scores)
    curve = _fit_curves(cohorts, np.zeros_like(cohorts.hour), 1, CELL_LOG_ODDS, basis)
    nowcast = Nowcast(delay, deliveries, 0, 1, *curve, Offsets.none(), Offsets.none())
    return nowcast if whole is cells else _with_segments(nowcast, cells)


def _with_segments(nowcast: Nowcast, cells: Tally) -> Nowcast:
    segments = _group_offsets(nowcast, cells, cells.segment, int(cells.segment.max(initial=0)) + 1)
    segments.mean[0] = segments.variance[0] = 0
    return replace(nowcast, segments=segments)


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


def _fit_curves(
    cohorts: Cohorts, block: Ints, blocks: int, scored: Floats, curve: Floats
) -> tuple[Floats, Floats]:
    """Fisher scoring for the curves, in turn with MacKay's updates for the steps' sizes."""
    basis = np.column_stack([curve, np.ones(CELLS)])  # The last term is the day's own offset.
    terms = basis.shape[1]
    place, shape = (block, cohorts.cell), (blocks, CELLS)
    occupied = grid_total(place, cohorts.outcomes[:, 0], shape) > 0
    # The unknowns are the first curve, each later step, and the offsets; this sums the steps up.
    running = np.kron(np.tri(blocks), np.diag([*np.ones(terms - 1), 0]))
    running += np.kron(np.eye(blocks), np.diag([*np.zeros(terms - 1), 1]))
    design = running.reshape(blocks, terms, -1)
    prior = np.tile([*(_FIRST_STEP * _STEP_SHAPE) ** 2, _USUAL_WOBBLE**2], (blocks, 1))
    prior[0, :-1] = _CURVE_SPREAD**2
    unknowns = np.zeros(blocks * terms)

    for _ in range(_ROUNDS):
        chance = expit(scored + design @ unknowns @ basis.T)[place]
        residual, information = (
            grid_total(place, values, shape)
            for values in residual_and_information(
                chance, cohorts.negative_in, cohorts.positive_in, cohorts.outcomes
            )
        )
        curvature = (basis.T * information[:, None, :]) @ basis
        precision = running.T @ (curvature @ design).reshape(len(unknowns), -1)
        covariance = np.linalg.inv(precision + np.diag(1 / prior.ravel()))
        move = covariance @ (running.T @ (residual @ basis).ravel() - unknowns / prior.ravel())
        furthest = np.abs(design @ move @ basis.T)[occupied].max(initial=0)
        unknowns += move / max(1, furthest / _MAX_MOVE)
        if furthest <= _MAX_MOVE:
            prior = _updated_prior(prior, unknowns.reshape(prior.shape), np.diag(covariance))

    by_block = design @ covariance @ design.transpose(0, 2, 1)
    return scored + design @ unknowns @ basis.T, ((basis @ by_block) * basis).sum(axis=2)


def _updated_prior(prior: Floats, fitted: Floats, uncertainty: Floats) -> Floats:
    determined = 1 - uncertainty.reshape(prior.shape) / prior
    steps = ((fitted[1:, :-1] / _STEP_SHAPE) ** 2).sum(axis=1) + _STEP_BELIEF * _USUAL_STEP**2
    steps /= determined[1:, :-1].sum(axis=1) + _STEP_BELIEF
    wobble = (fitted[:, -1] ** 2).sum() + _WOBBLE_BELIEF * _USUAL_WOBBLE**2
    updated = prior.copy()
    updated[1:, :-1] = steps[:, None] * _STEP_SHAPE**2
    updated[:, -1] = wobble / (determined[:, -1].sum() + _WOBBLE_BELIEF)
    return updated


def _group_offsets(nowcast: Nowcast, cells: Tally, group: Ints, groups: int) -> Offsets:
    """Each group's offset, shrunk by how much the groups are seen to differ."""
    cohorts = Cohorts.of(cells, group, nowcast.delay, nowcast.deliveries)
    shared = nowcast.log_odds[nowcast.blocks(cohorts.hour * HOUR), cohorts.cell]
    offsets, spread = np.zeros(groups), _USUAL_GROUP_OFFSET**2
    for _ in range(_ROUNDS // 3):
        chance = expit(shared + offsets[cohorts.group])
        residual, information = (
            total(cohorts.group, values, groups)
            for values in residual_and_information(
                chance, cohorts.negative_in, cohorts.positive_in, cohorts.outcomes
            )
        )
        variance = 1 / (information + 1 / spread)
        offsets += np.clip((residual - offsets / spread) * variance, -_MAX_MOVE, _MAX_MOVE)
        squares = offsets @ offsets + _GROUP_BELIEF * _USUAL_GROUP_OFFSET**2
        spread = squares / ((information * variance).sum() + _GROUP_BELIEF)
    return Offsets(offsets, variance)
