"""Small configurations and records for testing the inputs."""

import json

from baserate.config import Config
from baserate.events.parser import Parser

LABELS = {"horizon": "14d", "missing": "negative"}
FRAUD = {
    "segments": ["region"],
    "features": {"size": "numeric", "device": "categorical"},
    "labels": LABELS,
}


def parser(inputs=None, models=None, **model):
    models = models or {"fraud": FRAUD | model}
    return Parser(Config.model_validate({"models": models, "inputs": inputs or {}}))


def decision(**fields):
    return {"id": "a", "ts": "2026-03-02T10:00:00Z", "score": 0.25, "action": "allow"} | fields


def label(**fields):
    return {"id": "a", "ts": "2026-03-19T08:12:00Z", "label": 1} | fields


def lines(records):
    return b"\n".join(
        one if isinstance(one, bytes) else json.dumps(one).encode() for one in records
    )


def parse(records, input="decisions", using=None, **options):
    return (using or parser()).json_lines(input, lines(records), "test", **options)


def column(batch, name, classifier="fraud", input="decisions"):
    """With None for NaN, so that lists compare."""
    return [
        None if one != one else one for one in getattr(batch, input)[classifier][name].to_pylist()
    ]


def content(batch, classifier="fraud"):
    """The decisions without where they came from, or columns that are null throughout."""
    names = set(batch.decisions[classifier].column_names) - {"source", "position"}
    columns = {name: column(batch, name, classifier) for name in names}
    return {name: values for name, values in columns.items() if set(values) != {None}}


def reasons(batch):
    return [(rejected.position, rejected.reason) for rejected in batch.rejected]
