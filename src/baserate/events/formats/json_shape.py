"""The keys that an input's JSON objects have had so far, as a type for msgspec to decode into.

The type forbids other keys, so a new one cannot go unnoticed, and only fields that records
really have cost any time. Results do not depend on which record taught a key.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import repeat
from operator import iadd
from typing import Any

import msgspec
from msgspec.structs import astuple

from baserate.events.fields import Path, fold
from baserate.events.formats.json_dialects import decode_embedded

# Past this many keys of no interest in one object, its keys are probably data. It then stops
# learning, and knows the configured spellings besides those that it has seen.
MAX_IGNORED_KEYS = 200
MAX_SPELLINGS = 8


class OutdatedError(Exception):
    """An object inside a list or a text had new keys. Compile again, and decode again."""


class Shape:
    def __init__(self, places: list[str]) -> None:
        self._places = places
        self._values = {fold(place) for place in places}
        self._parents = {fold(place[:at]) for place in places for at in _dots(place)}
        self._keys: dict[str, Shape | None] = {}  # None for a value; a shape for an object.
        self._ignored: dict[str, None] = {}
        self._learning = True
        for place in places:
            # A position in a list, which no record would teach.
            if (step := place.partition(".")[0]).isdecimal():
                self._add(step)

    def learn(self, record: dict[str, Any]) -> bool:
        """Whether the record had anything new."""
        known = len(self._keys) + len(self._ignored)
        was_learning = self._learning
        if self._learning:
            for key in record:
                self._add(key)
            if not self._learning:
                self._settle()
        changed = known != len(self._keys) + len(self._ignored) or was_learning != self._learning
        for key, inner in self._keys.items():
            if inner and isinstance(record.get(key), dict):
                changed |= inner.learn(record[key])
        return changed

    def _add(self, key: str) -> None:
        if key in self._keys or key in self._ignored:
            return
        folded = fold(key)
        if not _is_nameable(key) or len(self._keys) > MAX_SPELLINGS * len(self._places):
            self._learning = False
        elif folded in self._values or folded in self._parents:
            self._keep(key)
        elif len(self._ignored) < MAX_IGNORED_KEYS:
            self._ignored[key] = None
        else:
            self._learning = False

    def _keep(self, key: str) -> None:
        inside = [
            place[at + 1 :]
            for place in self._places
            for at in _dots(place)
            if fold(place[:at]) == fold(key)
        ]
        self._keys[key] = None if fold(key) in self._values else Shape(inside)

    def _settle(self) -> None:
        self._ignored.clear()
        for place in self._places:
            for key in (place, place.partition(".")[0]):
                if key not in self._keys and _is_nameable(key):
                    self._keep(key)

    def compile(self) -> Any:
        """The type to decode into, until more is learnt."""
        # A number or a truth value in an object's place leaves the fields inside it missing.
        kinds = {
            key: inner.compile() | list | str | float | bool | None if inner else Any
            for key, inner in self._keys.items()
        } | dict.fromkeys(self._ignored, msgspec.Raw)
        self._known = set(kinds)
        names = {f"key{number}": key for number, key in enumerate(kinds)}
        self._struct = msgspec.defstruct(
            "Record",
            [(name, kinds[key], None) for name, key in names.items()],
            rename=names,
            forbid_unknown_fields=self._learning,
            gc=False,
        )
        return self._struct

    def paths(self) -> Iterator[Path]:
        for key, inner in self._keys.items():
            yield from ((key, *path) for path in inner.paths()) if inner else [(key,)]

    def columns(self, objects: list[Any]) -> Iterator[tuple[Path, list[Any]]]:
        """Each path, with its value in each of the decoded objects or None."""
        try:
            cells = _cells(objects)
        except TypeError:
            if not {str, dict}.isdisjoint(map(type, objects)):
                objects = list(map(self._opened, objects))
            blank = self._struct()
            structs = [one if type(one) is self._struct else blank for one in objects]
            cells = _cells(structs)
        width = len(self._keys) + len(self._ignored)
        for place, (key, inner) in enumerate(self._keys.items()):
            found = cells[place::width]
            if key.isdecimal():
                found = list(map(_item, objects, repeat(int(key)), found))
            if inner:
                yield from (((key, *path), one) for path, one in inner.columns(found))
            else:
                yield (key,), found

    def _opened(self, value: Any) -> Any:
        """What the decoder could not see into: JSON text, or an object in that or in a list."""
        if type(value) is str:
            try:
                value = decode_embedded(value)
            except (ValueError, RecursionError):
                return None
        if type(value) is not dict:
            return value
        if self._learning and not self._known.issuperset(value) and self.learn(value):
            raise OutdatedError
        return self._struct(*map(value.get, self._keys))


def _cells(structs: list[Any]) -> list[Any]:
    """Every struct's values in one list. This is twice as quick as chaining them."""
    return reduce(iadd, map(astuple, structs), [])


def _is_nameable(key: str) -> bool:
    """Whether msgspec takes it as a field's name."""
    return key.isprintable() and '"' not in key and "\\" not in key


def _item(items: object, index: int, otherwise: object) -> object:
    return items[index] if isinstance(items, list) and index < len(items) else otherwise


def _dots(place: str) -> list[int]:
    return [at for at, character in enumerate(place) if character == "."]
