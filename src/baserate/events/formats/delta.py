"""The rows that a Delta table has now. Its files also hold those that were removed."""

from collections.abc import Iterator

import pyarrow as pa

from baserate.errors import BaserateError
from baserate.events.fields import Field
from baserate.events.formats.chunks import TableChunk, table_chunks
from baserate.events.formats.table_columns import needed_columns

# One thread keeps the rows in one order, and with it their positions.
_IN_ORDER = {"datafusion.execution.target_partitions": "1"}


def delta_chunks(path: str, fields: list[Field]) -> Iterator[TableChunk]:
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise BaserateError(
            f"{path} is a Delta table; to read it, install the extra: pip install '.[delta]'"
        ) from None
    try:
        table = DeltaTable(path)
        names = [column.name for column in table.schema().fields]
        rows = table.scan(needed_columns(fields, names) or None, session_config=_IN_ORDER)
        yield from table_chunks(pa.RecordBatchReader.from_stream(rows), names)
    except Exception as error:  # deltalake raises its own errors, the system's and plain ones.
        raise BaserateError(f"cannot read the Delta table {path}: {error}") from None
