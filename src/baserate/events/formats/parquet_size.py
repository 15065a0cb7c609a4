"""What a Parquet file will come to once it is read, found without reading it so."""

import io
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8}
# A text that shares its start with the one before must be unpacked to be measured.
_PREFIXED, _PREFIXED_ROWS, _ROWS = "DELTA_BYTE_ARRAY", 64, 65_536


def unpacks_to_over(limit: int, stream: io.BufferedIOBase, columns: Collection[str]) -> bool:
    """The index counts the values, but a text that is stored once may fill every row."""
    metadata = pq.read_metadata(stream)
    size, texts = 0, dict[str, int]()
    for index, chunk in _column_chunks(metadata, columns):
        path = chunk.path_in_schema
        if chunk.physical_type != "BYTE_ARRAY":
            width = _WIDTHS.get(chunk.physical_type) or metadata.schema.column(index).length
            size += chunk.num_values * width
        elif chunk.total_uncompressed_size > limit or chunk.num_values > limit:
            return True
        else:
            rows = _PREFIXED_ROWS if _PREFIXED in chunk.encodings else _ROWS
            texts[path] = min(rows, texts.get(path, rows))
    for path, rows in texts.items():
        coded = [path] if rows == _ROWS else None
        file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=coded)
        for batch in file.iter_batches(rows, columns=[path], use_threads=False):
            if (size := size + sum(map(_plain_bytes, batch.columns))) > limit:
                return True
    return size > limit


def row_bytes(metadata: pq.FileMetaData, columns: Collection[str]) -> float:
    """About what the mean row takes in memory."""
    sizes = (
        max(chunk.num_values * _WIDTHS["DOUBLE"], chunk.total_uncompressed_size)
        for _, chunk in _column_chunks(metadata, columns)
    )
    return float(sum(sizes) / max(metadata.num_rows, 1))


def _column_chunks(
    metadata: pq.FileMetaData, columns: Collection[str]
) -> Iterator[tuple[int, pq.ColumnChunkMetaData]]:
    paths = (metadata.schema.column(index).path for index in range(metadata.num_columns))
    within = tuple(f"{name}." for name in columns)
    wanted = [index for index, path in enumerate(paths) if f"{path}.".startswith(within)]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        yield from ((index, group.column(index)) for index in wanted)


def _plain_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return int(pc.sum(lengths).as_py() or 0) + len(array)
    if pa.types.is_struct(array.type):
        return sum(map(_plain_bytes, array.flatten()))
    return _plain_bytes(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)
