"""Protobuf messages as JSON, by the descriptors that a schema registry holds."""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import fastavro
import msgspec
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

_WELL_KNOWN = "any api duration empty field_mask source_context struct timestamp type wrappers"


def protobuf_decoder(files: dict[str, str]) -> Callable[[bytes], bytes]:
    """`files` has serialized descriptors by their names: imports first, and the topic's last."""
    pool = descriptor_pool.DescriptorPool()
    try:
        for name, serialized in files.items():
            file = FileDescriptorProto.FromString(base64.b64decode(serialized, validate=True))
            file.name = name
            _add(pool, file)
    except (DecodeError, TypeError) as error:  # TypeError is the pool's, for an unknown type.
        raise ValueError(error) from None

    def decode(payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        first, *deeper = _message_indexes(stream)
        kind = pool.FindFileByName(file.name).message_types_by_name[file.message_type[first].name]
        for index in deeper:
            kind = kind.nested_types[index]
        message = message_factory.GetMessageClass(kind).FromString(stream.read())
        # A score of 0 and a label of false are not on the wire, and must not pass for missing.
        record = json_format.MessageToDict(
            message,
            descriptor_pool=pool,
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
        )
        return msgspec.json.encode(record)

    return decode


def _add(pool: Any, file: FileDescriptorProto) -> None:
    for name in file.dependency:
        with suppress(KeyError):
            pool.FindFileByName(name)
            continue
        _add(pool, _built_in(name))
    pool.Add(file)


def _built_in(name: str) -> FileDescriptorProto:
    """A registry lists no reference for these. The others that it knows mostly hold options."""
    stem = name.removeprefix("google/protobuf/").removesuffix(".proto")
    if not name.startswith("google/") or stem not in ("descriptor", *_WELL_KNOWN.split()):
        return FileDescriptorProto(name=name)
    serialized = import_module(f"google.protobuf.{stem}_pb2").DESCRIPTOR.serialized_pb
    return FileDescriptorProto.FromString(serialized)


def _message_indexes(stream: io.BytesIO) -> list[Any]:
    """Where the message's type is in its file: a count and as many numbers, or 0 for the first.
    They are written as Avro writes whole numbers."""
    count: Any = fastavro.schemaless_reader(stream, "int", None)
    return [fastavro.schemaless_reader(stream, "int", None) for _ in range(count)] or [0]
