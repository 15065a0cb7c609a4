import base64
import io
import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from uuid import UUID

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.timestamp_pb2 import DESCRIPTOR as TIMESTAMP

from baserate.events.formats.registry import RegistryUnavailableError
from tests.support.certificates import serve_privately
from tests.support.parsing import content, decision, lines, parse, parser, reasons

FEATURES = {
    "type": "record",
    "name": "Features",
    "fields": [{"name": "size", "type": ["null", "double"]}],
}
STANDARD = decision(features={"size": 2.0})


def schema(features):
    types = {
        "id": "string",
        "ts": {"type": "long", "logicalType": "timestamp-millis"},
        "score": "double",
        "action": {"type": "enum", "name": "Action", "symbols": ["allow", "block"]},
        "features": features,
    }
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"type": "record", "name": "Decision", "fields": fields}


ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(schema(FEATURES))},
    "/schemas/ids/2": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/3": {
        "schema": json.dumps(schema("Features")),
        "references": [{"name": "Features", "subject": "features", "version": 4}],
    },
    "/subjects/features/versions/4": {"schema": json.dumps(FEATURES)},
    "/schemas/ids/4": {"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"},
    "/schemas/ids/5": {"schema": '"string"'},
    "/schemas/ids/7": {
        "schema": '["Features", "Decision"]',
        "references": [
            {"name": "Features", "subject": "features", "version": 4},
            {"name": "Decision", "subject": "decision", "version": 1},
        ],
    },
    "/subjects/decision/versions/1": {
        "schema": json.dumps(schema("Features")),
        "references": [{"name": "Features", "subject": "features", "version": 4}],
    },
    "/schemas/ids/6": {"schema": '"Undefined"'},
}


# As protoc would compile them. The first file's own name is not the one that it is imported by.
SIZES = """
name: "default" package: "shop" syntax: "proto3"
message_type { name: "Features" field { name: "size" number: 1 type: TYPE_DOUBLE } }
"""
EVENTS = """
name: "default" package: "shop" syntax: "proto3"
dependency: ["google/protobuf/timestamp.proto", "sizes.proto", "confluent/meta.proto"]
message_type { name: "Key" field { name: "id" number: 1 type: TYPE_STRING } }
message_type {
  name: "Events"
  nested_type {
    name: "Decision"
    field { name: "id" number: 1 type: TYPE_INT64 }
    field { name: "ts" number: 2 type_name: ".google.protobuf.Timestamp" }
    field { name: "score" number: 3 type: TYPE_FLOAT }
    field { name: "action" number: 4 type_name: ".shop.Action" }
    field { name: "features" number: 5 type_name: ".shop.Features" }
  }
}
enum_type { name: "Action" value { name: "allow" number: 0 } value { name: "block" number: 1 } }
"""


def descriptor(text):
    return text_format.Parse(text, descriptor_pb2.FileDescriptorProto())


def serialized(text, **more):
    encoded = base64.b64encode(descriptor(text).SerializeToString()).decode()
    return {"schema": encoded, "schemaType": "PROTOBUF", **more}


def protobuf(**values):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(TIMESTAMP.serialized_pb)
    for text in (SIZES.replace("default", "sizes.proto"), 'name: "confluent/meta.proto"', EVENTS):
        pool.Add(descriptor(text))
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Events.Decision"))
    second_then_first = b"\x04\x02\x00"
    return second_then_first + kind(ts={"seconds": 1_772_445_600}, **values).SerializeToString()


AVRO_GUID, PROTOBUF_GUID = UUID(int=2**127), UUID(int=8)
IMPORTS = [{"name": "sizes.proto", "subject": "sizes", "version": 1}]
for path in ("/schemas/ids/8", f"/schemas/guids/{PROTOBUF_GUID}"):
    ANSWERS[path] = ANSWERS["/schemas/ids/4"]
    ANSWERS[f"{path}?format=serialized"] = serialized(EVENTS, references=IMPORTS)
ANSWERS["/subjects/sizes/versions/1?format=serialized"] = serialized(SIZES)
ANSWERS[f"/schemas/guids/{AVRO_GUID}"] = ANSWERS["/schemas/ids/1"]


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        found = ANSWERS.get(self.path)
        self.send_response(self.server.failure or (200 if found else 404))
        self.end_headers()
        missing = {"error_code": 40403, "message": "Schema not found"}
        self.wfile.write(json.dumps(found or missing).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.asked, server.failure = [], None
        server.settings = {"url": f"http://127.0.0.1:{server.server_port}"}
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def framed(number, payload):
    return b"\0" + number.to_bytes(4) + payload


def avro(kind=None, value=None):
    stream = io.BytesIO()
    value = value or STANDARD | {"ts": datetime(2026, 3, 2, 10, tzinfo=UTC)}
    fastavro.schemaless_writer(stream, kind or schema(FEATURES), value)
    return stream.getvalue()


def consume(using, values, keys=None):
    return using.records("decisions", pa.array(values), "topic", np.arange(len(values)), keys)


def test_avro_framed_json_and_plain_json_give_the_same_rows(registry):
    values = [framed(1, avro()), framed(2, lines([STANDARD])), framed(3, avro()), lines([STANDARD])]
    using = parser({"schema_registry": registry.settings})
    for _ in range(2):
        assert content(consume(using, values)) == content(parse([STANDARD] * 4))
    assert len(registry.asked) == 4


def test_a_value_that_cannot_be_decoded_is_refused_alone(registry):
    values = [framed(number, avro()) for number in (9, 4, 6)]
    values += [b"\0", framed(1, avro()[:-3]), framed(1, avro() + b"x"), framed(1, avro())]
    batch = consume(parser({"schema_registry": registry.settings}), values)
    assert [reason for _, reason in reasons(batch)] == ["unknown_schema"] * 4 + ["invalid_avro"] * 2
    assert content(batch) == content(parse([STANDARD]))


def test_a_topic_of_several_types_has_a_union_of_references(registry):
    second_branch = b"\x02"
    batch = consume(
        parser({"schema_registry": registry.settings}), [framed(7, second_branch + avro())]
    )
    assert content(batch) == content(parse([STANDARD]))


def test_an_id_that_no_registry_can_hold_is_refused_without_asking(registry):
    registry.failure = 500
    values = [framed(2**31, avro()), framed(2**32 - 1, avro())]
    batch = consume(parser({"schema_registry": registry.settings}), values)
    assert (reasons(batch), registry.asked) == ([(0, "unknown_schema"), (1, "unknown_schema")], [])


def test_protobuf_gives_the_same_rows_and_keeps_its_zeros(registry):
    full = protobuf(id=2**60 + 1, score=0.3, action="block", features={"size": 2})
    values = [
        framed(8, full),
        framed(8, protobuf(id=7)),
        framed(8, full[:-3]),
        framed(8, b"\2\x7e"),
    ]
    batch = consume(parser({"schema_registry": registry.settings}), values)
    expected = [
        STANDARD | {"id": 2**60 + 1, "score": 0.3, "action": "block"},
        decision(id=7, score=0),
    ]
    assert content(batch) == content(parse(expected))
    assert reasons(batch) == [(2, "invalid_protobuf"), (3, "invalid_protobuf")]


def test_a_schema_may_be_named_by_its_guid(registry):
    payloads = {
        AVRO_GUID: avro(),
        PROTOBUF_GUID: protobuf(id=7, score=0.25, features={"size": 2}),
        UUID(int=9): avro(),
    }
    values = [b"\1" + guid.bytes + payload for guid, payload in payloads.items()]
    batch = consume(parser({"schema_registry": registry.settings}), values)
    assert content(batch) == content(parse([STANDARD, STANDARD | {"id": 7}]))
    assert reasons(batch) == [(2, "unknown_schema")]


def test_an_outage_refuses_nothing_and_can_be_retried(registry):
    using = parser({"schema_registry": registry.settings})
    registry.failure = 503
    with pytest.raises(RegistryUnavailableError, match="503"):
        consume(using, [framed(1, avro())])
    registry.failure = None
    assert content(consume(using, [framed(1, avro())])) == content(parse([STANDARD]))


def test_a_framed_key_is_the_id_and_the_password_comes_from_outside(registry, monkeypatch):
    monkeypatch.setenv("REGISTRY_PASSWORD", "secret")
    settings = registry.settings | {"username": "me", "password": {"env": "REGISTRY_PASSWORD"}}
    using = parser({"schema_registry": settings, "decisions": {"fields": {"id": "$key"}}})
    batch = consume(using, [framed(1, avro())], pa.array([framed(5, avro("string", "b"))]))
    assert content(batch) == content(parse([STANDARD | {"id": "b"}]))
    assert registry.asked[0][1] == f"Basic {base64.b64encode(b'me:secret').decode()}"


def test_avro_without_a_registry_says_what_to_set():
    assert "schema_registry" in consume(parser(), [framed(1, avro())]).rejected[0].detail


def test_a_registry_is_trusted_once_the_system_trusts_it(registry, tmp_path, monkeypatch):
    install = serve_privately(registry, tmp_path, monkeypatch)
    inputs = {"schema_registry": {"url": registry.settings["url"].replace("http", "https")}}
    with pytest.raises(RegistryUnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        consume(parser(inputs), [framed(1, avro())])
    install()
    assert content(consume(parser(inputs), [framed(1, avro())])) == content(parse([STANDARD]))
