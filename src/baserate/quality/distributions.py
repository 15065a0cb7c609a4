"""A feature's histogram now beside the reference's, and the usual distances between the two."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from baserate.arrays import Floats, ratio, total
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
    def of(cls, feature: Feature, reference: Floats, current: Floats) -> Self:
        """From counts by level."""
        if feature.categories is None:
            shares = ratio(np.cumsum(reference[:MISSING_LEVEL]), reference[:MISSING_LEVEL].sum(), 0)
            cuts = np.unique(np.searchsorted(shares, np.arange(1, _BINS) / _BINS)) + 1
            cuts = cuts[cuts < MISSING_LEVEL]
            edges = [f"{edge:.4g}" for edge in feature.level_edge(cuts)]
            bins = [*(f"< {edge}" for edge in edges), f"≥ {edges[-1]}" if edges else "any value"]
            bin_of_level = np.searchsorted(cuts, np.arange(LEVELS), side="right")
        else:
            names = feature.categories.names
            both = ratio(reference, reference.sum(), 0) + ratio(current, current.sum(), 0)
            main = sorted(
                np.flatnonzero(both[1 : len(names)]) + 1,
                key=lambda code: (-both[code], names[code]),
            )[:_BINS]
            bins = [*(names[code] for code in main), OTHER]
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
