"""Which decision and which label stand for an id, whatever their order of arrival."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.events.batches import take
from baserate.sorting import order_of, order_of_hashes

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
NO_DECISION = -1


def number_ids(*tables: pa.Table) -> tuple[list[Rows], int]:
    """Number the distinct ids from 0: each table's rows' numbers, and how many there are."""
    key = np.concatenate([table["key"].to_numpy() for table in tables])
    check = np.concatenate([table["check"].to_numpy() for table in tables])
    order = order_of_hashes(key)
    starts = _starts(key.take(order))
    if (~starts & _starts(check.take(order))).any():
        order = np.lexsort((check, key))  # Two ids share a key: too rare to sort this way always.
        starts |= _starts(check[order])
    numbers = np.empty(len(order), np.intp)
    numbers[order] = np.cumsum(starts) - 1
    return np.split(numbers, np.cumsum([len(table) for table in tables])[:-1]), int(
        np.count_nonzero(starts)
    )


def standing_decisions(decisions: pa.Table, ids: Rows, id_count: int) -> Rows:
    """Each id's row: the earliest, then the highest score, then the first of identical rows."""
    standing = np.full(id_count, NO_DECISION, np.intp)
    standing[ids] = np.arange(len(ids))
    if np.count_nonzero(standing != NO_DECISION) < len(ids):
        contested = np.flatnonzero(np.bincount(ids).take(ids) > 1)
        rivals = take(decisions, contested)
        # The other columns settle what the time and score leave open, so that order never does.
        names = ["ts", "score", *sorted(set(rivals.column_names) - {"ts", "score"})]
        plain = pa.table([_plain(rivals[name]) for name in names], names)
        keys = [(name, "descending" if name == "score" else "ascending") for name in names]
        best_first = contested[pc.sort_indices(plain, keys).to_numpy()]
        _, first = np.unique(ids[best_first], return_index=True)
        standing[ids[best_first[first]]] = best_first[first]
    return standing


@dataclass(frozen=True)
class Labels:
    """Labels in the order in which they take over: by id, then time, a positive last in a tie."""

    row: Rows
    id: Rows
    time: NDArray[np.int64]
    value: NDArray[np.int8]

    @classmethod
    def of(cls, table: pa.Table, ids: Rows) -> Self:
        """Of identical labels only the first row is kept."""
        time, value = table["ts"].to_numpy(), table["label"].to_numpy()
        order = order_of(ids).astype(np.intp)
        if not _starts(ids[order]).all():
            order = np.lexsort((value, time, ids))
        labels = cls(order, ids[order], time[order], value[order])
        return labels.where(_starts(labels.id) | _starts(labels.time) | _starts(labels.value))

    def where(self, mask: Mask) -> Self:
        if mask.all():
            return self
        kept = np.flatnonzero(mask)
        return type(self)(self.row[kept], self.id[kept], self.time[kept], self.value[kept])

    def turns(self) -> tuple[Self, Self]:
        """The labels that change what stands, and those of them that overturn an earlier one."""
        first, differs = _starts(self.id), _starts(self.value)
        return self.where(first | differs), self.where(~first & differs)


def _starts(values: NDArray[Any]) -> Mask:
    """Where a run of equal values begins."""
    starts = np.ones(len(values), np.bool_)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column
