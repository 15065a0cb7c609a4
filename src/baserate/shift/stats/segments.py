"""The segments that are judged, and how they overlap."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, total
from baserate.counts.names import Conditions, Segments
from baserate.counts.table import Entries
from baserate.counts.tallies import TALLY
from baserate.counts.timeline import HOURLY
from baserate.counts.views import Tally

# A segment with fewer decisions than this in the reference has insufficient data for a verdict.
MIN_REFERENCE_DECISIONS = 100
# Only the largest are judged, which bounds an evaluation's time and memory.
MAX_JUDGED_SEGMENTS = 2_500


@dataclass(frozen=True)
class TestedSegments:
    """In order of code, so those with feature sums come first, and `all` before them."""

    codes: Ints
    names: list[str]
    conditions: list[Conditions]
    shares: Floats

    @classmethod
    def of(cls, decided: Tally, segments: Segments) -> Self:
        names = segments.names
        sizes = total(decided.segment, decided.count, len(names))
        codes = np.flatnonzero(sizes >= MIN_REFERENCE_DECISIONS)
        largest = sorted(codes.tolist(), key=lambda code: (-sizes[code], code > 0, names[code]))
        codes = np.array(sorted(largest[:MAX_JUDGED_SEGMENTS]), np.int64)
        return cls._named(codes, sizes[codes] / max(sizes[0], 1), segments)

    @classmethod
    def _named(cls, codes: Ints, shares: Floats, segments: Segments) -> Self:
        names = [segments.names[code] for code in codes]
        return cls(codes, names, [segments.conditions[code] for code in codes], shares)

    def including(self, shares: dict[int, float], segments: Segments) -> Self:
        """With more segments, which are given by their codes."""
        shares = dict(zip(self.codes.tolist(), self.shares.tolist(), strict=True)) | shares
        codes = sorted(shares)
        return self._named(np.array(codes), np.array([shares[code] for code in codes]), segments)

    def only(self, index: int) -> Self:
        own = slice(index, index + 1)
        return type(self)(self.codes[own], self.names[own], self.conditions[own], self.shares[own])

    def __len__(self) -> int:
        return len(self.codes)

    def below(self, code: int) -> int:
        return int(np.searchsorted(self.codes, code))

    @cached_property
    def indexes(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def positions(self) -> Ints:
        """By segment code: its index here, or -1."""
        positions = np.full(TALLY.limit("segment"), -1)
        positions[self.codes] = np.arange(len(self))
        return positions

    def select(self, entries: Entries) -> tuple[Entries, Ints, Ints]:
        """The hourly entries of judged segments, with their hours and indexes."""
        index = self.positions[HOURLY.unpack(entries.keys, "segment")]
        if (index < 0).any():
            entries, index = entries[index >= 0], index[index >= 0]
        return entries, HOURLY.unpack(entries.keys, "hour"), index

    def overlap(self, index: int) -> Floats:
        """The share of one segment's decisions in each segment, were the fields independent."""
        if index not in self._overlaps:
            own = self._conditions[index]
            shares = [
                self._share_within(own, other, share)
                for other, share in zip(self._conditions, self.shares, strict=True)
            ]
            self._overlaps[index] = np.array(shares)
        return self._overlaps[index]

    def _share_within(self, own: dict[str, str], other: dict[str, str], share: float) -> float:
        if any(own.get(field, value) != value for field, value in other.items()):
            return 0.0
        common = {field: value for field, value in other.items() if field in own}
        return min(1.0, share / self._share_of.get(frozenset(common.items()), 1.0))

    @cached_property
    def _overlaps(self) -> dict[int, Floats]:
        return {}

    @cached_property
    def _conditions(self) -> list[dict[str, str]]:
        return [dict(own) for own in self.conditions]

    @cached_property
    def _share_of(self) -> dict[frozenset[tuple[str, str]], float]:
        pairs = zip(self._conditions, self.shares, strict=True)
        return {frozenset(conditions.items()): share for conditions, share in pairs}
