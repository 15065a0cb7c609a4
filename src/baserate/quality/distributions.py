"""A feature's histogram now beside the reference's, and the usual distances between the two."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, ratio, total
from baserate.counts.features import LEVELS, MISSING_LEVEL, Feature
from baserate.counts.names import MISSING, OTHER

_BINS = 10
# Half a decision in each bin keeps an empty one from making the distance infinite.
_SMOOTHING = 0.5


@dataclass(frozen=True)
class Distribution:
    """Decisions in the reference's deciles, or its main categories, and then the missing."""

    bins: list[str]
    reference: Floats
    current: Floats

    @classmethod
    def of(cls, feature: Feature, reference: Floats, current: Floats, hours: range) -> Self:
        """From counts by level; the `current` ones are of these hours."""
        if feature.categories is None:
            cuts = _cuts(reference[:MISSING_LEVEL])
            edges = [f"{edge:.4g}" for edge in feature.level_edge(cuts)]
            bins = [*(f"< {edge}" for edge in edges), f"≥ {edges[-1]}" if edges else "any value"]
            bin_of_level = np.searchsorted(cuts, np.arange(LEVELS), side="right")
        else:
            names = feature.names_of_levels(current, hours)
            both = ratio(reference, reference.sum(), 0) + ratio(current, current.sum(), 0)
            main = sorted(
                (level for level in names if both[level] > 0),
                key=lambda level: (-both[level], names[level]),
            )[:_BINS]
            bins = [*(names[level] for level in main), OTHER]
            bin_of_level = np.full(LEVELS, len(main))
            bin_of_level[main] = np.arange(len(main))
        bin_of_level[MISSING_LEVEL] = len(bins)
        counts = (total(bin_of_level, levels, len(bins) + 1) for levels in (reference, current))
        return cls([*bins, MISSING], *counts)

    def distances(self) -> dict[str, float]:
        """The population stability index, and the Jensen-Shannon distance from 0 to 1."""
        if not (self.reference.sum() and self.current.sum()):
            return {"psi": np.nan, "jensen_shannon": np.nan}
        used = self.reference + self.current > 0
        before, now = (
            (counts[used] + _SMOOTHING) / (counts[used] + _SMOOTHING).sum()
            for counts in (self.reference, self.current)
        )
        middle = (before + now) / 2
        divergence = (before @ np.log2(before / middle) + now @ np.log2(now / middle)) / 2
        return {
            "psi": float((now - before) @ np.log(now / before)),
            "jensen_shannon": float(np.sqrt(max(divergence, 0))),
        }


def _cuts(counts: Floats) -> Ints:
    """The first level of each bin but the lowest.

    A level that would fill a bin, as zero may, has one to itself, and the rest share the others:

    >>> _cuts(np.array([0, 970.0, *[1] * 27, 0])).tolist()
    [1, 2, 5, 8, 11, 14, 17, 20, 23, 26]
    """
    rest, alone = counts.clip(0), list[int]()
    while len(alone) < _BINS - 1 and rest.max() * (_BINS - len(alone)) >= rest.sum() > 0:
        alone.append(int(rest.argmax()))
        rest[alone[-1]] = 0
    bins = _BINS - len(alone) if rest.any() else 1
    ends = np.searchsorted(np.cumsum(rest) * bins, np.arange(1, bins) * rest.sum())
    cuts = np.unique([*alone, *(level + 1 for level in (*alone, *ends))]).astype(np.int64)
    return np.asarray(cuts[cuts < len(counts)])
