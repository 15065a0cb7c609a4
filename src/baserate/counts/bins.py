"""Score bins, even in log odds so that they resolve rare events, and bins of elapsed time."""

import numpy as np

from baserate.arrays import Floats, Ints, expit, logit
from baserate.config.time import SECOND

# Scores from one in nine million to as near 1. Beyond, only the ranking metrics tell them apart.
_LOG_ODDS_LIMIT = 16
# Steps of 0.025 keep ROC-AUC within 0.002, unless scores are narrow. Cells of 0.5 do for all else.
_RANK_STEPS = 40
_CELL_STEPS = 2

TENTHS = np.arange(10) / 10


def _lower_edges(steps_per_unit: int) -> Floats:
    steps = np.arange(-_LOG_ODDS_LIMIT * steps_per_unit, _LOG_ODDS_LIMIT * steps_per_unit + 1)
    # With the tenths among the edges, equal-width calibration bins are exact.
    return np.union1d(expit(steps / steps_per_unit), TENTHS)


def _middle_log_odds(lower: Floats) -> Floats:
    edges = np.clip(logit(np.append(lower, 1)), -_LOG_ODDS_LIMIT - 1, _LOG_ODDS_LIMIT + 1)
    return (edges[:-1] + edges[1:]) / 2


RANK_LOWER = _lower_edges(_RANK_STEPS)
RANK_SCORE = expit(_middle_log_odds(RANK_LOWER))
_RANK_UPPER = np.append(RANK_LOWER[1:], np.inf)
# The bin of the least score that rounds to each step. Its own edge, and a tenth, may lie above.
_LEAST_OF_STEP = (np.arange(2 * _LOG_ODDS_LIMIT * _RANK_STEPS + 1) - 0.51) / _RANK_STEPS
_RANK_BELOW_STEP = np.searchsorted(RANK_LOWER, expit(_LEAST_OF_STEP - _LOG_ODDS_LIMIT)) - 1
_EDGES_NEAR_A_STEP = 2
CELL_LOWER = _lower_edges(_CELL_STEPS)
CELL_LOG_ODDS = _middle_log_odds(CELL_LOWER)
CELLS = len(CELL_LOWER)
CELL_OF_RANK = np.searchsorted(CELL_LOWER, RANK_LOWER, side="right") - 1
TENTH_OF_CELL = np.searchsorted(TENTHS, CELL_LOWER, side="right") - 1

# An overconfident model ranks in the tails, whose bins each reach 1% further out in log odds. Their
# codes come after those of the bins above, which are stored.
_TAIL_LOG_ODDS = _LOG_ODDS_LIMIT * 1.01 ** np.arange(1, 380)  # As far as a float goes.
_TAIL_LOWER = np.union1d(np.exp(-_TAIL_LOG_ODDS), expit(_TAIL_LOG_ODDS))
_CODE_LOWER = np.concatenate([RANK_LOWER, _TAIL_LOWER])
_CODES_BY_SCORE = np.argsort(_CODE_LOWER)
PLACE_OF_CODE = np.argsort(_CODES_BY_SCORE)
RANK_OF_CODE = np.searchsorted(RANK_LOWER, _CODE_LOWER, side="right") - 1
_CODE_WIDTH = np.diff(_CODE_LOWER[_CODES_BY_SCORE], append=np.inf)[PLACE_OF_CODE]
# On this grid, positions and their squares add exactly, in any order.
_POSITION_GRID = 2.0**15

# Eight bins to a doubling give a delay's quantiles to within 5%.
_ELAPSED_STEPS = 8
ELAPSED_BINS = 256


def rank_bin(score: Floats) -> Ints:
    """Searching the edges is slow, so the log odds give the step, and a comparison the rest."""
    step = (
        np.clip(logit(score), -_LOG_ODDS_LIMIT, _LOG_ODDS_LIMIT) + _LOG_ODDS_LIMIT
    ) * _RANK_STEPS
    bin = _RANK_BELOW_STEP.take(np.rint(step).astype(np.intp))
    for _ in range(_EDGES_NEAR_A_STEP):
        bin += score >= _RANK_UPPER.take(bin)
    return bin


def rank_code(score: Floats, bin: Ints) -> Ints:
    """What is stored for a score in this rank bin: the bin itself, but in the tails."""
    code, in_tail = bin.copy(), (bin == 0) | (bin == len(RANK_LOWER) - 1)
    place = np.searchsorted(_CODE_LOWER, score[in_tail], side="right", sorter=_CODES_BY_SCORE) - 1
    code[in_tail] = _CODES_BY_SCORE[place]
    return code


def position_sums(score: Floats, code: Ints) -> Floats:
    """For each score: 1, how far up its bin it lies, and that squared.

    >>> position_sums(np.array([0.5, 0.503125]), rank_bin(np.array([0.5, 0.5]))).round(2).tolist()
    [[1.0, 0.0, 0.0], [1.0, 0.5, 0.25]]
    """
    position = (score - _CODE_LOWER.take(code)) / _CODE_WIDTH.take(code)
    position = np.rint(position * _POSITION_GRID) / _POSITION_GRID
    return np.column_stack([np.ones(len(score)), position, position**2])


def elapsed_bin(microseconds: Floats | Ints) -> Ints:
    steps = np.rint(_ELAPSED_STEPS * np.log2(1 + np.maximum(microseconds, 0) / SECOND))
    return np.asarray(np.minimum(steps, ELAPSED_BINS - 1), np.int64)


def elapsed_seconds(bin: Floats) -> Floats:
    return np.exp2(bin / _ELAPSED_STEPS) - 1
