"""Rows by id hash: a few sorted runs, merged as they pile up."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Ints, Mask
from baserate.join.lookup import Probe
from baserate.join.run import PackedRows, Run

# Merging six runs at a time rewrites a row two or three times in its life.
_FAN_IN = 6
# Below this a run costs the same to search whatever its size, so all such runs are one tier.
_SMALL_RUN = 2_000
# A run this large is left alone, which bounds the memory and the pause that a merge takes.
_FULL_RUN = 300_000


@dataclass
class Store:
    runs: list[Run] = field(default_factory=list)

    @classmethod
    def of(cls, runs: Iterable[Run]) -> Self:
        store = cls()
        for run in runs:
            run.rows = store._packed_alike(run.rows)
            store.runs.append(run)
        return store

    def add(self, table: pa.Table) -> None:
        if table.num_rows:
            self._add([PackedRows.of(table)])

    def find(self, probe: Probe) -> list[pa.Table]:
        found = [run.rows.take(rows) for run in self.runs if len(rows := run.find(probe))]
        return [part.table() for part in PackedRows.together(found)]

    def expire(self, before: int, is_before: Callable[[Ints, int], Mask]) -> list[pa.Table]:
        """Clear out each run that is at least half expired, and return those rows' ids and times.

        Other expired rows linger, so readers must check times themselves.
        """
        expired = []
        for run in [run for run in self.runs if run.median_time < before]:
            # An earlier remainder may have been merged with it.
            if run in self.runs and is_before(run.sampled_times, before).mean() >= 0.5:
                self.runs.remove(run)
                packed = run.rows.packed
                old = is_before(packed["ts"], before)
                ids = {"key": run.rows.keys, "check": packed["check"], "ts": packed["ts"]}
                expired.append(pa.table({name: column[old] for name, column in ids.items()}))
                if not old.all():
                    self._add([run.rows.take(np.flatnonzero(~old))])
        return expired

    def _add(self, parts: list[PackedRows]) -> None:
        run = Run.of(parts)
        run.rows = self._packed_alike(run.rows)
        peers = [other for other in self.runs if _tier(other) == _tier(run)]
        if len(run) >= _FULL_RUN or len(peers) + 1 < _FAN_IN:
            self.runs.append(run)
        else:
            self.runs = [other for other in self.runs if other not in peers]
            self._add([one.rows for one in (*peers, run)])

    def _packed_alike(self, rows: PackedRows) -> PackedRows:
        """Equal packings become one object, so that telling them apart costs nothing later."""
        known = dict.fromkeys(run.rows.packing for run in self.runs)
        return replace(rows, packing=next(filter(rows.packing.matches, known), rows.packing))


def _tier(run: Run) -> int:
    if len(run) >= _FULL_RUN:
        return -1
    return math.ceil(math.log(max(1, len(run) / _SMALL_RUN), _FAN_IN))
