"""Kafka values in the Confluent Schema Registry's framing, as plain JSON."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

import fastavro
import httpx
import msgspec

from baserate.config.inputs import SchemaRegistry
from baserate.errors import BaserateError
from baserate.events.limits import MAX_RECORD_BYTES
from baserate.events.records import Failures, Reason
from baserate.tls import trusted_authorities

# By its first byte, the length of a frame's start: that byte, and the schema's id or its GUID.
_HEADER_BYTES = {b"\0": 5, b"\1": 17}
TIMEOUT_SECONDS = 10
MAX_SCHEMAS = 10_000
_SERIALIZED = "?format=serialized"  # Protobuf as a descriptor, which needs no compiler.

Decoder = Callable[[bytes], bytes]


class RegistryUnavailableError(BaserateError):
    """Nothing is wrong with the records, so they are to be tried again, not refused."""


class _Decoding(NamedTuple):
    decode: Decoder
    reason: Reason  # For a value that it fails on.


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

    def unframe(self, values: list[bytes]) -> tuple[list[bytes], Failures]:
        """A value with no framing is left as it is."""
        texts, failures = list(values), Failures()
        unknown: dict[bytes, str] = {}
        for row, value in enumerate(values):
            length = _HEADER_BYTES.get(value[:1])
            if not length or len(value) > MAX_RECORD_BYTES:
                continue
            header = value[:length]
            found = self._decoders.get(header) or unknown.get(header) or self._decoding(header)
            if isinstance(found, str):
                unknown[header] = found
                failures[row] = ("unknown_schema", found)
                continue
            try:
                texts[row] = found.decode(value[length:])
            except Exception as error:  # fastavro has no error type of its own for damaged data.
                # Not its message, which may quote a field that is not mapped.
                failures[row] = (
                    found.reason,
                    f"it does not fit its schema ({type(error).__name__})",
                )
        return texts, failures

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
                return _Decoding(bytes, "invalid_json")
            case "AVRO":
                return _Decoding(_avro_decoder(self._with_references(found)), "invalid_avro")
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


def _avro_decoder(texts: dict[str, str]) -> Decoder:
    named: dict[str, Any] = {}
    for text in texts.values():
        # fastavro keeps referenced types only with a record. One of one field adds no byte.
        field = {"name": "value", "type": msgspec.json.decode(text)}
        schema = fastavro.parse_schema({"type": "record", "name": "_", "fields": [field]}, named)

    def decode(payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        record: Any = fastavro.schemaless_reader(stream, schema, None)
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return msgspec.json.encode(record["value"])

    return decode
