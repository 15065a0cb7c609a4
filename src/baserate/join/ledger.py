"""One classifier's memory of decisions and labels.

What an id contributes to the counts is a function of all its records. So a step looks up the ids
that it touches, takes back what they contributed before, and adds what they contribute now.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.config.model import Labels as LabelSettings
from baserate.config.time import DAY, format_duration
from baserate.events.batches import concat, take
from baserate.events.rows import Input, Rejected
from baserate.join.changes import Changes
from baserate.join.lookup import Probe
from baserate.join.rules import NO_DECISION, Labels, Mask, Rows, number_ids, standing_decisions
from baserate.join.store import Store
from baserate.sorting import order_of_hashes

# About 2 GB of disk. So many labels without a decision are a fault in the ids, not a delay.
MAX_WAITING_LABELS = 100_000_000

_IDS = [("key", pa.uint64()), ("check", pa.uint32()), ("ts", pa.int64())]
_ORIGIN = [("source", pa.string()), ("position", pa.int64())]
_NO_DECISIONS = pa.schema([*_IDS, ("score", pa.float64()), *_ORIGIN]).empty_table()
_NO_LABELS = pa.schema([*_IDS, ("label", pa.int8()), *_ORIGIN]).empty_table()
_LABEL_COLUMNS = ["key", "check", "ts", "label"]
_NEVER = np.iinfo(np.int64).max // 2


@dataclass
class Ledger:
    settings: LabelSettings
    decisions: Store = field(default_factory=Store)
    labels: Store = field(default_factory=Store)
    # Only the ids and times of expired decisions: enough to tell a late label from a stray one.
    forgotten: Store = field(default_factory=Store)
    waiting: Counter[int] = field(default_factory=Counter)

    def expire(self, oldest: int, oldest_id: int) -> None:
        for table in self.decisions.expire(oldest):
            self.forgotten.add(table)
        self.forgotten.expire(oldest_id)
        # A label may precede its decision by `keep`, and must outlive it.
        self.labels.expire(oldest - self.settings.keep)
        self.waiting = Counter({day: n for day, n in self.waiting.items() if day >= oldest // DAY})

    def apply(
        self, decisions: pa.Table | None, labels: pa.Table | None, oldest: int, oldest_id: int
    ) -> tuple[Changes, list[Rejected]]:
        """Decisions before `oldest` are forgotten, and before `oldest_id` so are their ids."""
        decisions = _NO_DECISIONS if decisions is None else decisions
        labels = _NO_LABELS if labels is None else labels
        keep = format_duration(self.settings.keep)
        stale = decisions["ts"].to_numpy() < oldest
        rejected = _refuse(
            "decisions", decisions, stale, "too_late", f"older than labels.keep ({keep})"
        )
        fresh = decisions.filter(~stale) if rejected else decisions
        step = _Step(self, fresh.drop_columns(["source", "position"]), labels, oldest_id)

        decided = step.decided_at(step.after, step.new_label_ids)
        late = (labels["ts"].to_numpy() - decided > self.settings.keep) | (decided < oldest)
        detail = f"came more than labels.keep ({keep}) after its decision"
        rejected += _refuse("labels", labels, late, "too_late", detail)
        excess = (decided == _NEVER) & (self.waiting.total() >= MAX_WAITING_LABELS)
        detail = f"{MAX_WAITING_LABELS:,} labels already wait for a decision"
        rejected += _refuse("labels", labels, excess, "too_many_waiting", detail)

        changes = step.settle(~late & ~excess)
        self.waiting.update(changes.unmatched)
        return changes, rejected


class _Step:
    """The stored and the new records of the ids that one batch touches; stored rows come first."""

    def __init__(
        self, ledger: Ledger, decisions: pa.Table, labels: pa.Table, oldest_id: int
    ) -> None:
        self.ledger = ledger
        keys = np.concatenate([decisions["key"].to_numpy(), labels["key"].to_numpy()])
        keys = keys.take(order_of_hashes(keys))
        probe = Probe(keys[np.diff(keys, prepend=~keys[:1]) != 0])
        stored = [*ledger.decisions.find(probe), *ledger.forgotten.find(probe)]
        stored = [_since(table, oldest_id) for table in stored]
        self.decisions = concat([*stored, decisions])
        self.labels = concat([*ledger.labels.find(probe), labels.select(_LABEL_COLUMNS)])
        self.stored_decisions = len(self.decisions) - len(decisions)
        self.stored_labels = len(self.labels) - len(labels)

        (ids, self.label_ids), count = number_ids(self.decisions, self.labels)
        self.new_label_ids = self.label_ids[self.stored_labels :]
        old = self.stored_decisions
        self.before = standing_decisions(self.decisions.slice(0, old), ids[:old], count)
        self.after = standing_decisions(self.decisions, ids, count)
        # The extra entry is the one that NO_DECISION indexes.
        self.times = np.append(self.decisions["ts"].to_numpy(), _NEVER)

    def decided_at(self, standing: Rows, ids: Rows) -> NDArray[np.int64]:
        return self.times[standing[ids]]

    def settle(self, accepted: Mask) -> Changes:
        """Store the new decisions that stand and the accepted labels, and say what changed."""
        changes = Changes()
        replaced = self.after != self.before
        # Ids are numbered in the order of their keys, which is the order that a run wants.
        added = take(self.decisions, self.after[replaced])
        removed = self.before[replaced & (self.before != NO_DECISION)]
        self.ledger.decisions.add(added)
        both = concat([added, take(self.decisions, removed)]) if len(removed) else added
        changes.decisions = _signed(both, [(len(added), 1), (len(removed), -1)])
        offered = len(self.decisions) - self.stored_decisions
        changes.notes["duplicate_decisions"] = offered - len(added) + len(removed)

        labels = Labels.of(self.labels, self.label_ids)
        labels = labels.where(np.append(np.ones(self.stored_labels, bool), accepted)[labels.row])
        new = labels.row >= self.stored_labels
        self.ledger.labels.add(self.labels.take(labels.row[new]))
        changes.notes["labels"] = int(accepted.sum())
        changes.notes["duplicate_labels"] = int(accepted.sum() - new.sum())

        touched = replaced.copy()
        touched[labels.id[new]] = True
        parts = [
            *self._contribute(labels.where(touched[labels.id]), self.after, 1, changes),
            *self._contribute(labels.where(touched[labels.id] & ~new), self.before, -1, changes),
        ]
        changes.labels = _signed(
            take(self.decisions, np.concatenate([rows for rows, _, _, _ in parts])),
            [(len(rows), sign) for rows, sign, _, _ in parts],
            label=np.concatenate([value for _, _, value, _ in parts]),
            known=np.concatenate([known for _, _, _, known in parts]),
        )
        return changes

    def _contribute(
        self, labels: Labels, standing: Rows, sign: int, changes: Changes
    ) -> list[tuple[Rows, int, NDArray[np.int8], NDArray[np.int64]]]:
        """Note what these labels amount to, and return their (decision, sign, label, known)."""
        settings = self.ledger.settings
        delay = labels.time - self.decided_at(standing, labels.id)
        matched = np.abs(delay) <= settings.keep
        days, counts = np.unique(labels.time[~matched] // DAY, return_counts=True)
        changes.unmatched.update(dict(zip(days.tolist(), (sign * counts).tolist(), strict=True)))
        changes.latest_label = max(changes.latest_label, int(labels.time[matched].max(initial=0)))

        turns, overturns = labels.where(matched).turns()
        noted = {
            "joined_labels": matched.sum(),
            "early_labels": (matched & (delay < 0)).sum(),
            "labels_after_horizon": (matched & (delay > settings.horizon)).sum(),
            "duplicate_labels": matched.sum() - len(turns.id),
            "revised_labels": len(overturns.id),
        }
        changes.notes.update({name: sign * int(count) for name, count in noted.items()})
        return [
            (standing[one.id], signed, value, np.maximum(one.time, self.times[standing[one.id]]))
            for one, signed, value in (
                (turns, sign, turns.value),
                (overturns, -sign, 1 - overturns.value),
            )
        ]


def _signed(
    decisions: pa.Table, stretches: list[tuple[int, int]], **columns: NDArray[np.integer]
) -> pa.Table | None:
    """`stretches` gives the rows' signs, as so many of each in turn."""
    if not len(decisions):
        return None
    signs = np.concatenate([np.full(count, sign, np.int8) for count, sign in stretches])
    table = decisions.drop_columns(["key", "check"])
    for name, values in {"sign": signs, **columns}.items():
        table = table.append_column(name, pa.array(values))
    return table


def _since(table: pa.Table, time: int) -> pa.Table:
    recent = table["ts"].to_numpy() >= time
    return table if recent.all() else table.filter(recent)


def _refuse(input: Input, table: pa.Table, mask: Mask, reason: str, detail: str) -> list[Rejected]:
    if not mask.any():
        return []
    shown = [name for name in ("source", "position", "id") if name in table.column_names]
    return [
        Rejected(input, reason, detail, row["source"], row["position"], row.get("id"))
        for row in table.select(shown).filter(mask).to_pylist()
    ]
