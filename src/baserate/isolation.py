"""Keeps one row that cannot be processed from stopping the rest."""

import copy
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import partial
from typing import Any, TypeVar, cast

log = logging.getLogger(__name__)

# Enough to find a dozen bad rows among a million. What still fails after that is given up whole.
MAX_ATTEMPTS = 500

_State = TypeVar("_State")


@contextmanager
def all_or_nothing(state: object) -> Iterator[None]:
    """On an error, `state` is left as it was.

    It is a tree of dataclasses. What their lists, sets and dicts hold must not be changed in place,
    or must be harmless to leave changed.
    """
    saved = copied(state)
    try:
        yield
    except Exception:
        vars(state).update(vars(saved))
        raise


def attempt(state: object, work: Callable[[], object]) -> Exception | None:
    """Do the work, or leave `state` as it was and return the error."""
    try:
        with all_or_nothing(state):
            work()
    except Exception as error:
        return error
    return None


def sift(state: object, rows: int, work: Callable[[slice], object]) -> list[tuple[slice, str]]:
    """Work on all the rows that allow it, by halving. Returns the others, each with its error."""
    failed, pending, attempts = list[tuple[slice, str]](), [slice(0, rows)], 0
    while pending:
        part, attempts = pending.pop(), attempts + 1
        if (error := attempt(state, partial(work, part))) is None:
            continue
        middle = (part.start + part.stop) // 2
        if middle > part.start and attempts < MAX_ATTEMPTS:
            pending += [slice(middle, part.stop), slice(part.start, middle)]
            continue
        if not failed:
            log.error("a record is set aside; this is a fault in baserate", exc_info=error)
        failed.append((part, f"{type(error).__name__}: {error}"))
    return failed


def copied(value: _State) -> _State:
    """Of a tree of dataclasses, as `all_or_nothing` takes: it shares what their containers hold."""
    return cast(_State, _copied(value))


def _copied(value: Any) -> Any:
    if isinstance(value, list | set | dict):
        return value.copy()
    if not is_dataclass(value) or value.__dataclass_params__.frozen:  # type: ignore[union-attr]
        return value
    twin = copy.copy(value)
    vars(twin).update({name: _copied(one) for name, one in vars(value).items()})
    return twin
