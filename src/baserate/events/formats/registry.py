"""Kafka values in the Confluent Schema Registry's framing, as plain JSON."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple
from urllib.parse import quote
from uuid import UUID

import fastavro
import httpx
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baserate.config.inputs import SchemaRegistry
from baserate.errors import BaserateError
from baserate.events.formats.avro import AvroDecoder
from baserate.events.limits import MAX_RECORD_BYTES
from baserate.events.records import Failures, Reason, Rows
from baserate.events.values.cells import Mask, is_present, mask, whole
from baserate.tls import trusted_authorities

# By its first byte, the length of a frame's start: that byte, and the schema's id or its GUID.
_HEADER_BYTES = {b"\0": 5, b"\1": 17}
TIMEOUT_SECONDS = 10
MAX_SCHEMAS = 10_000
_SERIALIZED = "?format=serialized"  # Protobuf as a descriptor, which needs no compiler.
# Few enough for their JSON to stay in the processor's cache while it is put together.
_VALUES_AT_ONCE = 2_048


class RegistryUnavailableError(BaserateError):
    """Nothing is wrong with the records, so they are to be tried again, not refused."""


class _Decoding(NamedTuple):
    one: Callable[[bytes], bytes]
    reason: Reason  # For a value that it fails on.
    # A quicker way, which gives null for those that it leaves to `one`.
    many: Callable[[pa.Array], pa.Array] = lambda payloads: pa.nulls(len(payloads), payloads.type)

    def decode(self, payloads: pa.Array, rows: Rows, failures: Failures) -> pa.Array:
        """Adds to `failures`."""
        if not (texts := self.many(payloads)).null_count:
            return texts
        is_left, rest = ~is_present(texts), []
        for row, payload in zip(
            rows[is_left].tolist(), payloads.filter(is_left).to_pylist(), strict=True
        ):
            try:
                rest.append(self.one(payload))
            except Exception as error:  # fastavro has no error type of its own for damaged data.
                # Not its message, which may quote a field that is not mapped.
                failures[row] = self.reason, f"it does not fit its schema ({type(error).__name__})"
                rest.append(b"{}")
        return pc.replace_with_mask(texts, is_left, pa.array(rest, texts.type))


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] = []


class Registry:
    def __init__(self, settings: SchemaRegistry) -> None:
        sign_in = None
        if settings.username and settings.password:
            sign_in = (settings.username, settings.password.read())
        self._client = httpx.Client(
            base_url=settings.url,
            auth=sign_in,
            timeout=TIMEOUT_SECONDS,
            verify=trusted_authorities(),
        )
        self._decoders: dict[bytes, _Decoding | str] = {}

    def unframe(self, values: pa.Array) -> tuple[pa.ChunkedArray, Failures]:
        """A value with no framing is left as it is."""
        blocks, failures = [], Failures()
        decoding = cache(lambda header: self._decoders.get(header) or self._decoding(header))
        for start in range(0, len(values), _VALUES_AT_ONCE):
            block = whole(values.slice(start, _VALUES_AT_ONCE)).cast(pa.large_binary())
            for header, is_own in _by_header(block):
                rows = start + np.flatnonzero(is_own)
                if isinstance(found := decoding(header), str):
                    failures |= dict.fromkeys(rows.tolist(), ("unknown_schema", found))
                    continue
                own = block if is_own.all() else block.filter(is_own)
                payloads = pc.binary_replace_slice(own, 0, len(header), b"")
                texts = found.decode(payloads, rows, failures)
                block = texts if is_own.all() else pc.replace_with_mask(block, is_own, texts)
            blocks.append(block)
        return pa.chunked_array(blocks, pa.large_binary()), failures

    def _decoding(self, header: bytes) -> _Decoding | str:
        """How to decode values with this header, or why they cannot be."""
        by_id, number = header[0] == 0, int.from_bytes(header[1:], signed=True)
        if len(header) < _HEADER_BYTES[header[:1]] or (by_id and number < 0):
            return "it does not begin with a schema's id"
        name = number if by_id else UUID(bytes=header[1:])
        path = f"/schemas/{'ids' if by_id else 'guids'}/{name}"
        if (found := self._fetch(path)) is None:
            return f"the registry has no schema {name}"
        if len(self._decoders) >= MAX_SCHEMAS:
            self._decoders.clear()
        try:
            self._decoders[header] = self._compile(found, path)
        except (ValueError, RecursionError, fastavro.schema.SchemaParseException) as error:
            self._decoders[header] = f"the {found.schema_type} schema {name} is unusable: {error}"
        return self._decoders[header]

    def _compile(self, found: _Schema, path: str) -> _Decoding:
        match found.schema_type:
            case "JSON":
                return _Decoding(bytes, "invalid_json", lambda payloads: payloads)
            case "AVRO":
                avro = AvroDecoder(list(self._with_references(found).values()))
                return _Decoding(avro.one, "invalid_avro", avro.many)
            case "PROTOBUF":
                from baserate.events.formats.protobuf import protobuf_decoder

                serialized = self._fetch(path + _SERIALIZED) or found
                files = self._with_references(serialized, query=_SERIALIZED)
                return _Decoding(protobuf_decoder(files), "invalid_protobuf")
        raise ValueError("only Avro, JSON and Protobuf are read")

    def _with_references(self, found: _Schema, name: str = "", query: str = "") -> dict[str, str]:
        """Each schema's text by its name, after those that it refers to."""
        texts: dict[str, str] = {}
        for one in found.references:
            path = f"/subjects/{quote(one.subject, safe='')}/versions/{one.version}{query}"
            if one.name not in texts and (other := self._fetch(path)):
                texts |= self._with_references(other, one.name, query)
        return texts | {name or "(the record's own)": found.schema}

    def _fetch(self, path: str) -> _Schema | None:
        try:
            response = self._client.get(path)
            # The registry's own codes: any other 404 means that this is not a registry. One
            # that is too old for GUIDs or for descriptors will not answer however long we wait.
            own_code = b"error_code" if "/guids/" in path else b"4040"
            if response.status_code == httpx.codes.NOT_FOUND and own_code in response.content:
                return None
            if response.status_code == httpx.codes.NOT_IMPLEMENTED and path.endswith(_SERIALIZED):
                return None
            return msgspec.json.decode(response.raise_for_status().content, type=_Schema)
        except httpx.HTTPStatusError as error:
            problem = f"it answered {error.response.status_code}"
        except (httpx.HTTPError, msgspec.DecodeError) as error:
            problem = str(error)
        raise RegistryUnavailableError(
            f"cannot get {path} from the schema registry ({problem}); check inputs.schema_registry"
        )


def _by_header(values: pa.Array) -> Iterator[tuple[bytes, Mask]]:
    """Each start of a frame that they have, with the values that have it."""
    is_small = pc.less_equal(pc.binary_length(values), MAX_RECORD_BYTES)
    for first, length in _HEADER_BYTES.items():
        is_framed = mask(pc.and_(pc.starts_with(values, first), is_small))
        if is_framed.any():
            starts = pc.binary_slice(values, 0, length)
            for header in pc.unique(starts.filter(is_framed)):
                yield header.as_py(), is_framed & mask(pc.equal(starts, header))
