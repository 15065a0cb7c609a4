"""The two questions that rows are asked: where outcomes have changed, and where traffic has."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, grid_total, ratio
from baserate.config.time import HOUR
from baserate.counts.bins import CELL_OF_RANK, rank_bin
from baserate.counts.names import OTHER, texts
from baserate.counts.timeline import VALIDATION_HOUR
from baserate.counts.views import View
from baserate.events.batches import concat
from baserate.events.tickets import is_audited
from baserate.quality.delay import Delay, last_deliveries
from baserate.slices.contrast import Alternatives, Contrast, any_change, growth

Span = tuple[int, int]

# A label may come a little before the delay curve has seen any, and is no surprise for that.
_LEAST_SEEN = 1e-3
# No score is taken to be surer than this, or one wrong label would be evidence enough.
_SUREST_LOG_ODDS = 7.0
# A score that is only ever given within this long belongs to one customer.
_VISIT = 6 * HOUR


@dataclass(frozen=True)
class Expectation:
    """What outcomes should be, and when they should be known."""

    span: Span  # Of the decisions that it was learned from.
    log_odds: Floats  # By score cell.
    action_offsets: Floats
    delay: Delay


def of_outcomes(
    view: View, span: Span, usual: Expectation, alternatives: Alternatives = any_change
) -> Contrast:
    """The cases are the known positives. Rows whose labels cannot have come are left out, and so
    are those that an audit has found."""
    table = view.sampled_outcomes(*span)
    names, index = texts(table, ["action"])
    codes = view.counts.vocabulary.actions.codes
    action = np.array([codes.get(name, codes.get(OTHER, 0)) for (name,) in names], np.int64)[index]
    hour = table["ts"].to_numpy() // HOUR
    seen = usual.delay.arrived_by(action, last_deliveries(view, span[0])[action] - hour)[1]
    seen = np.where(hour == VALIDATION_HOUR, 1, seen.clip(0, 1))
    cell = CELL_OF_RANK[rank_bin(table["score"].to_numpy())]
    log_odds = usual.log_odds[cell] + usual.action_offsets[action]
    weight, odds = table["weight"].to_numpy(), np.exp(log_odds.clip(None, _SUREST_LOG_ODDS))
    rate = float(ratio(weight @ (odds / (1 + odds)), weight.sum(), 0.5))
    usual_odds = rate / (1 - rate)
    odds = odds.clip(usual_odds * np.exp(-_SUREST_LOG_ODDS / 2))
    is_case, sampling_odds = table["label"].to_numpy() == 1, table["sampling_odds"].to_numpy()
    rows = Contrast(
        table, is_case, odds, seen, sampling_odds, alternatives, usual_odds, _repeats(table)
    )
    return rows.where((seen >= _LEAST_SEEN) & ~is_audited(table))


def of_traffic(now: pa.Table, before: pa.Table) -> Contrast:
    """The cases are the later of two samples of decisions."""
    table = concat([now, before])
    is_case, side = np.arange(len(table)) < len(now), table["alert"].to_numpy()
    weight, ones = table["weight"].to_numpy(), np.ones(len(table))
    rows, decisions = (grid_total((is_case * 1, side), one, (2, 2)) for one in (ones, weight))
    # Each side has its own rate of sampling, in each period.
    rates = ratio(rows, decisions, 1) * decisions.sum(axis=1, keepdims=True)
    sampling_odds = ratio(rates[1], rates[0], 1).clip(1e-6)[side]
    return Contrast(table, is_case, ones, ones, sampling_odds, growth, 1.0, _repeats(table))


def _repeats(table: pa.Table) -> Floats:
    times = table["ts"].to_numpy()
    _, group, sizes = np.unique(table["score"].to_numpy(), return_inverse=True, return_counts=True)
    first, last = np.full(len(sizes), times.max(initial=0)), np.zeros(len(sizes), np.int64)
    np.minimum.at(first, group, times)
    np.maximum.at(last, group, times)
    # One batch gives each score within that long, to however many customers.
    is_one = (last - first <= _VISIT) & (np.ptp(times) > _VISIT if len(times) else False)
    return np.where(is_one, sizes, 1.0)[group]
