"""Records on their way to being rows: their fields as columns, and which are still accepted."""

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal, Self

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.events.limits import SHOWN_LENGTH
from baserate.events.rows import Input, Rejected
from baserate.events.values.cells import Mask, as_text

Reason = Literal[
    "invalid_json",
    "invalid_csv",
    "invalid_avro",
    "invalid_protobuf",
    "unknown_schema",
    "too_large",
    "tombstone",
    "bad_id",
    "bad_ts",
    "future_ts",
    "unknown_model",
    "bad_score",
    "bad_action",
    "bad_label",
]
Rows = NDArray[np.intp]
# Why each record that could not be read at all was not, by its row.
Failures = dict[int, tuple[Reason, str]]

_JSON_TYPES = (pa.bool_(), pa.int64(), pa.float64())
_SHOWN_VALUE_LENGTH = 80
_SHOWN_FIELDS = 40  # More would not fit in `SHOWN_LENGTH`, and would slow a flood of rejects.


@dataclass
class Records:
    input: Input
    source: str
    positions: NDArray[np.int64]
    columns: dict[str, pa.Array]  # By field name. A field that no record has is left out.
    places: dict[str, str]  # Where each field was looked for.
    decimal: str | None
    accepted: Mask
    rejected: list[Rejected] = field(default_factory=list)
    checked: dict[str, pa.Array] = field(default_factory=dict)  # Columns that every row has.

    def __len__(self) -> int:
        return len(self.positions)

    def column(self, name: str) -> pa.Array:
        found = self.columns.get(name)
        return pa.nulls(len(self), pa.string()) if found is None else found

    def only(self, wanted: Mask) -> Self:
        """Those records, with a verdict of their own. Their refusals still end up here."""
        rows = np.flatnonzero(wanted)
        if len(rows) == len(self):
            return replace(self, accepted=self.accepted.copy())
        return replace(
            self,
            positions=self.positions[rows],
            columns={name: column.take(rows) for name, column in self.columns.items()},
            checked={name: column.take(rows) for name, column in self.checked.items()},
            accepted=self.accepted[rows],
        )

    def refuse(self, bad: Mask, reason: Reason, name: str, problem: str) -> None:
        """Refuse those not yet refused, for the value that they have in the field `name`."""
        rows = np.flatnonzero(bad & self.accepted)
        if not len(rows):
            return
        place = self.places.get(name, name)
        missing = f"`{place}` is missing, empty or NaN"
        details = [
            f"`{place}` is {value[:_SHOWN_VALUE_LENGTH]!r}: {problem}" if value else missing
            for value in as_text(self.column(name).take(rows)).to_pylist()
        ]
        self.accepted[rows] = False
        self.rejected += [
            Rejected(self.input, reason, detail, self.source, at, shown)
            for detail, at, shown in zip(
                details, self.positions[rows].tolist(), self._show(rows), strict=True
            )
        ]

    def refuse_unread(self, failures: Failures) -> None:
        """None of their text is kept, since nothing says which part of it is a mapped field."""
        self.accepted[list(failures)] = False
        self.rejected += [
            Rejected(self.input, reason, detail, self.source, int(self.positions[row]))
            for row, (reason, detail) in failures.items()
        ]

    def _show(self, rows: Rows) -> list[str]:
        """Only the mapped fields, by their paths: the rest of a record is none of our business."""
        shown: list[dict[str, object]] = [{} for _ in rows]
        for name, column in islice(self.columns.items(), _SHOWN_FIELDS):
            taken, place = column.take(rows), self.places.get(name, name)
            written = taken if taken.type in _JSON_TYPES else as_text(taken)
            for record, value in zip(shown, written.to_pylist(), strict=True):
                if value is not None:
                    record[place] = value
        return [msgspec.json.encode(record).decode()[:SHOWN_LENGTH] for record in shown]
