"""The benchmarks' events, and the counts that every contender must arrive at."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baserate.arrays import expit
from baserate.config.time import DAY, parse_instant

START = parse_instant("2026-01-05")
TIME = pa.timestamp("us", "UTC")
SEGMENTS = {
    "region": ["eu", "us", "apac"],
    "product": ["card", "wallet"],
    "channel": ["web", "app"],
}
COUNTS = ["decisions", "tn", "fp", "fn", "tp"]
THRESHOLD = 0.1
REPEATED_SHARE = 0.01
# Shares of the decisions' time span. The warm-up is the reference, so every later hour is judged.
WARM_UP, HORIZON = 0.2, 0.3
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


@dataclass(frozen=True)
class Stream:
    """Both tables are in order of time."""

    decisions: pa.Table
    labels: pa.Table
    settings: dict
    truth: dict[str, list[int]]  # By segment, in the order of `COUNTS`.
    warm_until: int
    # From an input's name and table to its records, where they are not the table's plain JSON.
    write: Callable[[str, pa.Table], pa.ChunkedArray] = lambda _, table: as_json(table)

    @property
    def tables(self):
        return {"decisions": self.decisions, "labels": self.labels}

    @property
    def events(self):
        return len(self.decisions) + len(self.labels)

    @cached_property
    def texts(self):
        return {input: self.write(input, table) for input, table in self.tables.items()}

    def check(self, name, counts):
        if counts != self.truth:
            raise SystemExit(f"{name} counted {counts}, but the truth is {self.truth}")


def make_stream(count, days=10, features=12, segments=SEGMENTS, start=START, seed=0, horizon=None):
    """`count` decisions, one in a hundred sent twice, and for each a label of random age."""
    random = np.random.default_rng(seed)
    times = start + np.sort(random.integers(days * DAY, size=count))
    values = random.standard_normal((features, count))
    score = expit(values[:4].sum(axis=0) * 0.75 - 5)
    label, alert = random.random(count) < score, score >= THRESHOLD
    codes = {field: random.integers(len(names), size=count) for field, names in segments.items()}
    ids = uuids(random, count)
    decisions = pa.table(
        {
            "id": ids,
            "ts": pa.array(times, TIME),
            "score": score,
            "action": pa.array(["allow", "review"]).take(alert.view(np.int8)),
            "segments": struct_of({one: pa.array(segments[one]).take(codes[one]) for one in codes}),
            "features": struct_of({f"f{index}": column for index, column in enumerate(values)}),
        }
    )
    sent = np.repeat(np.arange(count), 1 + (random.random(count) < REPEATED_SHARE))
    shares = (max(1, round(share * days)) for share in (HORIZON, WARM_UP))
    horizon, reference = (horizon, horizon) if horizon else shares
    known = times + random.integers(horizon * DAY, size=count)
    labels = pa.table({"id": ids, "ts": pa.array(known, TIME), "label": label.view(np.int8)})
    model = {
        "segments": list(segments),
        "features": {f"f{index}": "numeric" for index in range(features)},
        "reference": {"first": f"{reference}d"},
        "labels": {"horizon": f"{horizon}d", "missing": "unknown"},
    }
    return Stream(
        decisions.take(sent),
        labels.take(np.argsort(known)),
        {"models": {"fraud": model}},
        _truth(2 * label + alert, segments, codes),
        start + reference * DAY,
    )


def with_classes(stream, count):
    """The first class stands for a positive, and the others share the rest, ever less of it."""
    score, label = stream.decisions["score"].to_numpy(), stream.labels["label"].to_numpy()
    names, shares = [f"class{index:02}" for index in range(count)], 1 / np.arange(1, count)
    shares /= shares.sum()
    scores = dict(zip(names, [score, *np.outer(shares, 1 - score)], strict=True))
    classes = np.where(
        label, 0, 1 + np.random.default_rng(0).choice(count - 1, len(label), p=shares)
    )
    model = stream.settings["models"]["fraud"] | {"classes": names, "threshold": THRESHOLD}
    return replace(
        stream,
        decisions=stream.decisions.drop_columns("score").append_column("scores", struct_of(scores)),
        labels=stream.labels.set_column(2, "label", pa.array(names).take(classes)),
        settings={"models": {"fraud": model}},
    )


def _truth(outcome, segments, codes):
    truth = {}
    for field, names in {"": ["all"], **segments}.items():
        cells = np.bincount(4 * codes.get(field, 0) + outcome, minlength=4 * len(names))
        for name, row in zip(names, cells.reshape(-1, 4).tolist(), strict=True):
            if sum(row):
                truth[f"{field}={name}".lstrip("=")] = [sum(row), *row]
    return truth


def counts_of(daily):
    """Baserate's daily rows, in the shape of `Stream.truth`."""
    # The first class of a multiclass model is the one that stands for a positive.
    sums = daily[daily["model"] == daily["model"].min()].groupby("segment")[COUNTS].sum()
    return dict(zip(sums.index, sums.to_numpy().astype(int).tolist(), strict=True))


def uuids(random, count):
    text = _HEX[random.integers(16, size=(count, 36), dtype=np.uint8)]
    text[:, [8, 13, 18, 23]] = ord("-")
    return pa.array(text.view("S36").ravel(), pa.binary()).cast(pa.string())


def struct_of(columns):
    return pa.table(columns).to_struct_array()


def times_of(table):
    return table["ts"].cast(pa.int64()).to_numpy()


def joined(*parts):
    """Each row's parts as one text."""
    return pc.binary_join_element_wise(*parts, "")


def as_json(table):
    """A JSON text for each row. No value here needs escaping."""
    pieces = [_json(batch.to_struct_array()) for batch in table.to_batches(100_000)]
    return pa.chunked_array(pieces, pa.string())


def _json(column):
    if pa.types.is_struct(column.type):
        members = zip(column.type.names, column.flatten(), strict=True)
        parts = [part for name, one in members for part in (f',"{name}":', _json(one))]
        return joined("{", parts[0][1:], *parts[1:], "}")
    if pa.types.is_timestamp(column.type):
        written = column.view(pa.timestamp("us")).cast(pa.string())
        return joined('"', pc.binary_replace_slice(written, 10, 11, "T"), 'Z"')
    return joined('"', column, '"') if column.type == pa.string() else column.cast(pa.string())


def run_together(texts):
    """An array's values as one buffer, with nothing between them."""
    texts = pa.concat_arrays([texts.cast(pa.binary())])  # A copy that begins at its first value.
    return texts.buffers()[2][: texts.total_values_length]


def as_lines(texts):
    return b"".join(run_together(joined(chunk, "\n")) for chunk in texts.chunks if len(chunk))
