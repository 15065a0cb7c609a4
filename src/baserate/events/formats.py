"""A stream of bytes in any supported format, as chunks of raw records."""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Literal

import msgspec
import pyarrow as pa

from baserate.errors import BaserateError
from baserate.events.chunks import Chunk, JsonChunk, TableChunk, numbered, split_lines
from baserate.events.csv_chunks import csv_chunks
from baserate.events.fields import Field
from baserate.events.limits import MAX_DOCUMENT_BYTES
from baserate.events.table_columns import needed_columns

TextFormat = Literal["json", "csv"]

BLOCK_BYTES = 8 << 20
ROWS_AT_ONCE = 65_536
_PARQUET, _AVRO, _GZIP, _ZIP = b"PAR1", b"Obj\x01", b"\x1f\x8b", b"PK\x03\x04"


def read_stream(
    stream: "io.BufferedReader[Any]",
    source: str,
    fields: list[Field],
    encoding: str = "utf-8",
    text_format: TextFormat | None = None,
) -> Iterator[Chunk]:
    """The first bytes tell the format. `fields` spares reading other columns; empty, all are."""
    try:
        plain: io.BufferedReader | gzip.GzipFile = stream
        if stream.peek(len(_GZIP)).startswith(_GZIP):
            plain = gzip.GzipFile(fileobj=stream)
        start = plain.peek(len(_PARQUET))
        if start.startswith(_PARQUET):
            yield from _parquet_chunks(plain, fields)
        elif start.startswith(_AVRO):
            yield from _avro_chunks(plain, source)
        elif start.startswith(_ZIP):
            raise BaserateError(f"{source} is a workbook or a zip archive; save it as CSV")
        else:
            yield from _text_chunks(_blocks(plain, encoding), source, fields, text_format)
    except UnicodeError as error:
        raise BaserateError(
            f"{source} is not {encoding} text ({error}); check `encoding`"
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise BaserateError(f"cannot read {source}: {error}") from None


def _parquet_chunks(stream: io.BufferedIOBase, fields: list[Field]) -> Iterator[TableChunk]:
    import pyarrow.parquet

    # Parquet's index is at its end, which a pipe cannot go back from.
    whole = stream if stream.seekable() else io.BytesIO(stream.read())
    file = pyarrow.parquet.ParquetFile(whole, buffer_size=1 << 20, pre_buffer=False)
    names = file.schema_arrow.names
    columns = (needed_columns(fields, names) or names[:1]) if fields else None
    first = 1
    for rows in file.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False):
        yield TableChunk(pa.Table.from_batches([rows]), numbered(first, len(rows)), names)
        first += len(rows)


def _avro_chunks(stream: io.BufferedIOBase, source: str) -> Iterator[JsonChunk]:
    import fastavro

    first = 1
    try:
        texts = map(msgspec.json.encode, fastavro.reader(stream))  # type: ignore[arg-type]
        while some := list(islice(texts, ROWS_AT_ONCE // 4)):
            yield JsonChunk(some, numbered(first, len(some)))
            first += len(some)
    except Exception as error:  # fastavro has no error type of its own for damaged data.
        raise BaserateError(f"cannot read {source} past record {first - 1}: {error!r}") from None


def _blocks(stream: io.BufferedIOBase, encoding: str) -> Iterator[bytes]:
    """UTF-8 in blocks of whole lines that end in LF. A line over the limit is cut just past it."""
    if encoding != "utf-8":
        stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
    pending = b""
    while block := stream.read(BLOCK_BYTES):
        if b"\n" not in block and b"\r" in block[:-1]:
            block = block.replace(b"\r", b"\n")
        end = block.rfind(b"\n") + 1
        if end:
            yield pending + block[:end] if pending else block[:end]
            pending = block[end:]
        else:
            pending = (pending + block)[: MAX_DOCUMENT_BYTES + 1]
    if pending:
        yield pending


def _text_chunks(
    blocks: Iterator[bytes], source: str, fields: list[Field], text_format: TextFormat | None
) -> Iterator[Chunk]:
    first = next(blocks, b"").removeprefix(b"\xef\xbb\xbf")
    start = first[:4096].lstrip()
    blocks = chain([first], blocks)
    if not first.strip():
        return
    if b"\0" in start[:4]:
        raise BaserateError(f"{source} is not UTF-8 text; for UTF-16, set the input's `encoding`")
    if text_format == "csv" or not (text_format or start.startswith((b"{", b"["))):
        yield from csv_chunks(blocks, source, fields)
        return
    line = 1
    for block in blocks:
        yield split_lines(block, line)
        line += block.count(b"\n")
