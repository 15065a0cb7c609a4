"""All that `serve` commits, in one SQLite file: a checkpoint, and the posts and steps since."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from baserate.engine.commands import Command
from baserate.engine.evaluators import Watermark
from baserate.errors import BaserateError
from baserate.private_files import private

FILE_NAME = "state.sqlite"
FORMAT = 2
# Saved by every run of a job: the files that it has added.
SOURCES = "sources"
# SQLite takes no value over a gigabyte, and a large model's counts can come to that.
_PART_BYTES = 64 << 20

_SETTINGS = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = OFF;
PRAGMA journal_size_limit = 8388608;
"""
# Each takes the file from one format to the next, beginning with an empty one.
_MIGRATIONS = (
    """
CREATE TABLE posts (id INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER, batch BLOB);
CREATE TABLE steps (last_post INTEGER, judge_until INTEGER, forget_before INTEGER);
CREATE TABLE saved (name TEXT, part INTEGER, data BLOB, PRIMARY KEY (name, part));
CREATE TABLE lines (id INTEGER PRIMARY KEY, file TEXT, text BLOB);
""",
    """
ALTER TABLE steps ADD COLUMN at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE steps ADD COLUMN command BLOB NOT NULL DEFAULT 'null';
""",
)


class Step(NamedTuple):
    """Join and count the posts up to `last_post`, judge, and then carry out any command.

    Taken again, it finds the same.
    """

    last_post: int
    judge_until: int
    forget_before: int
    at: int = 0  # The wall time.
    command: Command | None = None

    @property
    def watermark(self) -> Watermark:
        return Watermark(self.judge_until, self.forget_before, self.at)


class Journal:
    """Safe to share between threads. Whatever writes belongs inside `transaction`."""

    def __init__(self, folder: Path) -> None:
        path = private(folder / FILE_NAME)
        self._lock = threading.RLock()
        self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        [(stored,)] = self._query("PRAGMA user_version")
        if stored > FORMAT:
            raise BaserateError(
                f"{folder} has format {stored}, from a later baserate; this one reads {FORMAT}"
            )
        if not stored and any(one.stat().st_size for one in _dependents(folder)):
            raise BaserateError(
                f"{folder} holds results or join files, but no {FILE_NAME}; restore it from a "
                "backup, or give an empty folder"
            )
        self._database.executescript(_SETTINGS)
        self._format = stored

    def upgrade(self) -> None:
        """Only for the folder's owner: an earlier release may be running beside a backup."""
        if changes := "".join(_MIGRATIONS[self._format :]):
            self._database.executescript(f"BEGIN; {changes} PRAGMA user_version = {FORMAT}; COMMIT")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """On disk when it ends, or not at all."""
        with self._lock, self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    @property
    def has_history(self) -> bool:
        return bool(self._query("SELECT 1 FROM sqlite_sequence") or self.saved(SOURCES))

    @property
    def has_unfinished(self) -> bool:
        """Posts or steps since the checkpoint."""
        return bool(self._query("SELECT 1 FROM posts UNION ALL SELECT 1 FROM steps LIMIT 1"))

    def add_post(self, at: int, batch: bytes) -> int:
        return (
            self._database.execute("INSERT INTO posts VALUES (NULL, ?, ?)", (at, batch)).lastrowid
            or 0
        )

    def posts(self, after: int, last: int = 1 << 62) -> list[tuple[int, int, bytes]]:
        return self._query("SELECT * FROM posts WHERE id > ? AND id <= ? ORDER BY id", after, last)

    def add_steps(self, steps: Iterable[Step]) -> None:
        rows = ((*times, msgspec.json.encode(command)) for *times, command in steps)
        self._database.executemany("INSERT INTO steps VALUES (?, ?, ?, ?, ?)", rows)

    def steps(self) -> list[Step]:
        decode = msgspec.json.Decoder(Command | None).decode
        rows = self._query("SELECT * FROM steps ORDER BY rowid")
        return [Step._make([*times, decode(command)]) for *times, command in rows]

    def cut(self, last_post: int) -> None:
        """Forget what a checkpoint has taken in."""
        self._database.execute("DELETE FROM posts WHERE id <= ?", (last_post,))
        self._database.execute("DELETE FROM steps")

    def save(self, values: Mapping[str, bytes]) -> None:
        for name, data in values.items():
            self._database.execute("DELETE FROM saved WHERE name = ?", (name,))
            starts, view = range(0, len(data), _PART_BYTES), memoryview(data)
            parts = ((name, start, view[start : start + _PART_BYTES]) for start in starts)
            self._database.executemany("INSERT INTO saved VALUES (?, ?, ?)", parts)

    def saved(self, name: str) -> bytes | None:
        parts = self._query("SELECT data FROM saved WHERE name = ? ORDER BY part", name)
        return b"".join(data for (data,) in parts) or None

    def add_lines(self, file: str, text: bytes) -> None:
        self._database.execute("INSERT INTO lines VALUES (NULL, ?, ?)", (file, text))

    def lines(self, file: str, after: int = 0) -> list[tuple[int, bytes]]:
        query = "SELECT id, text FROM lines WHERE file = ? AND id > ? ORDER BY id"
        return self._query(query, file, after)

    def drop_lines(self, file: str, before: int) -> None:
        self._database.execute("DELETE FROM lines WHERE file = ? AND id < ?", (file, before))

    def shrink(self) -> None:
        with self._lock:
            self._database.executescript("PRAGMA incremental_vacuum")

    def copy_to(self, other: "Journal") -> None:
        self._database.backup(other._database)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _query(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()


def _dependents(folder: Path) -> list[Path]:
    """Files that a fresh start would overwrite or sweep away."""
    outputs = (folder / f"{name}.jsonl" for name in ("alerts", "triggers", "rejected"))
    return [*filter(Path.exists, outputs), *folder.glob("join/*.arrow")]
