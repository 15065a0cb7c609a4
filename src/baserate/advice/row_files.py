"""The files that `export` and `audit` write, which only their owner may read."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from baserate.errors import BaserateError
from baserate.private_files import private

# A spreadsheet runs a cell that begins with one of these.
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write, so that `path` is never left half written."""
    draft = path.parent / f".{uuid4().hex}.partial"
    try:
        if path.exists() and not path.is_file():
            raise BaserateError(f"{path} is not a plain file; give --out a file's name")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield private(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BaserateError(f"cannot write {path}: {error.strerror or error}") from None


def write_csv(table: pa.Table, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(table.column_names)
        writer.writerows(map(_as_text, row.values()) for row in table.to_pylist())


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value
