"""How well scores match outcomes as probabilities."""

import numpy as np

from baserate.arrays import Floats, Ints, ratio
from baserate.counts.bins import CELL_LOG_ODDS, TENTH_OF_CELL
from baserate.counts.tallies import Sum
from baserate.quality.rates import Columns
from baserate.quality.sheet import Sheet

# Bins one unit of log odds wide: 0.1%, 0.25%, 0.7% ... each get their own.
RARE_BIN_OF_CELL: Ints = np.unique(np.floor(CELL_LOG_ODDS), return_inverse=True)[1]
BINNINGS = {"equal_width": TENTH_OF_CELL, "log_odds": RARE_BIN_OF_CELL}


def calibration_error(sheet: Sheet, binning: Ints, positive: Floats, negative: Floats) -> Floats:
    """The gap between score and outcome in each bin, averaged over decisions."""
    bins = binning[sheet.cells.bin], int(binning[-1]) + 1
    gaps = sheet.by(*bins, positive + negative, Sum.SCORE) - sheet.by(*bins, positive)
    return ratio(np.abs(gaps).sum(axis=0), sheet.total(positive + negative))


def calibration_metrics(sheet: Sheet) -> Columns:
    positive, negative = sheet.positive, sheet.negative
    counted = sheet.total(positive + negative)
    squared_error = sheet.total(positive + negative, Sum.SQUARED_SCORE)
    squared_error += sheet.total(positive) - 2 * sheet.total(positive, Sum.SCORE)
    loss = sheet.total(positive, Sum.LOSS_IF_POSITIVE) + sheet.total(negative, Sum.LOSS_IF_NEGATIVE)
    return {
        "brier": ratio(squared_error, counted),
        "log_loss": ratio(loss, counted),
        "ece": calibration_error(sheet, TENTH_OF_CELL, positive, negative),
        "ece_rare": calibration_error(sheet, RARE_BIN_OF_CELL, positive, negative),
    }
