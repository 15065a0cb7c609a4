"""Which files and tables a path, a folder or a glob names."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

from baserate.errors import BaserateError
from baserate.events.formats.streams import TextFormat
from baserate.events.stores import Store, store_of

STANDARD_INPUT = "-"
_TEXT_FORMATS: dict[str, TextFormat] = {
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
}
_DATA_SUFFIXES = (*_TEXT_FORMATS, ".parquet", ".pq", ".avro", ".log", "")
_COMPRESSED = re.compile(r"\.(gz|zstd?|bz2|lz4)$")
_DELTA_LOG = "_delta_log"
# These keep replaced rows in their files too, and only their own readers can tell which.
_OTHER_TABLES = {"Hudi": r"(^|/)\.hoodie/", "Iceberg": r"(^|/)metadata/[^/]*\.metadata\.json$"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Source:
    path: str
    size: int = 0
    is_delta: bool = False

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @property
    def text_format(self) -> TextFormat | None:
        return _TEXT_FORMATS.get(_suffix(self.path))

    @property
    def folder_columns(self) -> dict[str, str | None]:
        """
        >>> Source("logs/region=eu%2Fwest/part-0.csv").folder_columns
        {'region': 'eu/west'}
        """
        folders = (folder.partition("=") for folder in self.path.split("/")[:-1])
        return {
            unquote(name): None if value == _NULL_PARTITION else unquote(value)
            for name, sign, value in folders
            if name and sign
        }


Paths = Sequence[str | Source]


def expand(paths: Paths) -> list[Source]:
    """Each source once; those of a folder or a glob in name order."""
    found = [
        one for path in paths for one in ([path] if isinstance(path, Source) else _named(str(path)))
    ]
    sources = list(dict.fromkeys(found))
    is_one_named_file = len(paths) == 1 and [one.path for one in sources] == list(paths)
    if not (is_one_named_file or all(isinstance(path, Source) for path in paths)):
        _refuse_parts_of_delta_tables(sources)
    return sources


def total_bytes(paths: Paths) -> int:
    return sum(source.size for source in expand(paths))


def _named(path: str) -> list[Source]:
    if path == STANDARD_INPUT:
        return [Source(path)]
    with store_of(path) as store:
        exists = store.size(path) is not None or store.is_folder(path)
        matches = [path] if exists else store.glob(path)
        sources = [source for match in matches for source in _within(store, match)]
    if not sources:
        problem = "holds no JSON Lines, CSV, Parquet or Avro file" if matches else "matches no file"
        raise BaserateError(f"{path} {problem}")
    return sources


def _within(store: Store, path: str) -> Iterator[Source]:
    """Leaves out hidden files, and markers such as Spark's _SUCCESS."""
    if (size := store.size(path)) is not None:
        yield Source(path, size)
        return
    files = store.files_under(path)
    for kind, marker in _OTHER_TABLES.items():
        if any(map(re.compile(marker).search, files)):
            raise BaserateError(
                f"{path} holds a table of {kind}'s, whose files include replaced rows; export it, "
                "or pass its reader's Arrow stream to the Python API"
            )
    logged = (f"/{name}".partition(f"/{_DELTA_LOG}/") for name in files)
    tables = tuple(sorted({f"{table}/" for table, log, _ in logged if log}))
    for table in tables:
        size = sum(size for name, size in files.items() if f"/{name}".startswith(table))
        yield Source(f"{path.rstrip('/')}{table[:-1]}", size, is_delta=True)
    for name in sorted(files, key=PurePosixPath):
        is_hidden = any(part.startswith((".", "_")) for part in name.split("/"))
        if _suffix(name) in _DATA_SUFFIXES and not (is_hidden or f"/{name}".startswith(tables)):
            yield Source(posixpath.join(path, name), files[name])


def _refuse_parts_of_delta_tables(sources: list[Source]) -> None:
    for folder in sorted({_table_folder(one.path) for one in sources if not one.is_delta}):
        with store_of(folder) as store:
            if store.is_folder(posixpath.join(folder, _DELTA_LOG)):
                raise BaserateError(
                    f"{folder or '.'} is a Delta table, whose files include removed rows; "
                    "give that folder itself, not its files or partitions"
                )


def _table_folder(path: str) -> str:
    """The nearest folder above the file that is not a partition."""
    folder = posixpath.dirname(path)
    while "=" in posixpath.basename(folder):
        folder = posixpath.dirname(folder)
    return folder


def _suffix(path: str) -> str:
    return PurePosixPath(_COMPRESSED.sub("", path.lower())).suffix
