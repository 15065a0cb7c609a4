"""A bounded sample of whole rows, with their ids, for the questions that no count was kept for."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baserate.arrays import Floats, Mask
from baserate.config import Model
from baserate.config.time import DAY
from baserate.counts.reservoir import BOOKKEEPING, UNBOUNDED, Reservoir, side_of_day
from baserate.events.batches import concat, take
from baserate.events.rows import TEXT
from baserate.events.values.embeddings import SKETCH

UNLABELLED = -1

# A pocket of 1% then has 20 rows a day to be set against.
_USUAL_PER_DAY = 2_000
# A model that is wide, or whose labels are slow, keeps fewer a day, so that one stratum stays
# within this size: the state is stored whole. Below the least, a sample could show nothing.
_BYTES, _LEAST_PER_DAY = 24_000_000, 100
_BYTES_BESIDE_FEATURES, _BYTES_OF_A_FEATURE = 80, 4
_USUAL_REFERENCE = 28 * DAY

_NO_ROWS = pa.schema(
    {
        "key": pa.uint64(),
        "id": pa.string(),
        "ts": pa.int64(),
        "score": pa.float64(),
        "action": TEXT,
        "known": pa.int64(),
        "sign": pa.int8(),
        "alert": pa.int8(),
        "bound": pa.uint64(),
    }
).empty_table()


@dataclass
class Sample:
    """Each day has four strata: decisions and positives, each with and without an alert.

    The tables that it gives have a decision's slim columns, `key`, `id` (null once it has expired),
    `alert` (0 or 1), and `weight`: how many decisions the row stands for.
    """

    decided: Reservoir = field(default_factory=Reservoir)
    positives: Reservoir = field(default_factory=Reservoir)
    # Only keys: they say which of `decided` are negatives.
    negatives: Reservoir = field(default_factory=Reservoir)
    # If it began later than the counts, its first whole day. None before any row.
    since: int | None = None
    judged_hour: int = 0  # Nothing will be read as of an earlier one.
    expired_on: int = 0

    def add(self, table: pa.Table, alerts: Mask, model: Model) -> None:
        """Signed rows from the join."""
        table = table.append_column("alert", [alerts.view(np.int8)])
        table = table.append_column("bound", [np.full(len(table), UNBOUNDED)])
        if "id" not in table.column_names:  # It was parsed while the sample was off.
            table = table.append_column("id", pa.nulls(len(table), pa.string()))
        if self.since:
            table = table.filter(table["ts"].to_numpy() >= self.since)
        size = per_day(model)
        if "label" not in table.column_names:
            self.decided.add(table.append_column("known", table["ts"]), size, self.judged_hour)
            return
        positive = table["label"].to_numpy() == 1
        positives = take(table.drop_columns("label"), np.flatnonzero(positive))
        self.positives.add(positives, size, self.judged_hour)
        negatives = take(table.select(BOOKKEEPING), np.flatnonzero(~positive))
        self.negatives.add(negatives, size, self.judged_hour)

    def decisions(self, model: Model, start: int, end: int, known_by: int) -> pa.Table:
        """Chosen without regard to their labels. Only these have their embeddings."""
        return _weighted(_read(self.decided, model, start, end, known_by))

    def outcomes(self, model: Model, start: int, end: int, known_by: int) -> pa.Table:
        """The known positives, and the other decisions, each with a `label` or `UNLABELLED`.

        `sampling_odds` is how many times likelier a positive of its day and side was to be kept.
        """
        decided, positives, negatives = (
            _read(one, model, start, end, known_by)
            for one in (self.decided, self.positives, self.negatives)
        )
        others = decided.filter(pc.invert(pc.is_in(decided["key"], positives["key"])))
        is_negative = pc.is_in(others["key"], negatives["key"]).to_numpy()
        labels = np.append(np.ones(len(positives)), np.where(is_negative, 0, UNLABELLED))
        table = _weighted(concat([positives, others]))
        odds = _weight_of_group(table, decided) / _weight_of_group(table, positives)
        table = table.append_column("label", [labels.astype(np.int8)])
        return table.append_column("sampling_odds", [odds])

    def expire(
        self, model: Model, now: int, ids_from: int, needed: Iterable[tuple[int, int]]
    ) -> None:
        """Drop the ids of earlier days, and the old rows that are in no `needed` period."""
        self.expired_on, periods = now // DAY, [(kept_from(model, now), 2**62), *needed]

        def expired(part: pa.Table) -> pa.Table:
            days = part["ts"].to_numpy() // DAY
            inside = [(days >= start // DAY) & (days * DAY < end) for start, end in periods]
            rows = np.flatnonzero(np.logical_or.reduce(inside))
            part = part if len(rows) == len(part) else take(part, rows)
            if "id" not in part.column_names:
                return part
            ids = pc.if_else(days[rows] >= ids_from // DAY, part["id"], None)
            return part.set_column(part.column_names.index("id"), "id", ids)

        for one in (self.decided, self.positives, self.negatives):
            one.parts = [part for part in map(expired, one.parts) if len(part)]


def kept_from(model: Model, now: int) -> int:
    """The midnight from which every day's rows are there."""
    return (now - model.sample_kept_for) // DAY * DAY


def per_day(model: Model) -> int:
    """The most ids that a stratum keeps."""
    if model.sample.per_day is not None:
        return model.sample.per_day
    width = _BYTES_BESIDE_FEATURES + SKETCH.itemsize * len(model.embeddings)
    width += _BYTES_OF_A_FEATURE * (len(model.features) + len(model.segment_fields))
    days = (model.sample_kept_for + _USUAL_REFERENCE) // DAY
    affordable = _BYTES // (width * days * max(len(model.classes), 1))
    return min(max(affordable, _LEAST_PER_DAY), _USUAL_PER_DAY)


def _read(reservoir: Reservoir, model: Model, start: int, end: int, known_by: int) -> pa.Table:
    return reservoir.read(start, end, known_by, per_day(model)) or _NO_ROWS


def _weights(table: pa.Table) -> Floats:
    return np.asarray(float(UNBOUNDED) / table["bound"].to_numpy().astype(np.float64))


def _weighted(table: pa.Table) -> pa.Table:
    return table.drop_columns(["known", "sign", "bound"]).append_column("weight", [_weights(table)])


def _weight_of_group(table: pa.Table, stratum: pa.Table) -> Floats:
    """For each row of `table`, the weight that `stratum` gives its day and side."""
    groups, firsts = np.unique(side_of_day(stratum), return_index=True)
    wanted = side_of_day(table)
    place = np.where(np.isin(wanted, groups), np.searchsorted(groups, wanted), -1)
    return np.append(_weights(stratum)[firsts], 1)[place]
