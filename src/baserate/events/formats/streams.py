"""A stream of bytes in any supported format, as chunks of raw records."""

import codecs
import gzip
import io
import json
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, Literal

import msgspec
import pyarrow as pa

from baserate.errors import BaserateError
from baserate.events.fields import Field
from baserate.events.formats.chunks import Chunk, JsonChunk, TableChunk, split_lines, table_chunks
from baserate.events.formats.csv_chunks import csv_chunks
from baserate.events.formats.json_dialects import decode_leniently
from baserate.events.formats.table_columns import needed_columns
from baserate.events.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_BYTES
from baserate.events.values.cells import NOT_UTF8_TEXT

TextFormat = Literal["json", "csv"]

BLOCK_BYTES = 8 << 20
ROWS_AT_ONCE = 65_536
_TABLE_BYTES = 64 << 20  # With long embeddings, that is far fewer rows.
_COLUMN_BUFFER_BYTES = 1 << 20
_TELLING_BYTES = 4096
# Even of the largest records, this many fit in memory.
_MEASURED_AT_ONCE = 64
_JSON_DOCUMENT = re.compile(rb'\[\s*\{|\{\s*\n\s+"')
_PARQUET, _AVRO, _GZIP = b"PAR1", b"Obj\x01", b"\x1f\x8b"
_NOT_READ = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or a zip archive; save it as CSV",
    rb"\xfd7zXZ": "compressed with xz; unpack it, or use gzip or zstd",
    rb"ARROW1|ORC[^\0]*\0": "an Arrow or ORC file; write it as Parquet, or use the Python API",
}
_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"BZh": "bz2"}
# Where one JSON object ends and the next begins. Inside a string, `}{"` would be its end, and only
# these marks could follow.
BETWEEN_OBJECTS = re.compile(rb'\}[ \t]*\{(?=\s*"[^,:}\]\s])')


def read_stream(
    stream: "io.BufferedReader[Any]",
    source: str,
    fields: list[Field],
    encoding: str = "utf-8",
    text_format: TextFormat | None = None,
    max_unpacked: int | None = None,
    max_records: int | None = None,
) -> Iterator[Chunk]:
    """The first bytes tell the format. `fields` spares reading other columns; empty, all are."""
    try:
        if max_unpacked:
            stream = _within_limit(stream.read(), source, max_unpacked)
        plain = _unpacked(stream)
        start = plain.peek(len(_PARQUET))
        if start.startswith(_PARQUET):
            yield from _parquet_chunks(plain, source, fields, max_unpacked, max_records)
        elif start.startswith(_AVRO):
            yield from _avro_chunks(plain, source, max_unpacked)
        elif kinds := [kind for magic, kind in _NOT_READ.items() if re.match(magic, start)]:
            raise BaserateError(f"{source} is {kinds[0]}")
        else:
            yield from _text_chunks(_blocks(plain, encoding), source, fields, text_format)
    except UnicodeError as error:
        raise BaserateError(
            f"{source} is not {encoding} text ({error}); check `encoding`"
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise BaserateError(f"cannot read {source}: {error}") from None


def _unpacked(stream: "io.BufferedReader[Any]") -> "io.BufferedReader[Any] | gzip.GzipFile":
    start = stream.peek(_TELLING_BYTES)
    if start.startswith(_GZIP):
        return gzip.GzipFile(fileobj=stream)
    codec = next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)
    return io.BufferedReader(pa.CompressedInputStream(stream, codec)) if codec else stream


def _within_limit(data: bytes, source: str, limit: int) -> "io.BufferedReader[Any]":
    if data.startswith((_GZIP, *_CODECS)):
        plain, size = _unpacked(io.BufferedReader(io.BytesIO(data))), 0
        while block := plain.read(BLOCK_BYTES):
            if (size := size + len(block)) > limit:
                raise _too_large(source, limit)
    return io.BufferedReader(io.BytesIO(data))


def _too_large(source: str, limit: int) -> BaserateError:
    return BaserateError(f"{source} unpacks to over {limit:,} bytes; split it")


def too_many(source: str, limit: int) -> BaserateError:
    return BaserateError(
        f"{source} has over {limit:,} records, the most for the fields that are read; split it"
    )


def _parquet_chunks(
    stream: io.BufferedIOBase,
    source: str,
    fields: list[Field],
    max_unpacked: int | None,
    max_records: int | None,
) -> Iterator[TableChunk]:
    import pyarrow.parquet

    from baserate.events.formats.parquet_size import row_bytes, unpacks_to_over

    # Parquet's index is at its end, which a pipe or a compressed file cannot go back from.
    whole = (
        stream
        if isinstance(stream, io.BufferedReader) and stream.seekable()
        else io.BytesIO(stream.read())
    )
    # Each column has a buffer of its own.
    buffer = min(_COLUMN_BUFFER_BYTES, _TABLE_BYTES // max(len(fields), 1))
    file = pyarrow.parquet.ParquetFile(whole, buffer_size=buffer, pre_buffer=False)
    names = file.schema_arrow.names
    columns = (needed_columns(fields, names) or names[:1]) if fields else None
    if max_records and file.metadata.num_rows > max_records:
        raise too_many(source, max_records)
    if max_unpacked and unpacks_to_over(max_unpacked, whole, columns or names):
        raise _too_large(source, max_unpacked)
    fitting = _TABLE_BYTES / max(row_bytes(file.metadata, columns or names), 1)
    rows = min(math.ceil(fitting), ROWS_AT_ONCE)
    return table_chunks(file.iter_batches(rows, columns=columns, use_threads=False), names)


def _avro_chunks(
    stream: io.BufferedIOBase, source: str, max_unpacked: int | None
) -> Iterator[JsonChunk]:
    import fastavro

    first, size = 1, 0
    try:
        texts = map(msgspec.json.encode, fastavro.reader(stream))  # type: ignore[arg-type]
        while some := _next_block(texts):
            if max_unpacked and (size := size + sum(map(len, some))) > max_unpacked:
                raise _too_large(source, max_unpacked)
            yield JsonChunk.of(some, first)
            first += len(some)
    except BaserateError:
        raise
    except Exception as error:  # fastavro has no error type of its own for damaged data.
        raise BaserateError(f"cannot read {source} past record {first - 1}: {error}") from None


def _next_block(texts: Iterator[bytes]) -> list[bytes]:
    block, size = list[bytes](), 0
    while size < BLOCK_BYTES and (some := list(islice(texts, _MEASURED_AT_ONCE))):
        block += some
        size += sum(map(len, some))
    return block


def _blocks(stream: io.BufferedIOBase, encoding: str) -> Iterator[bytes]:
    """UTF-8 in blocks of whole lines that end in LF. An endless line is cut short."""
    if encoding != "utf-8":
        stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
    pending, back_to_back = b"", None
    while block := stream.read(BLOCK_BYTES):
        if back_to_back is None:
            back_to_back = _is_back_to_back(block)
        if back_to_back:
            pending, block = b"", BETWEEN_OBJECTS.sub(b"}\n{", (pending + block))
        if b"\n" not in block and b"\r" in block[:-1]:
            block = block.replace(b"\r", b"\n")
        end = block.rfind(b"\n") + 1
        if end:
            yield b"".join([pending, memoryview(block)[:end]])
            pending = block[end:]
        else:
            pending = (pending + block)[: MAX_DOCUMENT_BYTES + 1]
    if pending:
        yield pending


def _is_back_to_back(start: bytes) -> bool:
    """Whether the first line has several objects, as a delivery stream writes them."""
    line = start[:MAX_RECORD_BYTES].removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[0]
    return line.startswith(b"{") and bool(BETWEEN_OBJECTS.search(line))


def _text_chunks(
    blocks: Iterator[bytes], source: str, fields: list[Field], text_format: TextFormat | None
) -> Iterator[Chunk]:
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    start = first[:_TELLING_BYTES].lstrip()
    blocks = chain([first], blocks)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start[:4].count(0) == 2:
        raise BaserateError(f"{source}: {NOT_UTF8_TEXT}")
    if start and (text_format == "csv" or not (text_format or start.startswith((b"{", b"[")))):
        yield from csv_chunks(blocks, source, fields)
        return
    if _JSON_DOCUMENT.match(start):
        document = _whole(blocks, source)
        if texts := _items(document, source):
            yield JsonChunk.of(texts, 1)
            return
        blocks = iter([document])
    line = 1
    for block in blocks:
        chunk, line = split_lines(block, line)
        yield chunk


def _whole(blocks: Iterator[bytes], source: str) -> bytes:
    document = bytearray()
    for block in blocks:
        document += block
        if len(document) > MAX_DOCUMENT_BYTES:
            raise BaserateError(
                f"{source} is a JSON array, or indented JSON, of over {MAX_DOCUMENT_BYTES >> 20} "
                "MiB; write one record on each line, as `jq -c` does"
            )
    return bytes(document)


def _items(document: bytes, source: str) -> list[bytes] | None:
    """The records of an array, or of indented objects one after another. None if it is lines."""
    is_array = document.lstrip().startswith(b"[")
    with suppress(ValueError, RecursionError):
        if is_array:
            return list(map(bytes, msgspec.json.decode(document, type=list[msgspec.Raw])))
        return list(map(bytes, msgspec.json.Decoder(msgspec.Raw).decode_lines(document)))
    if not is_array:
        document = b"[%s]" % re.sub(rb"(?m)^\}(?=\s*\{)", b"},", document)
    try:
        return [json.dumps(record).encode() for record in decode_leniently(document)]
    except (ValueError, RecursionError) as error:
        if is_array and "Extra data" in str(error):  # An array on the first of many lines.
            return None
        raise BaserateError(f"{source} is not valid JSON: {error}") from None
