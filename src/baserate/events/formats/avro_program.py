"""An Avro schema as a flat list of steps, each of which reads a value or writes some JSON."""

from enum import IntEnum, auto
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec

# Named types that each use the last one twice would double the steps at every level.
MAX_STEPS = 100_000


class Op(IntEnum):
    WRITE = auto()
    BOOLEAN = auto()
    LONG = auto()
    FLOAT = auto()  # Of `number` bytes.
    TIME = auto()  # In units of `number` microseconds.
    STRING = auto()
    UUID = auto()
    BRANCH = auto()  # Reads which of the next `number` steps to take.
    JUMP = auto()  # By `number` steps.
    ITEM = auto()  # Jumps once the array or the map has no more.
    GIVE_UP = auto()  # On this record, which is then left to fastavro.


class Step(NamedTuple):
    op: Op
    number: int = 0
    text: bytes = b""  # Written first, whatever the step does.


_GIVE_UP = [Step(Op.GIVE_UP)]
# By type and logical type.
_PLAIN = {
    ("null", ""): Step(Op.WRITE, text=b"null"),
    ("boolean", ""): Step(Op.BOOLEAN),
    ("int", ""): Step(Op.LONG),
    ("long", ""): Step(Op.LONG),
    ("float", ""): Step(Op.FLOAT, 4),
    ("double", ""): Step(Op.FLOAT, 8),
    ("string", ""): Step(Op.STRING),
    ("string", "uuid"): Step(Op.UUID),
    ("long", "timestamp-millis"): Step(Op.TIME, 1_000),
    ("long", "timestamp-micros"): Step(Op.TIME, 1),
}


def program_of(schema: Any, named: dict[str, Any]) -> list[Step]:
    """Both are as fastavro has parsed them."""
    known: dict[str, list[Step]] = {}

    def by_name(name: str) -> list[Step]:
        if name not in known:
            known[name] = _GIVE_UP  # Where a type holds itself.
            steps = steps_of(named[name])
            known[name] = steps if len(steps) <= MAX_STEPS else _GIVE_UP
        return known[name]

    def steps_of(kind: Any) -> list[Step]:
        match kind:
            case str():
                return by_name(kind) if kind in named else steps_of({"type": kind})
            case list():
                return _one_of(list(map(steps_of, kind)))
            case {"type": "enum", "symbols": symbols}:
                return _one_of([_write(msgspec.json.encode(symbol)) for symbol in symbols])
            case {"type": "array", "items": items}:
                return _repeated(b"[", steps_of(items), b"]")
            case {"type": "map", "values": values}:
                return _repeated(b"{", [Step(Op.STRING), *_after(b":", steps_of(values))], b"}")
            case {"type": "record", "fields": fields}:
                steps = _write(b"{")
                for place, field in enumerate(fields):
                    key = b"," * bool(place) + msgspec.json.encode(field["name"]) + b":"
                    steps += _after(key, steps_of(field["type"]))
                return steps + _write(b"}")
        plain = _PLAIN.get((kind["type"], str(kind.get("logicalType", ""))))
        return [plain] if plain else _GIVE_UP

    return steps_of(schema)


def _write(text: bytes) -> list[Step]:
    return [Step(Op.WRITE, text=text)]


def _after(text: bytes, steps: list[Step]) -> list[Step]:
    first, *rest = steps
    return [first._replace(text=text + first.text), *rest]


def _one_of(branches: list[list[Step]]) -> list[Step]:
    """A jump to each branch, and then the branches, each with a jump to the end."""
    count = len(branches)
    *starts, end = accumulate((len(branch) + 1 for branch in branches), initial=count)
    steps = [Step(Op.JUMP, start - place) for place, start in enumerate(starts)]
    for branch in branches:
        steps += [*branch, Step(Op.JUMP, end - len(steps) - len(branch))]
    return [Step(Op.BRANCH, count), *steps]


def _repeated(opening: bytes, item: list[Step], closing: bytes) -> list[Step]:
    loop = [Step(Op.ITEM, len(item) + 2), *item, Step(Op.JUMP, -len(item) - 1, b",")]
    return _write(opening) + loop + _write(closing)
