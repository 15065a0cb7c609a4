"""Which line of a CSV file is its header, and what separates its cells."""

import csv
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise

from baserate.errors import BaserateError
from baserate.events.fields import Field, fold
from baserate.events.formats.table_columns import needed_columns
from baserate.events.limits import MAX_RECORD_BYTES
from baserate.events.values.cells import NOT_UTF8_TEXT

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 30


@dataclass(frozen=True)
class Header:
    line: int  # From 0.
    separator: str
    names: list[str]


def find_header(lines: list[bytes], fields: list[Field], source: str) -> Header:
    """The line that names the most fields, or else that looks most like a header."""
    texts = [line[:MAX_RECORD_BYTES].decode(errors="replace").rstrip("\r") for line in lines]
    # A line that begins or ends inside quotes is only part of a row.
    in_quotes = [count % 2 for count in accumulate((text.count('"') for text in texts), initial=0)]
    is_whole = [not (before or after) for before, after in pairwise(in_quotes)]
    candidates = []
    for separator in SEPARATORS:
        rows = [_cells(text, separator) for text in texts]
        widths = Counter(len(row) for row in compress(rows, is_whole) if len(row) > 1)
        for line, row in enumerate(rows):
            known = len({fold(name) for name in needed_columns(fields, row)})
            words = len({cell for cell in row if cell and not cell[0].isdigit()})
            usual = widths[len(row)] > 1 or len(widths) == 1
            rank = (known, is_whole[line] and usual and len(row) > 1, words, -line)
            candidates.append((rank, Header(line, separator, row)))
    header = max(candidates, key=lambda candidate: candidate[0])[1]
    if "\ufffd" in "".join(header.names):
        raise BaserateError(f"{source}: {NOT_UTF8_TEXT}")
    return header


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
