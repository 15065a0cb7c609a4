"""Files, folders, globs and standard input, read a chunk at a time."""

import glob
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from baserate.errors import BaserateError
from baserate.events.fields import Field
from baserate.events.formats.chunks import Chunk
from baserate.events.formats.streams import TextFormat, read_stream
from baserate.events.parser import Parser
from baserate.events.rows import Batch, Input

STANDARD_INPUT = "-"
_TEXT_FORMATS: dict[str, TextFormat] = {
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
}
_DATA_SUFFIXES = (*_TEXT_FORMATS, ".parquet", ".pq", ".avro", ".log", "")

Progress = Callable[[int], None]


def read_files(
    parser: Parser, input: Input, paths: list[str], on_progress: Progress | None = None
) -> Iterator[Batch]:
    """`on_progress` is given the number of bytes read since it was last called."""
    fields, encoding = parser.fields(input), parser.settings(input).encoding
    for source, chunk in read_raw(paths, fields, encoding, on_progress):
        yield parser.chunk(input, chunk, source)


def read_raw(
    paths: list[str],
    fields: list[Field] | None = None,
    encoding: str = "utf-8",
    on_progress: Progress | None = None,
) -> Iterator[tuple[str, Chunk]]:
    """Each file's name with its unchecked records, in file order."""
    report = on_progress or (lambda _: None)
    for path in expand(paths):
        source = "standard input" if path == STANDARD_INPUT else path
        size, done = _size(path), 0
        with _open(path) as stream:
            text_format = _TEXT_FORMATS.get(_suffix(Path(path)))
            for chunk in read_stream(stream, source, fields or [], encoding, text_format):
                reached = max(done, stream.tell()) if size else 0
                report(reached - done)
                done = reached
                yield source, chunk
        report(max(size - done, 0))


def total_bytes(paths: list[str]) -> int:
    return sum(map(_size, expand(paths)))


def expand(paths: list[str]) -> list[str]:
    """The files that the paths name, each once; those of a folder or a glob in name order."""
    found: list[str] = []
    for path in map(str, paths):
        if path == STANDARD_INPUT or Path(path).exists():
            matches = [path]
        else:
            matches = sorted(glob.glob(path, recursive=True))  # noqa: PTH207
        files = [
            file
            for match in matches
            for file in (_data_files(Path(match)) if Path(match).is_dir() else [match])
        ]
        if not files:
            problem = (
                "holds no JSON Lines, CSV, Parquet or Avro file" if matches else "matches no file"
            )
            raise BaserateError(f"{path} {problem}")
        found += files
    return list(dict.fromkeys(found))


def _data_files(folder: Path) -> list[str]:
    """Leaves out hidden files, and markers such as Spark's _SUCCESS."""
    return [
        str(file)
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and _suffix(file) in _DATA_SUFFIXES
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _size(path: str) -> int:
    return Path(path).stat().st_size if path != STANDARD_INPUT and Path(path).is_file() else 0


def _open(path: str) -> io.BufferedReader:
    if path == STANDARD_INPUT:
        return cast(io.BufferedReader, sys.stdin.buffer)
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise BaserateError(f"cannot read {path}: {error.strerror}") from None
