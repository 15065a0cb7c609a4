"""Calibration curves: the log odds of a positive in each score cell, from incomplete labels.

A curve may step from one block of days to the next. Steps have heavy tails, so it stays put through
noise and follows a real shift at once. Each block also has an offset of its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from baserate.arrays import Floats, Ints, expit, grid_total, logit, total
from baserate.counts.bins import CELLS
from baserate.quality.banded import inverse_in_band
from baserate.quality.cohorts import Cohorts
from baserate.quality.likelihood import curve_basis

# Standard deviations in log odds, for the offset, the slope and three hinges: of the curve before
# any label, and of a step, relative to the step's size.
_CURVE_SPREAD = np.array([1.5, 0.5, 0.3, 0.3, 0.3])
_STEP_SHAPE = np.array([1.0, 0.3, 0.2, 0.2, 0.2])
# The usual step and daily offset, each believed as firmly as this many observations.
_USUAL_STEP, _STEP_BELIEF = 0.02, 1.0
_USUAL_SWING, _SWING_BELIEF = 0.07, 3.0
_FIRST_STEP = 0.3
_ROUNDS = 14
# No round moves an occupied cell further than this, so that the fit cannot overshoot.
_MAX_MOVE = 1.0
_USUAL_GROUP_OFFSET, _GROUP_BELIEF = 0.2, 2.0
# The cells that hold scores of exactly 0 and 1.
_CERTAIN = [0, CELLS - 1]


@dataclass(frozen=True)
class Offsets:
    """In log odds, by the code of a segment, a version, an action or a score cell."""

    mean: Floats
    variance: Floats

    @classmethod
    def none(cls) -> "Offsets":
        return cls(np.zeros(1), np.zeros(1))

    @classmethod
    def fit(cls, cohorts: Cohorts, log_odds: Floats, group: Ints, dispersion: float) -> "Offsets":
        """Empirical Bayes: each is shrunk by how much the groups are seen to differ."""
        groups = int(group.max(initial=0)) + 1
        offsets, spread = np.zeros(groups), _USUAL_GROUP_OFFSET**2
        for _ in range(_ROUNDS // 3):
            residual, information = (
                total(group, values, groups) / dispersion
                for values in cohorts.score(expit(log_odds + offsets[group]))
            )
            variance = 1 / (information + 1 / spread)
            offsets += np.clip((residual - offsets / spread) * variance, -_MAX_MOVE, _MAX_MOVE)
            squares = offsets @ offsets + _GROUP_BELIEF * _USUAL_GROUP_OFFSET**2
            spread = squares / ((information * variance).sum() + _GROUP_BELIEF)
        return cls(offsets, variance)

    def of(self, codes: Ints) -> tuple[Floats, Floats]:
        """A group that the fit never saw has none."""
        known = codes < len(self.mean)
        return self.mean[codes * known] * known, self.variance[codes * known] * known


def fit_curves(
    cohorts: Cohorts,
    block: Ints,
    blocks: int,
    scored: Floats,
    dispersion: float = 1.0,
    timing_error: Floats | float = 0.0,
) -> tuple[Floats, Floats]:
    """By block and cell: the log odds, which start from `scored`, and their variance.

    Fisher scoring for the curves, in turn with MacKay's updates for the steps' sizes.
    `timing_error` is the doubt about the share of each cohort's labels that is due by now.
    """
    scored = _without_certainty(cohorts, scored)
    place, shape = (block, cohorts.cell), (blocks, CELLS)
    decided = grid_total(place, cohorts.outcomes[:, 0], shape)
    curve = curve_basis(scored, decided.sum(axis=0) * expit(scored))
    basis = np.column_stack([curve, np.ones(CELLS)])  # The last term is the block's own offset.
    terms = basis.shape[1]
    # The prior is of the first curve, each later step, and the offsets.
    prior = np.tile([*(_FIRST_STEP * _STEP_SHAPE) ** 2, _USUAL_SWING**2], (blocks, 1))
    prior[0, :-1] = _CURVE_SPREAD**2
    fitted = np.zeros((blocks, terms))
    row, column = np.tril_indices(terms)

    for _ in range(_ROUNDS):
        chance = expit(scored + fitted @ basis.T)[place]
        residual, information = (grid_total(place, one, shape) for one in cohorts.score(chance))
        doubt = total(block, timing_error * cohorts.outcomes[:, 0] * chance * (1 - chance), blocks)
        trust = 1 / (dispersion + doubt**2 / (information.sum(axis=1) + 1))[:, None]
        curvature = (basis.T * (trust * information)[:, None, :]) @ basis
        # A block is tied to its neighbours alone, so the precision is a band about its diagonal.
        band = np.zeros((terms + 1, blocks, terms))
        band[row - column, :, column] = curvature[:, row, column].T
        band[0] += 1 / prior + _of_next_step(1 / prior)
        band[terms] = -_of_next_step(1 / prior)
        factor = cholesky_banded(band.reshape(terms + 1, -1), lower=True, check_finite=False)
        pull = _as_steps(fitted) / prior
        slope = (trust * residual) @ basis - pull + _of_next_step(pull)
        move = cho_solve_banded((factor, True), slope.ravel(), check_finite=False)
        move = move.reshape(fitted.shape)
        covariance = inverse_in_band(factor).reshape(band.shape)
        furthest = np.abs(move @ basis.T)[decided > 0].max(initial=0)
        fitted += move / max(1, furthest / _MAX_MOVE)
        if furthest <= _MAX_MOVE:
            uncertainty = covariance[0].copy()
            uncertainty[1:, :-1] += (covariance[0] - 2 * covariance[terms])[:-1, :-1]
            prior = _updated_prior(prior, _as_steps(fitted), uncertainty)

    log_odds = scored + fitted @ basis.T
    # Rules and trees give a few scores, each right or wrong by itself, which no curve follows.
    levels = Offsets.fit(cohorts, log_odds[place], cohorts.cell, dispersion)
    products = basis[:, row] * basis[:, column] * np.where(row == column, 1, 2)
    variance = (products @ covariance[row - column, :, column]).T
    return log_odds + levels.of(np.arange(CELLS))[0], np.ascontiguousarray(variance)


def matching_offset(log_odds: Floats, decisions: Floats, positives: float) -> float:
    """The change of log odds under which just as many positives are expected as there were.

    >>> round(float(np.exp(matching_offset(np.zeros(1), np.array([40.0]), 30))), 3)
    3.0
    """
    from scipy.optimize import brentq

    if not 0 < positives < decisions.sum():
        return np.inf if positives > 0 else -np.inf if decisions.sum() > 0 else 0.0
    return float(brentq(lambda by: decisions @ expit(log_odds + by) - positives, -80, 80))


def _without_certainty(cohorts: Cohorts, scored: Floats) -> Floats:
    """A score of 0 or 1 has no log odds to start from, so it starts from its own labels."""
    due = total(cohorts.cell, cohorts.outcomes[:, 0] * cohorts.positive_in, CELLS)
    positives = total(cohorts.cell, cohorts.outcomes[:, 2], CELLS)
    seen = logit((positives + 0.5) / (np.maximum(due, positives) + 1))
    scored = scored.copy()
    scored[_CERTAIN] = np.where(due >= 1, seen, scored)[_CERTAIN]
    return scored


def _as_steps(fitted: Floats) -> Floats:
    """Each curve less the one before. The offsets stay as they are."""
    steps = fitted.copy()
    steps[1:, :-1] -= fitted[:-1, :-1]
    return steps


def _of_next_step(by_step: Floats) -> Floats:
    """For each block: the values of the step that leaves it, which its offset takes no part in."""
    following = np.zeros_like(by_step)
    following[:-1, :-1] = by_step[1:, :-1]
    return following


def _updated_prior(prior: Floats, fitted: Floats, uncertainty: Floats) -> Floats:
    determined = 1 - uncertainty / prior
    steps = ((fitted[1:, :-1] / _STEP_SHAPE) ** 2).sum(axis=1) + _STEP_BELIEF * _USUAL_STEP**2
    steps /= determined[1:, :-1].sum(axis=1) + _STEP_BELIEF
    swing = (fitted[:, -1] ** 2).sum() + _SWING_BELIEF * _USUAL_SWING**2
    updated = prior.copy()
    updated[1:, :-1] = steps[:, None] * _STEP_SHAPE**2
    updated[:, -1] = swing / (determined[:, -1].sum() + _SWING_BELIEF)
    return updated
