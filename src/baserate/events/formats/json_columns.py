"""JSON records to columns. A bad record cannot touch another."""

import json
import re
from contextlib import suppress
from threading import Lock
from typing import Any

import msgspec
import pyarrow as pa

from baserate.events.fields import Field, Path, locate
from baserate.events.formats.column_builder import ColumnBuilder
from baserate.events.formats.json_dialects import decode_leniently
from baserate.events.formats.json_lines import braced_lines
from baserate.events.formats.json_shape import OutdatedError, Shape
from baserate.events.limits import MAX_RECORD_BYTES
from baserate.events.records import Failures, Reason
from baserate.events.values.cells import NOT_UTF8_TEXT, first_present, whole

# Few enough for their decoded objects to stay in the processor's cache.
RECORDS_AT_ONCE = 512

_UNREADABLE = (ValueError, RecursionError)  # msgspec's and Unicode's errors are ValueErrors.
_PYTHON_NAN = re.compile(rb'": ?NaN(?=[,}])')
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class JsonColumns:
    def __init__(self, fields: list[Field]) -> None:
        self._fields = fields
        self._shape = Shape([place for field in fields for place in field.places])
        self._lock = Lock()
        self._compile()

    def read(self, texts: pa.Array) -> tuple[dict[str, pa.Array], Failures]:
        """A column for each field that the records have, with nulls for unreadable records."""
        failures: Failures = {}
        columns: dict[tuple[str, Path], ColumnBuilder] = {}
        with self._lock:
            for start in range(0, len(texts), RECORDS_AT_ONCE):
                cells, failed = self._cells(whole(texts.slice(start, RECORDS_AT_ONCE)))
                failures |= {start + row: failure for row, failure in failed.items()}
                for path, values in cells:
                    for field in self._readers.get(path, ()):
                        if (field.name, path) not in columns:
                            columns[field.name, path] = ColumnBuilder(field.kind, missed=start)
                        columns[field.name, path].extend(values)
            found = self._found if columns else {}
        return {
            field.name: first_present([columns[field.name, path].finish() for path in paths])
            for field, paths in found.items()
        }, failures

    def _compile(self) -> None:
        self._decoder = msgspec.json.Decoder(self._shape.compile())
        self._found = locate(self._fields, self._shape.paths())
        self._readers: dict[Path, list[Field]] = {}
        for field, paths in self._found.items():
            for path in paths:
                self._readers.setdefault(path, []).append(field)

    def _cells(self, block: pa.Array) -> tuple[list[tuple[Path, list[Any]]], Failures]:
        while True:
            objects, failures = self._decode(block)
            try:
                return list(self._shape.columns(objects)), failures
            except OutdatedError:
                self._compile()

    def _decode(self, block: pa.Array) -> tuple[list[Any], Failures]:
        if (lines := braced_lines(block)) is not None:
            with suppress(*_UNREADABLE):
                if len(objects := self._decoder.decode_lines(lines)) == len(block):
                    return objects, {}
        texts, large = block.to_numpy(zero_copy_only=False).tolist(), Failures()
        if max(map(len, texts)) > MAX_RECORD_BYTES:
            rows = [row for row, text in enumerate(texts) if len(text) > MAX_RECORD_BYTES]
            large = dict.fromkeys(
                rows, ("too_large", f"the record is over {MAX_RECORD_BYTES:,} bytes")
            )
            texts = [b"{}" if row in large else text for row, text in enumerate(texts)]
        objects, failures = self._decode_each(texts)
        return objects, large | failures

    def _decode_each(self, texts: list[bytes]) -> tuple[list[Any], Failures]:
        objects: list[Any] = []
        failures: Failures = {}
        remaining, decoder = iter(texts), self._decoder
        while len(objects) < len(texts):
            try:
                # On an error, `extend` keeps what it has and `remaining` is past the culprit.
                objects.extend(map(self._decoder.decode, remaining))
            except _UNREADABLE as error:
                try:
                    objects.append(self._second_try(texts[len(objects)], error))
                except _UNREADABLE as final:
                    failures[len(objects)] = _explain(texts[len(objects)], final)
                    objects.append(None)
        # What was decoded before a new key was learnt has the old type.
        return (objects, failures) if self._decoder is decoder else self._decode_each(texts)

    def _second_try(self, text: bytes, error: Exception) -> Any:
        """Decode a record that has a new key, or JSON as other programs really write it."""
        if b"NaN" in text:
            text = _PYTHON_NAN.sub(b'":null', text)
            try:
                return self._decoder.decode(text)
            except _UNREADABLE as remaining:
                error = remaining
        if not (isinstance(error, msgspec.ValidationError) or _is_dialect(text)):
            raise error
        record = decode_leniently(text)
        if not isinstance(record, dict):
            raise ValueError("a record must be a JSON object")
        if self._shape.learn(record):
            self._compile()
            with suppress(*_UNREADABLE):
                return self._decoder.decode(text)
        return self._decoder.decode(json.dumps(record))


def _is_dialect(text: bytes) -> bool:
    return b"NaN" in text or b"Infinity" in text or text.startswith(_BYTE_ORDER_MARK)


def _explain(text: bytes, error: Exception) -> tuple[Reason, str]:
    if isinstance(error, RecursionError):
        return "too_large", "the record is nested too deeply"
    if text.startswith((b"\0", b"\1")):
        return "invalid_json", "it seems to name a schema; set inputs.schema_registry"
    if isinstance(error, UnicodeError) or "surrogate" in str(error):
        return "invalid_json", NOT_UTF8_TEXT
    return "invalid_json", f"{error}; each line or message must be one JSON object"
