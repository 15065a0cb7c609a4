"""A run's text columns on disk: a byte or two a row for all of them, where few mixes occur."""

import numpy as np
import pyarrow as pa

from baserate.events.batches import as_text_columns, take
from baserate.sorting import number_keys

# One dictionary column, whose values are the mixes of texts that the rows have.
_MIX = "texts"
# With fewer rows than this to a mix, listing the mixes would save little.
_ROWS_PER_MIX = 20


def pack(table: pa.Table) -> pa.Table:
    names = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    if len(names) > 1:
        table = _mixed(table, names)
    return pa.table([_narrow(column) for column in table.columns], table.column_names)


def unpack(table: pa.Table) -> pa.Table:
    """Rows of a packed table, as they were before."""
    if _MIX in table.column_names:
        mix = table[_MIX].combine_chunks()
        table = table.drop_columns(_MIX)
        for name, column in zip(mix.dictionary.type.names, mix.dictionary.flatten(), strict=True):
            table = table.append_column(name, column.take(mix.indices))
    return as_text_columns(table)


def _mixed(table: pa.Table, names: list[str]) -> pa.Table:
    mixes, mix = np.zeros(1, np.int64), np.zeros(len(table), np.int64)
    for name in names:
        column = table[name].combine_chunks()
        codes = column.indices.fill_null(len(column.dictionary)).to_numpy()
        mixes, mix = number_keys(mix * (len(column.dictionary) + 1) + codes)
        if len(mixes) * _ROWS_PER_MIX > len(table):
            return table
    examples = np.empty(len(mixes), np.intp)
    examples[mix] = np.arange(len(table))
    texts = take(table.select(names), examples).to_struct_array().combine_chunks()
    return table.drop_columns(names).append_column(_MIX, pa.DictionaryArray.from_arrays(mix, texts))


def _narrow(column: pa.ChunkedArray) -> pa.Array:
    column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not pa.types.is_dictionary(column.type):
        return column
    index = pa.from_numpy_dtype(np.min_scalar_type(-len(column.dictionary) - 1))
    return pa.DictionaryArray.from_arrays(column.indices.cast(index), column.dictionary, safe=False)
