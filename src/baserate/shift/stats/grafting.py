"""Cuts and joins fitted parts along their segment and signal axes.

A part is an array, or a dataclass of parts. An array's last two axes are segment and signal; one
with a single axis is by signal.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from baserate.arrays import Ints

_Part = TypeVar("_Part")


def of_segment(part: _Part, index: int) -> _Part:
    return _mapped(lambda one: one[..., index : index + 1, :] if one.ndim > 1 else one, part)


@dataclass(frozen=True)
class Graft:
    """Keeps all that an older part knows, and takes the rest from a newer and larger one."""

    # The older segments that are kept, rising, and where they lie among the newer.
    segments: tuple[Ints, Ints]
    # The same for signals, unless both parts have the same ones.
    signals: tuple[Ints, Ints] | None = None

    def __call__(self, older: _Part, newer: _Part) -> _Part:
        def join(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            kept, places = self.signals or (np.arange(old.shape[-1]),) * 2
            new = new.copy()
            if old.ndim == 1:
                new[places] = old[kept]
            else:  # It may cover only the first segments.
                own, theirs = (one[self.segments[0] < old.shape[-2], None] for one in self.segments)
                new[..., theirs, places] = old[..., own, kept]
            return new

        return _mapped(join, older, newer)

    def by_first_axis(self, older: _Part, newer: _Part) -> _Part:
        """For a part whose arrays begin with the segment."""

        def join(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            new = new.copy()
            new[self.segments[1]] = old[self.segments[0]]
            return new

        return _mapped(join, older, newer)


def _mapped(change: Callable[..., np.ndarray], part: _Part, *others: Any) -> _Part:
    changed: Any = part
    if isinstance(part, np.ndarray):
        changed = change(part, *others)
    elif is_dataclass(part) and not isinstance(part, type):
        members = {
            one.name: _mapped(change, *(getattr(each, one.name) for each in (part, *others)))
            for one in fields(part)
        }
        changed = replace(part, **members)
    result: _Part = changed
    return result
