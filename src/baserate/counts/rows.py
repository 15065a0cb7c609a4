"""Signed rows from the join, with their texts and scores as codes."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, Ints, Mask
from baserate.config import Model
from baserate.counts.bins import CELL_OF_RANK, rank_bin, rank_code
from baserate.counts.names import Names, Segments

MAX_ACTIONS = 16
# A row's outcome: the decision itself, or a label on it.
DECIDED, NEGATIVE, POSITIVE = range(3)


@dataclass
class Vocabulary:
    segments: Segments = field(default_factory=Segments)
    actions: Names = field(default_factory=lambda: Names(MAX_ACTIONS))

    def reserve(self, model: Model) -> None:
        """Actions that the configuration names must never fall into `(other)`."""
        missing = model.labels.missing
        for action in (*model.alert_actions, *(missing if isinstance(missing, dict) else ())):
            self.actions.code(action)

    def alerting(self, model: Model) -> Mask:
        return self._by_action([name in model.alert_actions for name in self.actions.names])

    def negative_if_missing(self, model: Model) -> Mask:
        return self._by_action([model.missing_is_negative(name) for name in self.actions.names])

    def _by_action(self, flags: list[bool]) -> Mask:
        return np.array(flags + [False] * (MAX_ACTIONS - len(flags)))


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    time: Ints
    known: Ints
    sign: Floats
    outcome: Ints
    segment: Ints  # A row of codes per segmentation, `all` first.
    action: Ints
    score: Floats
    rank: Ints
    cell: Ints

    @classmethod
    def of(cls, table: pa.Table, vocabulary: Vocabulary, model: Model) -> Self:
        time, score = table["ts"].to_numpy(), table["score"].to_numpy()
        known, outcome = time, np.full(len(table), DECIDED)
        if "label" in table.column_names:
            known, outcome = (
                table["known"].to_numpy(),
                outcome + NEGATIVE + table["label"].to_numpy(),
            )
        rank = rank_bin(score)
        return cls(
            table,
            time,
            known,
            table["sign"].to_numpy().astype(np.float64),
            outcome,
            vocabulary.segments.encode(table, model),
            vocabulary.actions.encode(table, "action"),
            score,
            rank_code(score, rank),
            CELL_OF_RANK[rank],
        )

    @property
    def are_labels(self) -> bool:
        return self.has("label")

    def has(self, column: str) -> bool:
        return bool(self.table.schema.get_field_index(column) >= 0)
