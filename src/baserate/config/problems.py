"""pydantic's errors in the words of the file, without the values, which may be secret."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from baserate.config.root import Config
from baserate.config.section import Section

Key = tuple[str | int, ...]

MAX_PROBLEMS = 10
_EXAMPLES = {
    "models": "`models:` with each model's name under it; `baserate init` writes a whole file",
    "labels": "`labels: {horizon: 14d, missing: negative}`",
    "horizon": "`horizon: 14d`, for how long a label is awaited",
    "missing": "`missing: negative` if no label by the horizon means a negative, else `unknown`",
}
_WRONG_TYPE = {
    "tuple_type": "must be a list; write it in brackets, as [a, b]",
    "dict_type": "must be a mapping; write it as {name: value}",
    "string_type": "must be text; put it in quotes",
    "float_parsing": "must be a number, written as 0.5",
    "int_parsing": "must be a whole number, written as 1000",
}


def explain(error: ValidationError, data: Any) -> list[tuple[Key, str]]:
    """One sentence for each key at fault."""
    found: dict[Key, str] = {}
    for problem in error.errors():
        key = _in_file(problem, data)
        # A value that may take several forms fails as each; the deepest failure is the real one.
        found.setdefault(key, f"{_name(key)} {_what(problem, key)}")
    return [
        (key, what)
        for key, what in found.items()
        if not any(other[: len(key)] == key != other for other in found)
    ][:MAX_PROBLEMS]


def _name(key: Key) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in key)
    return f"`{steps[1:]}`" if key else "the file"


def _in_file(problem: ErrorDetails, data: Any) -> Key:
    """The location without the steps that name a form of the value, not a place in the file."""
    key = []
    for step in problem["loc"]:
        is_item = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if is_item or (isinstance(data, dict) and step in data):
            key.append(step)
            data = data[step]
    return (*key, problem["loc"][-1]) if problem["type"] == "missing" else tuple(key)


def _what(problem: ErrorDetails, key: Key) -> str:
    kind, last = problem["type"], str(key[-1]) if key else "models"
    example = f"; write {_EXAMPLES[last]}" if last in _EXAMPLES else ""
    if kind == "extra_forbidden":
        return f"is not a known key; {_suggestion(last, key[:-1])}"
    if kind == "missing":
        return f"is required{example}"
    if problem["input"] is None:
        return f"is empty{example or '; give it a value, or remove it'}"
    if kind == "model_type":
        return f"must be a mapping, with keys from: {', '.join(_keys(_type_at(key)))}"
    if kind == "literal_error":
        return f"must be {problem['ctx']['expected']}"
    if kind == "value_error":
        return f"is wrong: {problem['ctx']['error']}"
    return _WRONG_TYPE.get(kind) or f"is wrong: {problem['msg'][0].lower()}{problem['msg'][1:]}"


def _suggestion(unknown: str, parent: Key) -> str:
    known = _keys(_type_at(parent))
    homes = [home for home, name in _all_keys(Config, ()) if name == unknown]
    if close := get_close_matches(unknown.lower(), known, n=1, cutoff=0.8 if homes else 0.6):
        return f"did you mean `{close[0]}`?"
    if homes:
        nearest = min(homes, key=lambda home: (home[:1] != parent[:1], len(home)))
        return f"it belongs {f'under {_name(nearest)}' if nearest else 'at the top of the file'}"
    return f"the keys here are: {', '.join(known)}"


def _forms(annotation: Any) -> list[Any]:
    """The sections, mappings and lists that a value of this type may be."""
    is_section = isinstance(annotation, type) and issubclass(annotation, Section)
    if is_section or get_origin(annotation) in (dict, tuple, list):
        return [annotation]
    return [form for inner in get_args(annotation) for form in _forms(inner)]


def _children(annotation: Any) -> dict[str | None, Any]:
    """The type under each key; under None, that of any item of a mapping or a list."""
    children: dict[str | None, Any] = {}
    for form in _forms(annotation):
        if origin := get_origin(form):
            children[None] = get_args(form)[origin is dict]
        else:
            children |= {
                one.alias or name: one.annotation for name, one in form.model_fields.items()
            }
    return children


def _type_at(key: Key) -> Any:
    annotation: Any = Config
    for step in key:
        children = _children(annotation)
        annotation = children.get(str(step), children.get(None))
    return annotation


def _keys(annotation: Any) -> list[str]:
    return list(filter(None, _children(annotation)))


def _all_keys(annotation: Any, home: Key) -> Iterator[tuple[Key, str | None]]:
    for name, child in _children(annotation).items():
        yield home, name
        yield from _all_keys(child, (*home, name or "<name>"))
