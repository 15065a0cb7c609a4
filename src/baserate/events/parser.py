"""The one way in for events: bytes, Kafka records and tables to checked batches."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from baserate.config import Config
from baserate.config.inputs import (
    ARRIVAL,
    KEY,
    POSITIVE,
    ROW,
    TIMESTAMP,
    DecisionFields,
    DecisionsInput,
    Format,
    LabelFields,
    LabelsInput,
)
from baserate.errors import BaserateError
from baserate.events.batches import merge
from baserate.events.checking import check
from baserate.events.fields import Field, fold, wanted_fields, within_envelope
from baserate.events.formats.chunks import Chunk, JsonChunk, TableChunk, numbered, split_lines
from baserate.events.formats.json_columns import JsonColumns
from baserate.events.formats.streams import TextFormat, read_stream, too_many
from baserate.events.formats.table_columns import require_columns, table_columns
from baserate.events.limits import (
    MAX_CELLS,
    MAX_TEXT_LENGTH,
    MAX_UPLOAD_BYTES,
    MAX_UPLOAD_RECORDS,
)
from baserate.events.records import Failures, Records
from baserate.events.rows import Batch, Input, Rejected
from baserate.events.values.cells import as_text, whole
from baserate.events.values.numbers import from_base64
from baserate.isolation import sift

INPUTS: tuple[Input, ...] = ("decisions", "labels")
_INSTANT = pa.timestamp("us", "UTC")
# The columns of every slim row: its id, time, origin, and score and action or label.
_ROW_CELLS = 7


class Parser:
    """A bad record is refused alone. A source that cannot be read at all raises `BaserateError`.

    `now`, the wall clock in microseconds, refuses records dated over an hour ahead of it.
    `label_column` reads a decision's `label` even where the configuration does not map it,
    for a run that has no other labels.
    """

    def __init__(self, config: Config, label_column: bool = False) -> None:
        self._config = config
        self._fields = {input: wanted_fields(config, input, label_column) for input in INPUTS}
        self._json = {input: JsonColumns(self._fields[input]) for input in INPUTS}
        self._registry = None
        if config.inputs.schema_registry:
            from baserate.events.formats.registry import Registry

            self._registry = Registry(config.inputs.schema_registry)

    def settings(self, input: Input) -> DecisionsInput | LabelsInput:
        return self._config.inputs.decisions if input == "decisions" else self._config.inputs.labels

    def fields(self, input: Input) -> list[Field]:
        return self._fields[input]

    def most_records(self, input: Input) -> int:
        """How many may be taken at once. A record is a row for each classifier that it goes to."""
        models, width = self._config.models.values(), len(self._config.classifiers) * _ROW_CELLS
        if input == "decisions":
            width = max(
                (len(one.classes) or 1) * (_ROW_CELLS + len(one.features) + len(one.segment_fields))
                for one in models
            )
        return min(MAX_UPLOAD_RECORDS, MAX_CELLS // max(width, len(self._fields[input])))

    def needs_keys(self, input: Input) -> bool:
        return self.settings(input).fields.id == KEY

    def json_lines(
        self,
        input: Input,
        data: bytes,
        source: str,
        first_position: int = 1,
        now: int | None = None,
    ) -> Batch:
        return self.chunk(input, split_lines(data, first_position)[0], source, now)

    def table(
        self,
        input: Input,
        table: pa.Table,
        source: str,
        first_position: int = 1,
        now: int | None = None,
    ) -> Batch:
        chunk = TableChunk(table, numbered(first_position, table.num_rows), table.column_names)
        return self.chunk(input, chunk, source, now)

    def upload(
        self, input: Input, data: bytes, content_type: str, source: str, now: int | None = None
    ) -> Batch:
        """An HTTP body. Without a telling content type, its first bytes give the format."""
        media_type = content_type.partition(";")[0].lower()
        text_format: TextFormat | None = "json" if "json" in media_type else None
        if "csv" in media_type or "tab-separated" in media_type:
            text_format = "csv"
        stream, encoding = io.BufferedReader(io.BytesIO(data)), self.settings(input).encoding
        fields, batches, count = self._fields[input], [], 0
        most = self.most_records(input)
        chunks = read_stream(stream, source, fields, encoding, text_format, MAX_UPLOAD_BYTES, most)
        for chunk in chunks:
            count += len(chunk.positions)
            if count > most:
                raise too_many(source, most)
            batches.append(self.chunk(input, chunk, source, now))
        return merge(batches)

    def records(
        self,
        input: Input,
        values: pa.Array,
        source: str,
        offsets: NDArray[np.int64],
        keys: pa.Array | None = None,
        timestamps: NDArray[np.int64] | None = None,
        now: int | None = None,
    ) -> Batch:
        """Kafka records. A null value is a tombstone; `timestamps` are in microseconds."""
        return self.chunk(
            input, self.messages(input, values, offsets, keys, timestamps), source, now
        )

    def messages(
        self,
        input: Input,
        values: pa.Array,
        offsets: NDArray[np.int64],
        keys: pa.Array | None,
        timestamps: NDArray[np.int64] | None,
    ) -> JsonChunk:
        """Kafka records as a chunk. Raises `RegistryUnavailableError` if it needs a schema."""
        texts, failures = self._unframe(values)
        if values.null_count:
            tombstones = np.flatnonzero(whole(values.is_null())).tolist()
            failures |= dict.fromkeys(tombstones, ("tombstone", "the record has no value"))
        chunk = JsonChunk(texts, np.asarray(offsets, np.int64), failures)
        if keys is not None and self.needs_keys(input):
            plain = whole(self._unframe(keys)[0] if self._registry else keys)
            chunk.outside["id"] = pc.ascii_trim(as_text(plain), '"')  # A JSON key has quotes.
        if timestamps is not None and self.settings(input).fields.ts in (TIMESTAMP, ARRIVAL):
            chunk.outside["ts"] = pa.array(timestamps, _INSTANT)
        return chunk

    def _unframe(self, values: pa.Array) -> tuple[pa.Array, Failures]:
        filled = values.fill_null(b"") if values.null_count else values
        if not self._registry:
            return filled, {}
        texts, failures = self._registry.unframe(filled.to_numpy(zero_copy_only=False).tolist())
        return pa.array(texts, pa.large_binary()), failures

    def chunk(self, input: Input, chunk: Chunk, source: str, now: int | None = None) -> Batch:
        batches: list[Batch] = []

        def parse(part: Chunk) -> None:
            batches.append(check(self.read(input, part, source, now), self._config, now))

        try:
            parse(chunk)
        except (BaserateError, MemoryError):
            raise
        except Exception:  # A fault of ours, which a worker would meet again at every restart.
            failed = sift(Batch(), len(chunk.positions), lambda rows: parse(chunk.part(rows)))
            rejected = [
                Rejected(input, "uncountable", error, source, position)
                for rows, error in failed
                for position in chunk.positions[rows].tolist()
            ]
            return merge([*batches, Batch(rejected=rejected)])
        return batches[0]

    def read(self, input: Input, chunk: Chunk, source: str, now: int | None = None) -> Records:
        """The mapped fields of each record, not yet checked."""
        settings, fields, size = self.settings(input), self._fields[input], len(chunk.positions)
        places = {field.name: field.places[0] for field in fields}
        accepted = np.ones(size, bool)
        records = Records(input, source, chunk.positions, {}, places, settings.decimal, accepted)
        if isinstance(chunk, JsonChunk):
            records.columns, failures = self._json[input].read(chunk.texts)
            records.columns |= chunk.outside
            places |= {name: getattr(settings.fields, name) for name in chunk.outside}
            records.refuse_unread(failures | chunk.failures)
        else:
            records.columns = table_columns(fields, chunk.table, source)
            if size or chunk.broken:
                require_columns(input, fields, set(records.columns), chunk.names, source)
            records.decimal = settings.decimal or chunk.decimal
            records.rejected += [
                Rejected(input, "invalid_csv", detail, source, position)
                for position, detail in chunk.broken.items()
            ]
        _decode_decimals(records, fields, settings)
        _add_stand_ins(records, settings.fields, now)
        return records


def _decode_decimals(records: Records, fields: list[Field], settings: Format) -> None:
    for path, scale in settings.base64_decimals.items():
        for field in fields:
            places = map(fold, field.places)
            if field.name in records.columns and fold(within_envelope(settings, path)) in places:
                records.columns[field.name] = from_base64(records.columns[field.name], scale)


def _add_stand_ins(records: Records, mapped: DecisionFields | LabelFields, now: int | None) -> None:
    if mapped.ts == ARRIVAL and "ts" not in records.columns:
        if now is None:
            raise BaserateError(
                f"inputs.{records.input}.fields.ts is {ARRIVAL}, which only a running monitor "
                f"knows. To read {records.source} here, map `ts` to a column with a time, or "
                "put each label in a column of its decision's row."
            )
        records.columns["ts"] = pa.array(np.full(len(records), now), _INSTANT)
    if mapped.id == ROW:
        # With the time, so that the first rows of two uploads are not one decision.
        parts = (as_text(pa.array(records.positions)), as_text(records.column("ts")).fill_null(""))
        records.columns["id"] = pc.binary_join_element_wise(
            records.source[-MAX_TEXT_LENGTH:], *parts, ":"
        )
    if mapped.label == POSITIVE:
        records.columns["label"] = pa.array(np.ones(len(records), bool))
