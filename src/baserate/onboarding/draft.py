"""A configuration in the making, with the reason for each guess."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

Key = tuple[str, ...]

_HEADING = (
    "# Written by `baserate init` from samples. Each comment marks a guess: read them, correct\n"
    "# what is wrong, and run `baserate check`.\n"
)


@dataclass
class Draft:
    tree: dict[str, Any] = field(default_factory=dict)
    reasons: dict[Key, str] = field(default_factory=dict)

    def set(self, key: Key, value: object, reason: str = "") -> None:
        branch = self.tree
        for step in key[:-1]:
            branch = branch.setdefault(step, {})
        branch[key[-1]] = value
        if reason:
            self.reasons[key] = reason

    def as_yaml(self) -> str:
        return _HEADING + "".join(f"{line}\n" for line in self._lines(self.tree, ()))

    def _lines(self, branch: dict[str, Any], above: Key) -> Iterator[str]:
        indent = "  " * len(above)
        for name, value in branch.items():
            key = (*above, name)
            if key in self.reasons:
                printable = "".join(filter(str.isprintable, self.reasons[key]))
                yield f"{indent}# {printable}"
            if isinstance(value, dict) and value:
                yield f"{indent}{inline(name)}:"
                yield from self._lines(value, key)
            else:
                yield f"{indent}{inline(name)}: {inline(value)}"


def inline(value: object) -> str:
    """As YAML on one line, quoted where it needs to be."""
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=1 << 30)
    return text.strip()[1:-1]
