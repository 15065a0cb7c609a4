import base64
import io
import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import fastavro
import numpy as np
import pyarrow as pa
import pytest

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
