"""alerts.jsonl and its like: copies of lines that the journal has, so each is there just once."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from baserate.private_files import private
from baserate.runtime.embedded.journal import Journal

# A file that reaches this size is cut to its newer half.
MAX_FILE_BYTES = 32 << 20
# Far more than the size allows; it only bounds the work of encoding a flood of rejects.
_MAX_LINES_AT_ONCE = 100_000


class LineFile:
    def __init__(self, journal: Journal, path: Path, is_private: bool = False) -> None:
        self._journal, self._path = journal, private(path) if is_private else path
        self._is_private = is_private
        self.unsaved: list[bytes] = []
        rows = journal.lines(path.name)
        self._last_id = rows[-1][0] if rows else 0
        self._size = sum(len(text) for _, text in rows)

    def add(self, records: Sequence[object]) -> None:
        if records:
            text = msgspec.json.Encoder().encode_lines(records[-_MAX_LINES_AT_ONCE:])
            self.unsaved.append(_tail(text, MAX_FILE_BYTES // 4))

    def stored(self) -> bytes:
        return b"".join(text for _, text in self._journal.lines(self._path.name))

    def save(self) -> None:
        """Inside a transaction. Clear `unsaved` once it is committed."""
        for text in self.unsaved:
            self._journal.add_lines(self._path.name, text)

    def write(self) -> None:
        """Bring the file up to the journal, whatever a crash or a person has done to it."""
        rows = self._journal.lines(self._path.name, self._last_id)
        new = b"".join(text for _, text in rows)
        intact = self._path.exists() and self._path.stat().st_size == self._size
        self._last_id, self._size = rows[-1][0] if rows else self._last_id, self._size + len(new)
        if self._size > MAX_FILE_BYTES:
            self._halve()
        elif intact:
            with self._path.open("ab") as file:
                file.write(new)
            return
        draft = self._path.with_suffix(".new")
        if self._is_private:
            private(draft)
        draft.write_bytes(self.stored())
        draft.replace(self._path)

    def _halve(self) -> None:
        size, first = 0, self._last_id
        for row, text in reversed(self._journal.lines(self._path.name)):
            if size + len(text) > MAX_FILE_BYTES // 2:
                break
            size, first = size + len(text), row
        with self._journal.transaction():
            self._journal.drop_lines(self._path.name, first)
        self._size = size


def _tail(text: bytes, size: int) -> bytes:
    return text if len(text) <= size else text[text.index(b"\n", -size) + 1 :]
