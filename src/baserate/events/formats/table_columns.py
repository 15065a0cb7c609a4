"""The columns of a table, nested or flat, that give each field."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

import pyarrow as pa
import pyarrow.compute as pc

from baserate.errors import BaserateError
from baserate.events.fields import Field, Path, fold, locate
from baserate.events.formats.json_columns import JsonColumns
from baserate.events.rows import Input
from baserate.events.tickets import TICKET
from baserate.events.values.cells import first_present, plain

_SHOWN_COLUMNS = 30
_NUMBER = re.compile(r"-?\d+\.\d+([eE][+-]?\d+)?")
_OTHER_FIXES = {
    ("decisions", "id"): ", or write `id: $row` if the label is in the same row",
    ("decisions", "action"): ", or give the model a `threshold`",
    ("labels", "ts"): ", or write `ts: $arrival` for files posted to a running monitor",
    ("labels", "label"): ", or write `label: $positive` if every row is a positive",
}


def needed_columns(fields: list[Field], names: list[str]) -> list[str]:
    """The columns that are a field, or that may hold one."""
    places = {fold(place) for field in fields for place in field.places}
    return [
        name
        for name in names
        if fold(name) in places or any(place.startswith(f"{fold(name)}.") for place in places)
    ]


def table_columns(fields: list[Field], table: pa.Table, source: str) -> dict[str, pa.Array]:
    places = [place for field in fields for place in field.places]
    needed = set(needed_columns(fields, table.column_names))
    leaves = [
        leaf
        for name, column in zip(table.column_names, table.columns, strict=True)
        if name in needed
        for leaf in _leaves((name,), plain(column.combine_chunks()), places)
    ]
    arrays = dict(leaves)
    found = locate(fields, [path for path, _ in leaves])
    for field, paths in found.items():
        names = [".".join(path) for path in paths]
        rivals = [name for name in names if fold(name) == fold(names[0])]
        if len(rivals) > 1 and (names[0] not in field.places or rivals.count(names[0]) > 1):
            raise BaserateError(
                f"{source} has more than one column `{names[0]}`; rename or drop one"
            )
    return {
        field.name: first_present([arrays[path] for path in paths])
        for field, paths in found.items()
    }


def require_columns(
    input: Input, fields: list[Field], found: set[str], names: list[str], source: str
) -> None:
    for field in fields:
        if field.required and TICKET not in found and field.name not in found:
            if any(map(_NUMBER.fullmatch, names)):
                raise BaserateError(
                    f"{source} has no column `{field.places[0]}`, and seems to have no header row; "
                    "write it with one (in Spark, the option `header`)"
                )
            place = field.places[0]
            near = [name for name in names if fold(place) in fold(name)]
            guess = (near or get_close_matches(place, names) or ["COLUMN"])[0]
            name = field.name.partition(":")[0]
            other = _OTHER_FIXES.get((input, field.name), "")
            raise BaserateError(
                f"{source} has no column `{place}`; its columns are "
                f"{', '.join(map(repr, names[:_SHOWN_COLUMNS]))}. Name the right one, as in "
                f"`inputs: {{{input}: {{fields: {{{name}: {guess}}}}}}}`{other}. "
                "`baserate init` writes this mapping for you."
            )


def _leaves(path: Path, column: pa.Array, places: list[str]) -> Iterator[tuple[Path, pa.Array]]:
    """The column itself, or those of its parts that a place names."""
    dotted = ".".join(path)
    depth = dotted.count(".") + 1
    inside = [
        steps[depth]
        for steps in (place.split(".", depth) for place in places)
        if len(steps) > depth and fold(".".join(steps[:depth])) == fold(dotted)
    ]
    if not inside:
        yield path, column
        return
    for name, part in _parts(column, list(dict.fromkeys(inside))):
        yield from _leaves((*path, name), plain(part), places)


def _parts(column: pa.Array, inside: list[str]) -> Iterator[tuple[str, pa.Array]]:
    steps = dict.fromkeys(place.partition(".")[0] for place in inside)
    kind = column.type
    if pa.types.is_struct(kind):
        yield from zip(kind.names, column.flatten(), strict=True)
    elif pa.types.is_map(kind):
        by_text = column.cast(pa.map_(pa.string(), kind.item_type))
        yield from ((step, pc.map_lookup(by_text, step, "last")) for step in steps)
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        for step in filter(str.isdecimal, steps):
            long_enough = pc.greater(pc.list_value_length(column), int(step))
            yield step, pc.list_element(pc.if_else(long_enough, column, None), int(step))
    elif pa.types.is_string(kind):  # Databases export an object as JSON text.
        reader = JsonColumns([Field(place, "label", (f"cell.{place}",)) for place in inside])
        cells = pc.if_else(pc.match_substring_regex(column, r"^\s*[{[]"), column, None)
        texts = pc.binary_join_element_wise('{"cell":', cells.fill_null("{}"), "}", "")
        yield from reader.read(texts.cast(pa.binary()))[0].items()
