"""CSV as people save it: any common separator, a title above the header, empty rows."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from baserate.events.fields import Field, locate
from baserate.events.formats.chunks import TableChunk, numbered
from baserate.events.formats.csv_header import HEADER_WITHIN_LINES, Header, find_header
from baserate.events.formats.table_columns import needed_columns
from baserate.events.limits import MAX_RECORD_BYTES, MAX_ROW_LINES
from baserate.events.values.cells import NOT_UTF8_TEXT, Mask, mask
from baserate.events.values.numbers import decimal_mark

# Not "NA" or "None", which are also a region and a category.
_NULLS = ["", "NULL", "null", "\\N", "#N/A", "NaN", "nan"]
_SAMPLE_ROWS = 1000
_UNCLOSED = "a quote is not closed; a quote inside a quoted value is written twice"


def csv_chunks(blocks: Iterator[bytes], source: str, fields: list[Field]) -> Iterator[TableChunk]:
    """`blocks` end at line ends. With no `fields`, every column is read."""
    block = next(blocks, b"")
    lines = block.split(b"\n", HEADER_WITHIN_LINES)
    header = find_header(lines[:HEADER_WITHIN_LINES], fields, source)
    block, first = b"\n".join(lines[header.line + 1 :]), header.line + 2
    decimal = None
    for whole in _whole_rows(_with_doubled_quotes(chain([block], blocks), header)):
        chunk, count = _read(whole, header, first, fields)
        chunk.decimal = decimal = decimal or _decimal(chunk.table, fields)
        first += count
        yield chunk


def _with_doubled_quotes(blocks: Iterator[bytes], header: Header) -> Iterator[bytes]:
    """Spark and MySQL put a backslash before a quote inside a cell, where others double it."""
    # In a file that doubles them, a quote after a backslash ends its cell or is half of a pair.
    telling = re.compile(rb'\\" *[^"\r\n \t%s]' % re.escape(header.separator.encode()))
    escaped = False
    for block in blocks:
        escaped = escaped or (b"\\" in block and bool(telling.search(block)))
        if escaped:
            block = b"\\".join(part.replace(b'\\"', b'""') for part in block.split(b"\\\\"))
        yield block


def _whole_rows(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Joins a block that may end inside a quoted cell to the next."""
    pending = next(blocks)
    for block in blocks:
        inside_quotes = pending.count(b'"') % 2 and len(pending) < 16 * MAX_RECORD_BYTES
        if inside_quotes:
            pending += block
        else:
            yield pending
            pending = block
    yield pending


def _read(data: bytes, header: Header, first: int, fields: list[Field]) -> tuple[TableChunk, int]:
    """The rows, and the number of lines that they took."""
    undecodable = not data.isascii() and (sound := data.decode(errors="replace").encode()) != data
    data = sound if undecodable else data
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    table, uneven = _parse(data, header)
    starts, broken = numbered(first, lines), {}
    if table.num_rows + len(uneven) != lines:
        data, spans, unclosed = _without_unclosed_quotes(data, header)
        table, uneven = _parse(data, header)
        starts, lines = first + np.cumsum([0, *spans[:-1]]), sum(spans)
        broken = {first + line: _UNCLOSED for line in unclosed}
    broken |= {
        int(starts[row.number - 1]): _unevenness(row, header)
        for row in uneven
        if row.text.strip(f" \t\x1a{header.separator}")
    }
    positions = np.delete(starts, [row.number - 1 for row in uneven])
    needed = set(needed_columns(fields, header.names) or header.names)
    chosen = [at for at, name in enumerate(header.names) if name in needed]
    table = table.select(chosen).rename_columns([header.names[at] for at in chosen])
    chunk = TableChunk(table, positions, header.names, broken=broken)
    dropped = _filler(table)
    if undecodable:
        found = [pc.match_substring(column.combine_chunks(), "\ufffd") for column in table.columns]
        rows = np.flatnonzero(np.logical_or.reduce(list(map(mask, found))))
        chunk.broken |= dict.fromkeys(positions[rows].tolist(), NOT_UTF8_TEXT)
        dropped[rows] = True
    if dropped.any():
        chunk.table, chunk.positions = table.filter(~dropped), positions[~dropped]
    return chunk, lines


def _without_unclosed_quotes(data: bytes, header: Header) -> tuple[bytes, list[int], list[int]]:
    """Blanks each line whose quote would swallow its neighbours, and lists it.

    Also gives the number of lines in each row, since a quoted cell may hold line breaks.
    """
    lines = data.splitlines(keepends=True)
    spans, unclosed, at = [], [], 0
    while at < len(lines):
        span = _span(lines, at, header) if b'"' in lines[at] else 1
        if not span:
            unclosed.append(at)
            lines[at], span = b"\r\n", 1
        spans.append(span)
        at += span
    return b"".join(lines), spans, unclosed


def _span(lines: list[bytes], start: int, header: Header) -> int:
    """How many lines the row takes, or 0 if it is not a sound one."""
    following = (lines[at].decode() for at in range(start, min(len(lines), start + MAX_ROW_LINES)))
    reader = csv.reader(following, delimiter=header.separator, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return 0
    return reader.line_num if reader.line_num == 1 or len(cells) == len(header.names) else 0


def _parse(data: bytes, header: Header) -> tuple[pa.Table, list[Any]]:
    uneven = []

    def set_aside(row: Any) -> str:
        uneven.append(row)
        return "skip"

    numbers = [str(number) for number in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data or b"\n"),
        pyarrow.csv.ReadOptions(column_names=numbers, use_threads=False, block_size=len(data) + 2),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(numbers, pa.string()),
            null_values=_NULLS,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, uneven


def _unevenness(row: Any, header: Header) -> str:
    return (
        f"the row has {row.actual_columns} cells and the header {row.expected_columns}; "
        f"a value with {header.separator!r} in it needs quotes"
    )


def _filler(table: pa.Table) -> Mask:
    """Empty rows, and the header again, as where files were joined end to end."""
    filler = np.ones(table.num_rows, bool)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if filler.any():
            cells = pc.utf8_trim(column.combine_chunks().fill_null(""), " \t\ufeff")
            filler &= mask(pc.is_in(cells, pa.array(["", name])))
    return filler


def _decimal(table: pa.Table, fields: list[Field]) -> str | None:
    found = locate(fields, [(name,) for name in table.column_names])
    numeric = {paths[0][0] for field, paths in found.items() if field.kind in ("score", "number")}
    sample = [
        chunk
        for name, column in zip(table.column_names, table[:_SAMPLE_ROWS].columns, strict=True)
        if name in numeric
        for chunk in column.chunks
    ]
    return decimal_mark(pa.concat_arrays(sample)) if sample else None
