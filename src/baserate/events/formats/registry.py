"""Kafka values in the Confluent Schema Registry's framing, as plain JSON."""

import io
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import fastavro
import httpx
import msgspec

from baserate.config.inputs import SchemaRegistry
from baserate.errors import BaserateError
from baserate.events.limits import MAX_RECORD_BYTES
from baserate.events.records import Failures
from baserate.tls import trusted_authorities

MAGIC = b"\0"
HEADER_BYTES = 5  # The magic byte, and the schema's id.
TIMEOUT_SECONDS = 10
MAX_SCHEMAS = 10_000

Decoder = Callable[[bytes], bytes]


class RegistryUnavailableError(BaserateError):
    """Nothing is wrong with the records, so they are to be tried again, not refused."""


class _Reference(msgspec.Struct):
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
        self._decoders: dict[bytes, Decoder | str] = {}

    def unframe(self, values: list[bytes]) -> tuple[list[bytes], Failures]:
        """A value with no framing is left as it is."""
        texts, failures = list(values), Failures()
        unknown: dict[bytes, str] = {}
        for row, value in enumerate(values):
            if not value.startswith(MAGIC) or len(value) > MAX_RECORD_BYTES:
                continue
            header = value[:HEADER_BYTES]
            decoder = self._decoders.get(header) or unknown.get(header) or self._decoder(header)
            if isinstance(decoder, str):
                unknown[header] = decoder
                failures[row] = ("unknown_schema", decoder)
                continue
            try:
                texts[row] = decoder(value[HEADER_BYTES:])
            except Exception as error:  # fastavro has no error type of its own for damaged data.
                # Not its message, which may quote a field that is not mapped.
                problem = f"it does not fit its schema ({type(error).__name__})"
                failures[row] = ("invalid_avro", problem)
        return texts, failures

    def _decoder(self, header: bytes) -> Decoder | str:
        """How to decode values with this header, or why they cannot be."""
        number = int.from_bytes(header[1:], signed=True)
        is_an_id = len(header) == HEADER_BYTES and number >= 0
        found = self._fetch(f"/schemas/ids/{number}") if is_an_id else None
        if found is None:
            return f"the registry has no schema {number}"
        if len(self._decoders) >= MAX_SCHEMAS:
            self._decoders.clear()
        decoder: Decoder | str = f"schema {number} is {found.schema_type}, not Avro or JSON"
        if found.schema_type == "JSON":
            decoder = bytes
        elif found.schema_type == "AVRO":
            try:
                decoder = _avro_decoder(self._parse(found, {}))
            except (ValueError, RecursionError, fastavro.schema.SchemaParseException) as error:
                decoder = f"schema {number} is not valid Avro: {error}"
        self._decoders[header] = decoder
        return decoder

    def _parse(self, found: _Schema, named: dict[str, Any]) -> Any:
        for reference in found.references:
            subject = quote(reference.subject, safe="")
            if other := self._fetch(f"/subjects/{subject}/versions/{reference.version}"):
                self._parse(other, named)
        # fastavro keeps referenced types only with a record. One of one field adds no byte.
        field = {"name": "value", "type": msgspec.json.decode(found.schema)}
        return fastavro.parse_schema({"type": "record", "name": "_", "fields": [field]}, named)

    def _fetch(self, path: str) -> _Schema | None:
        try:
            response = self._client.get(path)
            # The registry's own codes: any other 404 means that this is not a registry.
            if response.status_code == httpx.codes.NOT_FOUND and b"4040" in response.content:
                return None
            return msgspec.json.decode(response.raise_for_status().content, type=_Schema)
        except httpx.HTTPStatusError as error:
            problem = f"it answered {error.response.status_code}"
        except (httpx.HTTPError, msgspec.DecodeError) as error:
            problem = str(error)
        raise RegistryUnavailableError(
            f"cannot get {path} from the schema registry ({problem}); check inputs.schema_registry"
        )


def _avro_decoder(schema: Any) -> Decoder:
    def decode(payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        record: Any = fastavro.schemaless_reader(stream, schema, None)
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return msgspec.json.encode(record["value"])

    return decode
