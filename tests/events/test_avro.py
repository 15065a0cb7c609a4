"""The kernel that writes Avro as JSON, against fastavro."""

import io
import json
import random
from datetime import UTC, date, datetime

import fastavro
import pyarrow as pa
import pytest

from baserate.events.formats.avro import AvroDecoder

_TIMES = [datetime(1970, 1, 1, tzinfo=UTC), datetime(2026, 3, 2, 10, 0, 1, 250_000, UTC)]
_TEXTS = ["", "plain", 'a "quoted" \\ text, {with} marks', "né 日本 \x7f"]
UUID = {"type": "string", "logicalType": "uuid"}
LEAVES = [
    ("null", [None]),
    ("boolean", [True, False]),
    ("int", [0, -1, 9, 10, 2**31 - 1]),
    ("long", [-(2**63), 2**63 - 1, 2**62, -100]),
    ("float", [0.1, -2.0, float("inf")]),
    ("double", [0.1, 1e300, -5e-324, 17.0, float("nan")]),
    ("string", _TEXTS),
    (UUID, ["123e4567-e89b-12d3-a456-426614174000"]),
    ({"type": "long", "logicalType": "timestamp-millis"}, _TIMES),
    ({"type": "long", "logicalType": "timestamp-micros"}, _TIMES),
]


def made_up(dice, depth, may_be_union=True):
    """A schema, and a function that draws one of its values."""
    shape = dice.choice(["leaf", "enum", "record", "array", "map", "union"]) if depth else "leaf"
    name = f"T{dice.getrandbits(40)}"
    if shape == "enum":
        return {"type": "enum", "name": name, "symbols": ["a", "b", "c"]}, lambda: dice.choice(
            "abc"
        )
    if shape == "record":
        parts = {f"f{place}": made_up(dice, depth - 1) for place in range(dice.randrange(6))}
        fields = [{"name": key, "type": kind} for key, (kind, _) in parts.items()]
        kind = {"type": "record", "name": name, "fields": fields}
        return kind, lambda: {key: draw() for key, (_, draw) in parts.items()}
    if shape == "array":
        kind, draw = made_up(dice, depth - 1)
        return {"type": "array", "items": kind}, lambda: [draw() for _ in range(dice.randrange(4))]
    if shape == "map":
        kind, draw = made_up(dice, depth - 1)
        return {"type": "map", "values": kind}, lambda: {
            key: draw() for key in dice.sample(_TEXTS, dice.randrange(4))
        }
    if shape == "union" and may_be_union:
        kind, draw = made_up(dice, depth - 1, may_be_union=False)
        return ["null", kind], lambda: dice.choice([None, draw()])
    kind, values = dice.choice(LEAVES)
    return kind, lambda: dice.choice(values)


def encoded(kind, value):
    fastavro.schemaless_writer(stream := io.BytesIO(), kind, value)
    return stream.getvalue()


def quickly(decoder, payloads):
    return decoder.many(pa.array([b"before", *payloads], pa.large_binary())[1:]).to_pylist()


def damaged(dice, payload):
    start = dice.randrange(len(payload) + 1)
    noise = bytes(dice.choices(b"\0\1\2\3\x7f\x80\xff", k=dice.choice([0, 1, 1, 12])))
    return payload[:start] + noise + payload[start + dice.choice([0, 1, 1, 99]) :]


def test_it_writes_what_fastavro_reads_and_takes_nothing_that_fastavro_refuses():
    dice = random.Random(0)
    for _ in range(300):
        kind, draw = made_up(dice, 4)
        decoder, payloads = (
            AvroDecoder([json.dumps(kind)]),
            [encoded(kind, draw()) for _ in range(8)],
        )
        expected = list(map(decoder.one, payloads))
        assert quickly(decoder, payloads) == expected, kind
        for payload in payloads:
            texts = quickly(decoder, [broken := damaged(dice, payload), payloads[0], broken])
            assert texts[0] == texts[2]
            assert texts[0] is None or texts[0] == decoder.one(broken), (kind, broken)
            assert texts[1] in (expected[0], None)


CHAIN = {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}


@pytest.mark.parametrize(
    ("kind", "odd"),
    [
        ("bytes", b"\xff"),
        ("string", "two\nlines"),
        (UUID, "123E4567E89B12D3A456426614174000"),
        ({"type": "int", "logicalType": "date"}, date(2026, 3, 2)),
        ({"type": "long", "logicalType": "timestamp-millis"}, datetime(1969, 1, 1, tzinfo=UTC)),
        (CHAIN, {"next": {"next": {"next": None}}}),
        ({"type": "enum", "name": "Long", "symbols": ["a" * 9_000]}, "a" * 9_000),
    ],
    ids=["bytes", "control", "uuid", "date", "early", "recursive", "roomy"],
)
def test_only_the_values_that_it_cannot_write_are_left(kind, odd):
    optional = ["null", kind]
    payloads = [encoded(optional, value) for value in (None, odd, None)]
    assert quickly(AvroDecoder([json.dumps(optional)]), payloads) == [b"null", None, b"null"]


def test_types_that_double_at_every_level_do_not_exhaust_the_memory():
    kind = {"type": "record", "name": "T0", "fields": []}
    for level in range(1, 30):
        fields = [{"name": "a", "type": kind}, {"name": "b", "type": f"T{level - 1}"}]
        kind = {"type": "record", "name": f"T{level}", "fields": fields}
    assert quickly(AvroDecoder([json.dumps(["null", kind])]), [b"\0"]) == [b"null"]
