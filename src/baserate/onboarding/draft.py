"""A configuration in the making, with the reason for each guess."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

Key = tuple[str, ...]

_WIDTH = 98
_HEADING = (
    "# Written by `baserate init` from samples. Each comment marks a guess: read them, correct\n"
    "# what is wrong, and run `baserate check`.\n"
)


@dataclass
class Draft:
    tree: dict[str, Any] = field(default_factory=dict)
    reasons: dict[Key, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def set(self, key: Key, value: object, reason: str = "") -> None:
        branch = self.tree
        for step in key[:-1]:
            branch = branch.setdefault(step, {})
        branch[key[-1]] = value
        if reason:
            self.reasons[key] = reason

    def as_yaml(self) -> str:
        remarks = (line for one in self.remarks for line in textwrap.wrap(one, _WIDTH))
        lines = [*self._lines(self.tree, ()), *map(_comment, remarks)]
        return _HEADING + "".join(f"{line}\n" for line in lines)

    def _lines(self, branch: dict[str, Any], above: Key) -> Iterator[str]:
        indent = "  " * len(above)
        for name, value in branch.items():
            key = (*above, name)
            if key in self.reasons:
                yield indent + _comment(self.reasons[key])
            if isinstance(value, dict) and value:
                yield f"{indent}{inline(name)}:"
                yield from self._lines(value, key)
            else:
                yield f"{indent}{inline(name)}: {inline(value)}"


def _comment(text: str) -> str:
    return f"# {''.join(filter(str.isprintable, text))}"


def inline(value: object) -> str:
    """As YAML on one line, quoted where it needs to be."""
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=1 << 30)
    return text.strip()[1:-1]
