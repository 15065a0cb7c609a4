"""What a configuration makes of some events: how many parse, and which labels find a decision."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from baserate.config import Config
from baserate.config.inputs import ARRIVAL
from baserate.events.checking import check
from baserate.events.files import read_raw
from baserate.events.formats.chunks import Chunk
from baserate.events.parser import Parser
from baserate.events.rows import EMBEDDING, FEATURE, SEGMENT, Batch, Input, Rejected
from baserate.events.values.words import distinct
from baserate.onboarding.association import Association, compare

# Enough to judge any mapping, in seconds and in a few hundred megabytes.
DEFAULT_LIMIT = 2_000_000
_KEPT_IDS = 200_000


@dataclass
class Intake:
    """How one input fared."""

    read: int = 0
    partial: bool = False  # Whether there is more than was read.
    reasons: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Rejected] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)

    @property
    def rejected(self) -> int:
        return self.reasons.total()


@dataclass
class Seen:
    """What one classifier was sent."""

    decisions: list[pd.DataFrame] = field(default_factory=list)
    labels: list[pd.DataFrame] = field(default_factory=list)
    actions: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)  # Values present, by column.
    segments: dict[str, set[str | None]] = field(default_factory=dict)
    notes: Counter[str] = field(default_factory=Counter)

    def times(self) -> "pd.Series[int]":
        """Each decision's time, by its key."""
        return pd.concat(self.decisions).groupby("key")["ts"].min()

    def joined(self) -> pd.DataFrame:
        """The labels, each with a `delay` if its decision was seen and NaN if not."""
        labels = pd.concat(self.labels, ignore_index=True)
        return labels.assign(delay=labels["ts"] - labels["key"].map(self.times()))

    def association(self) -> Association:
        """Of the positives' scores with the negatives'."""
        labels = pd.concat(self.labels).drop_duplicates("key", keep="last")
        both = labels.merge(pd.concat(self.decisions).drop_duplicates("key"), on="key")
        return compare(*(both["score"][both["label"] == one].to_numpy() for one in (1, 0)))

    def labels_of_others(self, actions: Iterable[str]) -> "pd.Series[int]":
        """The labels of the decisions that took none of these actions."""
        labels, decisions = (
            pd.concat(parts, ignore_index=True) for parts in (self.labels, self.decisions)
        )
        others = decisions["key"][~decisions["action"].isin(list(actions))]
        return labels["label"][labels["key"].isin(others)]


class Survey:
    def __init__(self, config: Config, parser: Parser, now: int) -> None:
        self.config, self.parser, self._now = config, parser, now
        self.intakes: dict[Input, Intake] = {}
        self.seen = {name: Seen() for name in config.classifiers}

    def read_files(self, input: Input, paths: list[str], limit: int) -> None:
        encoding = self.parser.settings(input).encoding
        self.read(input, read_raw(paths, self.parser.fields(input), encoding), limit)

    def read(
        self, input: Input, chunks: Iterable[tuple[str, Chunk]], limit: int, live: bool = False
    ) -> None:
        """Reads whole chunks until it has `limit` records. `live` refuses those from the future."""
        intake = self.intakes.setdefault(input, Intake())
        now = self._now if live or self.parser.settings(input).fields.ts == ARRIVAL else None
        for source, chunk in chunks:
            if intake.read >= limit:
                intake.partial = True
                return
            records = self.parser.read(input, chunk, source, now)
            batch = check(records, self.config, now)
            if records.checked and len(intake.ids) < _KEPT_IDS:
                intake.ids += records.checked["id"].filter(records.accepted).to_pylist()
            refused = sum(one.input == input for one in batch.rejected)
            intake.read += int(records.accepted.sum()) + refused
            if input == "decisions" and "label" in records.columns:
                labels = self.intakes.setdefault("labels", Intake())
                labels.read += max(map(len, batch.labels.values()), default=0)
                labels.read += len(batch.rejected) - refused
            self._add(batch)

    def _add(self, batch: Batch) -> None:
        for rejected in batch.rejected:
            intake = self.intakes[rejected.input]
            intake.reasons[rejected.reason] += 1
            intake.examples.setdefault(rejected.reason, rejected)
        for name, table in batch.labels.items():
            self.seen[name].labels.append(table.select(["key", "ts", "label"]).to_pandas())
        for name, table in batch.decisions.items():
            self._add_decisions(
                self.seen[name], table, self.config.classifiers[name].model.max_segments
            )
        for name, notes in batch.notes.items():
            self.seen[name].notes += notes

    @staticmethod
    def _add_decisions(seen: Seen, table: pa.Table, max_segments: int) -> None:
        seen.decisions.append(table.select(["key", "ts", "action", "score"]).to_pandas())
        seen.actions.update(table["action"].to_pylist())
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name.startswith((SEGMENT, FEATURE, EMBEDDING)):
                seen.filled[name] += int(np.sum(~column.is_null(nan_is_null=True).to_numpy()))
            if (
                name.startswith(SEGMENT)
                and len(seen.segments.setdefault(name, set())) <= max_segments
            ):
                seen.segments[name].update(distinct(column.combine_chunks().cast(pa.string()))[0])
