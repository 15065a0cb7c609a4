"""All that is written to a terminal, where users' text must steer nothing."""

import re
import sys
from typing import Any

import rich.console
from rich.text import Text

# Control characters but for the line feed, and the marks that reorder what follows them.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""Escaped as in JSON, so that JSON keeps its meaning.

    >>> print(printable("v1\x1b[2J"))
    v1\u001b[2J
    """
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


class Console(rich.console.Console):
    """For colours and tables. Text is read neither as markup nor as escape sequences."""

    def __init__(self, **options: Any) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)
