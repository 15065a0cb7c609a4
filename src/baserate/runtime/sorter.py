"""Puts batches in time order through files on disk, so that memory does not grow with the input."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from baserate.arrays import Ints
from baserate.counts.frontier import Frontier
from baserate.events.batches import merge, take
from baserate.events.rows import Batch

# Rows in a file and in a step: enough that a step's fixed costs vanish, and some tens of MB.
STEP_ROWS = 200_000
# Fewer if they are wide. Every label is as wide as its decision once it is joined.
_STEP_BYTES = 32 << 20
# One time in this many is kept in memory, to choose the steps' ends from.
_SAMPLE_EVERY = 1_000
_END_OF_TIME = 1 << 62


@dataclass(frozen=True)
class _Spill:
    path: Path
    are_labels: bool
    classifier: str
    first: int
    last: int

    def between(self, start: int, end: int) -> Batch:
        with pa.memory_map(str(self.path)) as file:
            table = pa.ipc.open_file(file).read_all()
            first, last = np.searchsorted(table["ts"].to_numpy(), [start, end])
            rows = {self.classifier: take(table, np.arange(first, last))}
        return Batch(labels=rows) if self.are_labels else Batch(decisions=rows)


class Sorter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: list[Batch] = []
        self._held_rows = 0
        self.step_rows = STEP_ROWS
        self._spills: list[_Spill] = []
        self._sample: list[Ints] = []
        self.rows = 0
        self.notes: dict[str, Counter[str]] = {}
        self._latest_decisions = defaultdict[str, Frontier](Frontier)

    @property
    def last_decision(self) -> int:
        return max((one.time() or 0 for one in self._latest_decisions.values()), default=0)

    def add(self, batch: Batch) -> None:
        rows = count_rows(batch)
        for name, table in batch.decisions.items():
            self._latest_decisions[name].add(table["ts"].to_numpy())
            fitting = _STEP_BYTES * len(table) // max(table.nbytes, 1) or STEP_ROWS
            self.step_rows = min(self.step_rows, max(fitting, _SAMPLE_EVERY))
        for name, noted in batch.notes.items():
            self.notes.setdefault(name, Counter()).update(noted)
        self._held.append(Batch(batch.decisions, batch.labels))
        self._held_rows, self.rows = self._held_rows + rows, self.rows + rows
        if self._held_rows >= self.step_rows:
            self._spill()

    def steps(self) -> Iterator[tuple[Batch, int]]:
        """Each batch, with the time before which every row has now been given."""
        if not self._spills:
            yield merge(self._held), _END_OF_TIME
            return
        self._spill()
        times = np.sort(np.concatenate(self._sample))
        ends = np.unique(times[:: self.step_rows // _SAMPLE_EVERY][1:])
        for start, end in pairwise([0, *ends.tolist(), _END_OF_TIME]):
            inside = (one for one in self._spills if one.first < end and one.last >= start)
            yield merge(spill.between(start, end) for spill in inside), end

    def _spill(self) -> None:
        batch, self._held, self._held_rows = merge(self._held), [], 0
        for are_labels, tables in ((False, batch.decisions), (True, batch.labels)):
            for name, table in tables.items():
                times = table["ts"].to_numpy()
                if not len(times):
                    continue
                if (np.diff(times) < 0).any():
                    order = np.argsort(times, kind="stable")
                    table, times = take(table, order), times[order]
                path = self._folder / f"{len(self._spills)}.spill"
                with pa.ipc.new_file(str(path), table.schema) as writer:
                    writer.write_table(table)
                self._spills.append(_Spill(path, are_labels, name, int(times[0]), int(times[-1])))
                self._sample.append(times[::_SAMPLE_EVERY].copy())


def count_rows(batch: Batch) -> int:
    return sum(len(table) for table in (*batch.decisions.values(), *batch.labels.values()))
