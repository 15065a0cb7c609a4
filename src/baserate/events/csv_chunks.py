"""CSV as people save it: any common separator, a title above the header, empty rows."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from baserate.errors import BaserateError
from baserate.events.cells import Mask, as_text, mask
from baserate.events.chunks import TableChunk, numbered
from baserate.events.fields import Field, fold, locate
from baserate.events.limits import MAX_RECORD_BYTES
from baserate.events.numbers import decimal_mark
from baserate.events.table_columns import needed_columns

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 30
# Not "NA" or "None", which are also a region and a category.
_NULLS = ["", "NULL", "null", "\\N", "#N/A", "NaN", "nan"]
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Header:
    line: int  # From 0.
    separator: str
    names: list[str]


def csv_chunks(blocks: Iterator[bytes], source: str, fields: list[Field]) -> Iterator[TableChunk]:
    """`blocks` end at line ends. With no `fields`, every column is read."""
    block = next(blocks, b"")
    lines = block.split(b"\n", HEADER_WITHIN_LINES)
    header = find_header(lines[:HEADER_WITHIN_LINES], fields, source)
    block, first = b"\n".join(lines[header.line + 1 :]), header.line + 2
    decimal = None
    for whole in _whole_rows(block, blocks):
        chunk, count = _read(whole, header, first, fields)
        chunk.decimal = decimal = decimal or _decimal(chunk.table, fields)
        first += count
        yield chunk


def find_header(lines: list[bytes], fields: list[Field], source: str) -> Header:
    """The line that names the most fields, or else that looks most like a header."""
    texts = [line[:MAX_RECORD_BYTES].decode(errors="replace").rstrip("\r") for line in lines]
    candidates = []
    for separator in SEPARATORS:
        rows = [_cells(text, separator) for text in texts]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        for line, row in enumerate(rows):
            known = len({fold(name) for name in needed_columns(fields, row)})
            words = len({cell for cell in row if cell and not cell[0].isdigit()})
            usual = widths[len(row)] > 1 or len(widths) == 1
            rank = (known, usual and len(row) > 1, words, -line)
            candidates.append((rank, Header(line, separator, row)))
    header = max(candidates, key=lambda candidate: candidate[0])[1]
    if "\ufffd" in "".join(header.names) or "\0" in texts[0]:
        raise BaserateError(
            f"{source} is not UTF-8 text; save it as UTF-8, or set the input's `encoding` "
            "(Windows programs write cp1252 or utf-16)"
        )
    return header


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _whole_rows(pending: bytes, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Joins a block that may end inside a quoted cell to the next."""
    for block in blocks:
        inside_quotes = pending.count(b'"') % 2 and len(pending) < 16 * MAX_RECORD_BYTES
        if inside_quotes:
            pending += block
        else:
            yield pending
            pending = block
    yield pending


def _read(data: bytes, header: Header, first: int, fields: list[Field]) -> tuple[TableChunk, int]:
    """The rows, and how many there were with the empty and the broken ones."""
    table, uneven = _parse(data, header)
    count = table.num_rows + len(uneven)
    positions = np.delete(numbered(first, count), [row.number - 1 for row in uneven])
    broken = [
        (first + row.number - 1, row.text, _unevenness(row, header))
        for row in uneven
        if row.text.strip(f" \t{header.separator}")
    ]
    if fields:
        needed = set(needed_columns(fields, header.names))
        table = table.select([at for at, name in enumerate(header.names) if name in needed])
    names = [header.names[int(number)] for number in table.column_names]
    table = pa.Table.from_arrays([as_text(one.combine_chunks()) for one in table.columns], names)
    filler = _filler(table)
    if filler.any():
        table, positions = table.filter(~filler), positions[~filler]
    return TableChunk(table, positions, header.names, broken=broken), count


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
            column_types=dict.fromkeys(numbers, pa.binary()),
            null_values=_NULLS,
            strings_can_be_null=True,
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
