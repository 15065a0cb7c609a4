"""Slices that can be believed: not those that were always so, nor those that chance has picked."""

from math import log

import numpy as np

from baserate.arrays import Ints
from baserate.config import Model
from baserate.slices.conditions import Slice
from baserate.slices.contrast import Contrast
from baserate.slices.levels import Levels
from baserate.slices.search import Found, best_slice
from baserate.slices.standard import Standard, clumping

# Where a model has always been off, and by what factor on the odds.
Lifts = list[tuple[Slice, float]]

MOST_SLICES = 3
_MOST_STANDING_ERRORS = 8
# Chance alone puts a few cases together.
_LEAST_BURST = 2
# Rows that have not changed confirm a slice once in this many tries, at most.
CONFIRMS = log(500)
# A slice that is chosen again on all the rows must share this much with the confirmed one.
_SAME_SLICE = 0.4


def search(
    rows: Contrast, model: Model, blocks: Ints | None = None, fields: tuple[str, ...] = ()
) -> Found | None:
    """Net of the change in the whole, which is no slice's."""
    blocks = np.zeros(len(rows), np.int64) if blocks is None else blocks
    if not rows.is_case.any():
        return None
    return best_slice(Levels.of(rows.table, model, fields), rows.net_of(blocks).gains(), blocks)


def standing_errors(baseline: Contrast, model: Model) -> tuple[Lifts, bool]:
    """With whether bursts of positives passed for one."""
    lifts: Lifts = []
    while len(lifts) < _MOST_STANDING_ERRORS:
        found = search(baseline, model)
        if not found or found.evidence < found.cost:
            break
        burst = clumping(baseline, found.slice.holds(baseline.table))
        if burst >= _LEAST_BURST and found.evidence < burst * found.cost:
            return lifts, True
        lifts.append((found.slice, baseline.lift_of(found.slice)))
        baseline = baseline.lifted(lifts[-1:])
    return lifts, False


def confirmed_slices(
    rows: Contrast,
    baseline: Contrast | None,
    model: Model,
    standard: Standard,
    fields: tuple[str, ...] = (),
) -> list[Slice]:
    """The most telling first. Half of the ids choose each, and the other half must bear it out."""
    slices: list[Slice] = []
    for _ in range(MOST_SLICES):
        if not (best := search(rows, model, fields=fields)):
            break
        half = rows.table["key"].to_numpy() % 2 == 0
        for choosing in (half, ~half):
            found, others = (
                search(rows.where(choosing), model, fields=fields),
                rows.where(~choosing),
            )
            if found and standard.is_met(others, baseline, found.slice, CONFIRMS):
                is_same = overlap(rows, found.slice, best.slice) >= _SAME_SLICE
                best = best if is_same else found
                slices.append(best.slice)
                break
        else:
            if best.evidence < best.cost:
                break
        rows = rows.where(~best.slice.holds(rows.table))
    return slices


def overlap(rows: Contrast, one: Slice, other: Slice) -> float:
    """Of their cases: the intersection over the union."""
    first, second = (rows.is_case & each.holds(rows.table) for each in (one, other))
    return float((first & second).sum() / max((first | second).sum(), 1))
