"""A table's rows as fixed-width records, so that a stored row is one read of memory or disk."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.events.batches import as_text_columns
from baserate.events.rows import TEXT
from baserate.events.values.cells import whole

Packed = NDArray[np.void]

_WORD_BITS = 64


@dataclass(frozen=True)
class _Text:
    """Where a text's code is. Code 0 is null, and the rest follow the sorted `values`."""

    values: pa.Array
    word: str
    shift: int

    @property
    def bits(self) -> int:
        return len(self.values).bit_length()


@dataclass(frozen=True, eq=False)
class Packing:
    """`template` has no rows, but the columns, and each text column's values as its dictionary."""

    template: pa.RecordBatch

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        columns = [_no_rows(column) for column in table.columns]
        return cls(pa.RecordBatch.from_arrays(columns, table.column_names))

    def matches(self, other: Self) -> bool:
        return self.template.schema == other.template.schema and all(
            text.values.equals(other._texts[name].values) for name, text in self._texts.items()
        )

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        numbers = [one for one in self.template.schema if one.type != TEXT]
        largest = {text.word: (1 << text.shift + text.bits) - 1 for text in self._texts.values()}
        return np.dtype(
            [(one.name, one.type.to_pandas_dtype()) for one in numbers]
            + [(word, np.min_scalar_type(value)) for word, value in largest.items()]
        )

    def pack(self, table: pa.Table) -> Packed:
        """A missing number becomes NaN."""
        packed = np.zeros(len(table), self.dtype)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if text := self._texts.get(name):
                column = whole(column)
                codes = np.append(1 + pc.index_in(column.dictionary, text.values).to_numpy(), 0)
                codes = (codes.astype(np.uint64) << text.shift).astype(self.dtype[text.word])
                indices = column.indices.fill_null(-1) if column.null_count else column.indices
                packed[text.word] |= codes.take(indices.to_numpy())
            else:
                packed[name] = column.to_numpy()
        return packed

    def unpack(self, packed: Packed) -> pa.Table:
        columns = []
        for name in self.template.schema.names:
            if text := self._texts.get(name):
                codes = (packed[text.word] >> text.shift & (1 << text.bits) - 1).astype(np.int32)
                indices = pa.array(codes - 1, mask=None if codes.all() else codes == 0)
                columns.append(pa.DictionaryArray.from_arrays(indices, text.values, safe=False))
            else:
                columns.append(pa.array(packed[name].copy()))
        return as_text_columns(pa.Table.from_arrays(columns, schema=self.template.schema))

    @cached_property
    def _texts(self) -> dict[str, _Text]:
        """Codes share words, so a few small vocabularies take one byte in all."""
        texts, word, used = {}, 0, 0
        for name, column in zip(self.template.schema.names, self.template.columns, strict=True):
            if column.type == TEXT:
                bits = len(column.dictionary).bit_length()
                if used + bits >= _WORD_BITS:
                    word, used = word + 1, 0
                texts[name] = _Text(column.dictionary, f"texts {word}", used)
                used += bits
        return texts


def _no_rows(column: pa.ChunkedArray) -> pa.Array:
    """Sorted texts make runs of the same traffic alike, whichever text each met first."""
    if column.type != TEXT:
        return pa.nulls(0, column.type)
    return pa.DictionaryArray.from_arrays(
        pa.nulls(0, TEXT.index_type), whole(column).dictionary.sort()
    )
