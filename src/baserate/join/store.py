"""Rows by id hash: a few sorted runs, merged as they pile up."""

import math
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from baserate.events.batches import concat
from baserate.join.lookup import Probe
from baserate.join.run import Run

# Merging six runs at a time rewrites a row two or three times in its life.
_FAN_IN = 6
# Below this a run costs the same to search whatever its size, so all such runs are one tier.
_SMALL_RUN = 2_000
# A run this large is left alone, which bounds the memory and the pause that a merge takes.
_FULL_RUN = 300_000


class Store:
    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self.runs = list(runs)

    def add(self, table: pa.Table) -> None:
        if not table.num_rows:
            return
        run = Run.of(table)
        peers = [other for other in self.runs if _tier(other) == _tier(run)]
        if len(run) >= _FULL_RUN or len(peers) + 1 < _FAN_IN:
            self.runs.append(run)
        else:
            self.runs = [other for other in self.runs if other not in peers]
            self.add(concat([one.rows() for one in (*peers, run)]))

    def find(self, probe: Probe) -> list[pa.Table]:
        found = ((run, run.find(probe)) for run in self.runs)
        return [run.rows(rows) for run, rows in found if len(rows)]

    def expire(self, before: int) -> list[pa.Table]:
        """Clear out each run that is at least half expired, and return those rows' ids and times.

        Other expired rows linger, so readers must check times themselves.
        """
        expired = []
        for run in [run for run in self.runs if run.median_time < before]:
            if run in self.runs:  # An earlier remainder may have been merged with it.
                self.runs.remove(run)
                old = run.table["ts"].to_numpy() < before
                expired.append(run.table.select(["key", "check", "ts"]).filter(old))
                self.add(run.rows(np.flatnonzero(~old)))
        return expired


def _tier(run: Run) -> int:
    if len(run) >= _FULL_RUN:
        return -1
    return math.ceil(math.log(max(1, len(run) / _SMALL_RUN), _FAN_IN))
