"""What the commands' tables share."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from rich.table import Column, Table

from baserate.console import Console, printable

Result = dict[str, Any]


def say(text: str, style: str | None = None) -> None:
    _console().print(text, style=style)


def print_json(result: Result) -> None:
    print(printable(msgspec.json.encode(result).decode()))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(header, overflow="fold") for header in headers), box=None)
    for row in rows:
        table.add_row(*row)
    _console().print(table)


def subject(result: Result) -> str:
    version = (
        "" if result["model_version"] in ("all", "(missing)") else f"@{result['model_version']}"
    )
    segment = "" if result.get("segment", "all") == "all" else f" in {result['segment']}"
    return f"{result['model']}{version}{segment}"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.3g}%"


def _console() -> Console:
    # A log has no width to fit.
    console = Console()
    if not console.is_terminal:
        console.width = 160
    return console
