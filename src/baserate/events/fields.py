"""Which fields the configuration needs from a record, and where they may be."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from baserate.config import Config, Model
from baserate.config.inputs import ARRIVAL, KEY, POSITIVE, ROW, TIMESTAMP, Fields, Format, Group
from baserate.events.rows import EMBEDDING, FEATURE, SEGMENT, Input
from baserate.events.tickets import ANSWER, TICKET

Kind = Literal["text", "number", "score", "label", "embedding"]
Path = tuple[str, ...]

CLASS_SCORE = "score:"
VERSIONS = ("model_version", "calibrator_version", "policy_version")
_KINDS: dict[str, Kind] = {
    "score": "score",
    "raw_score": "number",
    "amount": "number",
    "label_propensity": "number",
    "label": "label",
}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    places: tuple[str, ...]  # Dotted paths; the first that has a value gives it.
    required: bool = False


# An audit's file is ours, so no mapping or envelope applies to it.
_OF_AN_AUDIT = [Field(TICKET, "text", (TICKET,)), Field(ANSWER, "label", (ANSWER,))]


@lru_cache(maxsize=8192)
def fold(name: str) -> str:
    """A name without what people vary: letter case, and how its words are joined.

    >>> fold(" Model Version") == fold("modelVersion") == fold("model_version")
    True
    """
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W\d_])", "", name.strip()).casefold()


def locate(fields: Iterable[Field], paths: Iterable[Path]) -> dict[Field, list[Path]]:
    """The paths that can give each field, best first. An exact name is never another's too."""
    exact = {place for field in fields for place in field.places}
    by_fold: dict[str, list[Path]] = {}
    for path in paths:
        by_fold.setdefault(fold(".".join(path)), []).append(path)

    def matches(place: str) -> list[Path]:
        similar = by_fold.get(fold(place), [])
        same = [path for path in similar if ".".join(path) == place]
        return same + [path for path in similar if ".".join(path) not in exact]

    found = {field: [path for one in field.places for path in matches(one)] for field in fields}
    return {field: paths for field, paths in found.items() if paths}


def wanted_fields(config: Config, input: Input, label_column: bool = False) -> list[Field]:
    settings = config.inputs.decisions if input == "decisions" else config.inputs.labels
    mapped = settings.fields.model_dump(exclude={"segments", "features", "scores"})
    required = {"id", "ts", "label"}
    grouped: list[Field] = []
    if input == "decisions":
        grouped = _grouped_fields(config)
        mapped["label"] = mapped["label"] or ("label" if label_column else None)
        mapped["label_ts"] = mapped["label"] and mapped["label_ts"]
        if not any(model.raw_score for model in config.models.values()):
            mapped["raw_score"] = None
        required = _required_of_decisions(config)
    if isinstance(settings.fields.id, tuple):
        parts = dict(zip(id_parts(settings.fields), settings.fields.id, strict=True))
        mapped, required = mapped | parts, required | set(parts)
    single = [
        # Files have no Kafka key or timestamp, so there the standard name stands in.
        Field(name, _KINDS.get(name, "text"), (name,), name in required)
        if place in (KEY, TIMESTAMP)
        else Field(name, _KINDS.get(name, "text"), (place,), name in required)
        for name, place in mapped.items()
        if place not in (None, ARRIVAL, ROW, POSITIVE)
    ]
    single = [_also_a_feature(one, grouped) if one.name == "amount" else one for one in single]
    fields = [
        replace(one, places=tuple(within_envelope(settings, place) for place in one.places))
        for one in single + grouped
    ]
    return fields + (_OF_AN_AUDIT if input == "labels" else [])


def id_parts(mapped: Fields) -> list[str]:
    """The names of the fields that make up an id."""
    count = len(mapped.id) if isinstance(mapped.id, tuple) else 1
    return ["id", *(f"id:{number}" for number in range(1, count))]


def scales_costs(config: Config, model: Model) -> bool:
    """A feature called `amount` looks like that field only when flat, so it must be mapped."""
    is_mapped = "amount" in config.inputs.decisions.fields.model_fields_set
    return is_mapped or "amount" not in map(fold, (*model.features, *model.segment_fields))


def _also_a_feature(field: Field, grouped: list[Field]) -> Field:
    """A field that is mapped to a feature's name is found wherever the feature is."""
    [place] = field.places
    for other in grouped:
        name = other.name.removeprefix(FEATURE)
        if fold(name) == fold(place):
            return replace(field, places=tuple(dict.fromkeys((name, *other.places))))
    return field


def within_envelope(settings: Format, place: str) -> str:
    """A path that begins with `$.` starts outside it."""
    if place.startswith("$.") or not settings.envelope:
        return place.removeprefix("$.")
    return f"{settings.envelope}.{place}"


def _required_of_decisions(config: Config) -> set[str]:
    """What no record can do without, whichever model it is for."""
    models = config.models.values()
    needed = {
        "score": not any(model.classes for model in models),
        "action": all(model.threshold is None and not model.classes for model in models),
        "model": len(models) > 1,
        "label": config.inputs.decisions.fields.label is not None,
    }
    return {"id", "ts"} | {name for name, is_needed in needed.items() if is_needed}


def _grouped_fields(config: Config) -> list[Field]:
    mapped = config.inputs.decisions.fields
    segments, features = (mapped.segments, "segments"), (mapped.features, "features")
    fields: dict[str, Field] = {}
    for model in config.models.values():
        for name in model.segment_fields:
            places = _places(name, segments, features)
            fields[SEGMENT + name] = Field(SEGMENT + name, "text", places)
        for name, kind in model.features.items():
            places = _places(name, features, segments)
            if kind == "embedding":
                fields[EMBEDDING + name] = Field(EMBEDDING + name, kind, places)
            # Text serves a feature that is numeric in one model and categorical in another.
            elif kind == "categorical" or FEATURE + name not in fields:
                read_as: Kind = "number" if kind == "numeric" else "text"
                fields[FEATURE + name] = Field(FEATURE + name, read_as, places)
        for name in model.classes:
            places = _places(name, (mapped.scores, "scores"))
            fields[CLASS_SCORE + name] = Field(CLASS_SCORE + name, "score", places)
    return list(fields.values())


def _places(name: str, *groups: tuple[Group, str]) -> tuple[str, ...]:
    """Its own path if it has one; else in its group's object, as a flat column, or next door."""
    nested = []
    for group, standard in groups:
        if isinstance(group, dict) and name in group:
            return (group[name],)
        nested.append(f"{group if isinstance(group, str) else standard}.{name}")
    return tuple(dict.fromkeys((nested[0], name, *nested[1:])))
