"""Where each field is in people's own records, and how its values are written."""

import codecs
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from baserate.config.kafka import Secret
from baserate.config.section import Section
from baserate.config.time import MINUTE, Duration, Zone

# In place of a path: what comes with a record, and not inside it.
KEY = "$key"
TIMESTAMP = "$timestamp"
ARRIVAL = "$arrival"
ROW = "$row"
POSITIVE = "$positive"
_STAND_INS = {"id": (KEY, ROW), "ts": (TIMESTAMP, ARRIVAL), "label": (POSITIVE,)}


def known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; write one like cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _as_words(value: object) -> list[object]:
    words = value if isinstance(value, list | tuple) else [value]
    return [str(word).lower() if isinstance(word, bool) else word for word in words]


FieldPath = Annotated[str, Field(min_length=1)]
Group = FieldPath | dict[str, FieldPath]
Words = Annotated[tuple[str, ...], BeforeValidator(_as_words)]


class Fields(Section):
    """A path for each field whose name is not the standard one; null for one never to be read."""

    id: FieldPath | Annotated[tuple[FieldPath, ...], Field(min_length=2)] = "id"
    ts: FieldPath = "ts"
    model: FieldPath | None = "model"

    @model_validator(mode="after")
    def _stand_ins_fit(self) -> Self:
        for name, place in self:
            allowed = _STAND_INS.get(name, ())
            if isinstance(place, str) and re.fullmatch(r"\$\w+", place) and place not in allowed:
                raise ValueError(f"`{name}` must be {' or '.join(('a path', *allowed))}")
        if isinstance(self.id, tuple) and any(re.fullmatch(r"\$\w+", part) for part in self.id):
            raise ValueError("each part of `id` must be a path")
        return self


class DecisionFields(Fields):
    score: FieldPath = "score"
    raw_score: FieldPath = "raw_score"
    action: FieldPath | None = "action"
    model_version: FieldPath | None = "model_version"
    calibrator_version: FieldPath | None = "calibrator_version"
    policy_version: FieldPath | None = "policy_version"
    decided_by: FieldPath | None = "decided_by"
    degraded: FieldPath | None = "degraded"
    feature_ts: FieldPath | None = "feature_ts"
    amount: FieldPath | None = "amount"
    label_propensity: FieldPath | None = "label_propensity"
    # Off unless asked for: in many logs, `label` is what the model predicted.
    label: FieldPath | None = None
    label_ts: FieldPath | None = "label_ts"
    # The path of the object that holds them all, or a path for each name.
    segments: Group = "segments"
    features: Group = "features"
    scores: Group = "scores"


class LabelFields(Fields):
    label: FieldPath = "label"


class Format(Section):
    envelope: FieldPath | None = None
    time_zone: Zone = "UTC"
    time_format: Annotated[str, Field(pattern="%")] | None = None
    time_unit: Literal["s", "ms", "us", "ns", "days", "spreadsheet"] | None = None
    decimal: Literal[".", ","] | None = None
    # The scale of each path that holds a decimal as Kafka Connect writes it.
    base64_decimals: dict[FieldPath, int] = Field({})
    encoding: Annotated[str, AfterValidator(known_encoding)] = "utf-8"


class DecisionsInput(Format):
    fields: DecisionFields = DecisionFields()


class LabelsInput(Format):
    fields: LabelFields = LabelFields()
    positive: Words = ()
    negative: Words = ()
    unlabelled: Words = ()  # Such as `pending`: no label yet, and nothing wrong.

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        both = set(map(str.casefold, self.positive)) & set(map(str.casefold, self.negative))
        if both:
            raise ValueError(f"{min(both)!r} is in both `positive` and `negative`; remove one")
        return self


class SchemaRegistry(Section):
    url: Annotated[str, Field(pattern=r"^https?://[^@]+$")]
    username: str | None = None
    password: Secret | None = None

    @model_validator(mode="after")
    def _whole_sign_in(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both `username` and `password`, or neither")
        return self


# A script or a person gets from one file of a load to the next within this long.
LOAD_PAUSE = 2 * MINUTE


class Inputs(Section):
    decisions: DecisionsInput = DecisionsInput()
    labels: LabelsInput = LabelsInput()
    schema_registry: SchemaRegistry | None = None
    load_pause: Duration = LOAD_PAUSE
