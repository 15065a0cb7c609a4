"""The keys that an input's JSON objects have had so far, as a type for msgspec to decode into.

The type forbids other keys, so a new one cannot go unnoticed, and only fields that records
really have cost any time. Results do not depend on which record taught a key.
"""

import sys
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec

from baserate.events.fields import Path, fold

# Past this many keys of no interest in one object, its keys are probably data. It then stops
# learning, and knows the configured spellings besides those that it has seen.
MAX_IGNORED_KEYS = 200
MAX_SPELLINGS = 8


class Shape:
    def __init__(self, places: list[str]) -> None:
        self._places = places
        self._values = {fold(place) for place in places}
        self._parents = {fold(place[:at]) for place in places for at in _dots(place)}
        self._keys: dict[str, Shape | None] = {}  # None for a value; a shape for an object.
        self._attributes: dict[str, str] = {}
        self._ignored: dict[str, None] = {}
        self._learning = True
        for place in places:
            if place.isdecimal():  # A position in a list, which no record would teach.
                self._add(place)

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
        nameable = key.isprintable() and not {'"', "\\"} & set(key)
        if not nameable or len(self._keys) > MAX_SPELLINGS * len(self._places):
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
        self._attributes[key] = sys.intern(f"key{len(self._attributes)}")

    def _settle(self) -> None:
        self._ignored.clear()
        for place in self._places:
            for key in (place, place.partition(".")[0]):
                self._add(key)

    def struct(self) -> Any:
        fields: list[tuple[str, Any, Any]] = []
        names = {}
        for key, inner in self._keys.items():
            # Anything but an object in an object's place leaves the fields inside it missing.
            kind = inner.struct() | list | str | float | bool | None if inner else Any
            fields.append((self._attributes[key], kind, None))
            names[self._attributes[key]] = key
        for number, key in enumerate(self._ignored):
            fields.append((f"ignored{number}", msgspec.Raw, None))
            names[f"ignored{number}"] = key
        return msgspec.defstruct(
            "Record", fields, rename=names, forbid_unknown_fields=self._learning, gc=False
        )

    def paths(self) -> Iterator[Path]:
        for key, inner in self._keys.items():
            yield from ((key, *path) for path in inner.paths()) if inner else [(key,)]

    def values(self, objects: list[Any], wanted: set[Path]) -> Iterator[tuple[Path, list[Any]]]:
        """For each path, its value in each of the decoded objects, or None."""
        for key, inner in self._keys.items():
            below = {path[1:] for path in wanted if path[0] == key} if inner else set()
            if not below and (key,) not in wanted:
                continue
            found = list(map(getattr, objects, repeat(self._attributes[key]), repeat(None)))
            if key.isdecimal():
                found = list(map(_item, objects, repeat(int(key)), found))
            if inner:
                yield from (((key, *path), one) for path, one in inner.values(found, below))
            else:
                yield (key,), found


def _item(items: object, index: int, otherwise: object) -> object:
    return items[index] if isinstance(items, list) and index < len(items) else otherwise


def _dots(place: str) -> list[int]:
    return [at for at, character in enumerate(place) if character == "."]
