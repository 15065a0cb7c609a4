"""The slice with the most evidence, net of what it takes to describe: a beam search.

Each row brings a log likelihood ratio, so a slice's is a sum, and the best values of one field are
found in one pass (Neill's subset scan). The cost of a description is its log prior odds against.
"""

from dataclasses import dataclass
from math import lgamma, log
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from baserate.arrays import Ints
from baserate.slices.conditions import Slice
from baserate.slices.levels import LAST_LEVEL, LEVELS, Choice, Levels

MOST_CONDITIONS = 3
# Each condition of a pocket alone is weak, and need not be the best of its step.
_BEAM = 5
# Neighbouring cuts choose nearly the same rows, so a field has about this many distinct ones.
_CUT_COST = log(12)
# With much evidence, a condition that merely trims the edge would pay for itself, and mislead.
_BREVITY = 0.03
_ONE = np.uint64(1)
_BEST = np.dtype([("net", "f8"), ("cost", "f8"), ("bits", "u8"), ("window", "i8")])


@dataclass(frozen=True)
class Found:
    slice: Slice
    window: int  # It holds the blocks up to this one.
    evidence: float  # A log likelihood ratio, under the best alternative.
    cost: float


@dataclass(frozen=True)
class _Candidate:
    net: float
    choice: Choice
    costs: dict[int, float]  # By field.
    window: int


def best_slice(levels: Levels, gains: NDArray[np.float32], blocks: Ints) -> Found | None:
    """`gains` is by row and alternative. The windows that are tried all begin with block 0."""
    if not (levels.columns and len(gains)):
        return None
    search = _Search(levels, gains, blocks)
    beam = search.extensions({}, {})
    best = beam[:1]
    for _ in range(MOST_CONDITIONS - 1):
        longer = (one for parent in beam for one in search.extensions(parent.choice, parent.costs))
        ranked = sorted(longer, key=lambda one: one.net)
        beam = [*{frozenset(one.choice): one for one in ranked}.values()]
        beam = sorted(beam, key=lambda one: -one.net)[:_BEAM]
        best += beam[:1]
    if not best:
        return None
    found = max(map(search.polished, sorted(best, key=_merit)[-2:]), key=_merit)
    cost = _cost(found.costs) + log(gains.shape[1] * search.windows)
    return Found(levels.slice(found.choice), found.window, found.net + _cost(found.costs), cost)


def _merit(one: _Candidate) -> float:
    return one.net - _BREVITY * len(one.choice) * max(one.net, 0)


def _cost(costs: dict[int, float]) -> float:
    return sum(costs.values()) - lgamma(len(costs) + 1)  # Their order does not matter.


class _Search:
    def __init__(self, levels: Levels, gains: NDArray[np.float32], blocks: Ints) -> None:
        self._codes, self._gains, self._blocks = levels.codes, gains, blocks
        self.windows = int(blocks.max()) + 1
        self._categories = np.array([len(names or ()) for names in levels.categories])
        self._field_cost = log(len(levels.columns))
        self._extended: dict[frozenset[tuple[int, int]], list[_Candidate]] = {}

    def extensions(self, choice: Choice, costs: dict[int, float]) -> list[_Candidate]:
        """The best few with one more condition, each on another field, the best first."""
        if (key := frozenset(choice.items())) not in self._extended:
            best, found = self._best_by_field(choice), []
            for field in np.argsort(-best["net"], kind="stable")[:_BEAM].tolist():
                net, cost, bits, window = best[field].item()
                if bits:
                    own = costs | {field: cost + self._field_cost}
                    longer = choice | {field: bits}
                    found.append(_Candidate(net + cost - _cost(own), longer, own, window))
            self._extended[key] = found
        return self._extended[key]

    def _best_by_field(self, choice: Choice) -> NDArray[Any]:
        inside = np.ones(len(self._gains), bool)
        for field, bits in choice.items():
            allowed = np.uint64(bits) >> np.arange(LEVELS, dtype=np.uint64) & _ONE == _ONE
            inside &= allowed.take(self._codes[field])
        others = np.array([one for one in range(len(self._codes)) if one not in choice], np.int64)
        best = np.full(len(self._codes), np.array((-np.inf, 0, 0, 0), _BEST))
        sums = np.empty((self.windows, LEVELS, self._gains.shape[1]), np.float32)
        rows = np.flatnonzero(inside)
        _best_conditions(
            self._codes, self._gains, self._blocks, self._categories, others, rows, sums, best
        )
        return best

    def polished(self, one: _Candidate) -> _Candidate:
        """An early condition was chosen on rows that the later ones have since left out."""
        for _ in range(MOST_CONDITIONS):
            rivals = []
            for dropped in one.choice:
                choice = {field: bits for field, bits in one.choice.items() if field != dropped}
                rivals += self.extensions(choice, {field: one.costs[field] for field in choice})[:1]
            best = max(rivals, key=lambda rival: rival.net, default=one)
            if best.net <= one.net or best.choice == one.choice:
                break
            one = best
        return one


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _best_conditions(
    codes: NDArray[np.uint8],
    gains: NDArray[np.float32],
    blocks: Ints,
    categories: Ints,
    fields: Ints,
    rows: Ints,
    sums: NDArray[np.float32],
    best: NDArray[Any],
) -> None:
    """Fill in each of these fields' `_BEST` condition among these rows. `sums` is scratch."""
    windows, _, alternatives = sums.shape
    for field in fields:
        sums.fill(0)
        for row in rows:
            for alternative in range(alternatives):
                sums[blocks[row], codes[field, row], alternative] += gains[row, alternative]
        for block in range(windows):
            for alternative in range(alternatives):
                by_level = sums[block, :, alternative]
                for level in range(LEVELS if block else 0):
                    by_level[level] += sums[block - 1, level, alternative]
                if categories[field]:
                    own = _best_values(by_level, categories[field])
                else:
                    own = _best_range(by_level)
                if own[0] > best[field].net:
                    best[field].net, best[field].cost, best[field].bits = own
                    best[field].window = block


@njit(cache=True)  # type: ignore[untyped-decorator]
def _best_values(by_level: NDArray[np.float32], count: int) -> tuple[float, float, np.uint64]:
    each, best = log(count), 0
    for level in range(count):
        best = level if by_level[level] > by_level[best] else best
    net, cost, bits = 0.0, 0.0, np.uint64(0)
    for level in range(count):
        if by_level[level] > each or level == best:
            net, cost = net + by_level[level] - each, cost + each
            bits |= _ONE << np.uint64(level)
    if count == 1 or cost > each * (count - 0.5):  # Every value is no condition.
        return -np.inf, 0.0, np.uint64(0)
    return net, cost, bits


@njit(cache=True)  # type: ignore[untyped-decorator]
def _best_range(by_level: NDArray[np.float32]) -> tuple[float, float, np.uint64]:
    """Kadane's algorithm, in which an end that is not the field's own costs a cut."""
    lowest, highest = 0, LAST_LEVEL - 1
    while lowest < highest and by_level[lowest] == 0:
        lowest += 1
    while highest > lowest and by_level[highest] == 0:
        highest -= 1
    net, first, last = -np.inf, LAST_LEVEL, LAST_LEVEL
    if by_level[LAST_LEVEL] and by_level[lowest]:
        net = by_level[LAST_LEVEL] - _CUT_COST
    running, start = 0.0, lowest
    for level in range(lowest, highest + 1):
        if running < -_CUT_COST and by_level[level]:
            running, start = -_CUT_COST, level
        running += by_level[level]
        ended = running - _CUT_COST * (level < highest)
        if ended > net and by_level[level] and (start > lowest or level < highest):
            net, first, last = ended, start, level
    if first == LAST_LEVEL:
        return net, _CUT_COST, (_ONE << np.uint64(LAST_LEVEL)) * np.uint64(net > -np.inf)
    cost = _CUT_COST * ((first > lowest) + (last < highest))
    first, last = first * (first > lowest), last if last < highest else LAST_LEVEL - 1
    return net, cost, (_ONE << np.uint64(last + 1)) - (_ONE << np.uint64(first))
