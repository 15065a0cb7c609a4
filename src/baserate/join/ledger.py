"""One classifier's memory of decisions and labels.

What an id contributes to the counts is a function of all its records. So a step looks up the ids
that it touches, takes back what they contributed before, and adds what they contribute now.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.config.model import Labels as LabelSettings
from baserate.config.time import DAY, format_duration
from baserate.events.batches import concat, take
from baserate.events.rows import EMBEDDING, Input, Rejected
from baserate.events.tickets import PROPENSITY, is_audited
from baserate.events.values.cells import whole
from baserate.join.changes import Changes
from baserate.join.lookup import Probe
from baserate.join.retention import Retention, days_of
from baserate.join.rules import NO_DECISION, Labels, Mask, Rows, number_ids, standing_decisions
from baserate.join.store import Store
from baserate.sorting import order_of_hashes

# About 2 GB of disk. So many labels without a decision are a fault in the ids, not a delay.
MAX_WAITING_LABELS = 100_000_000
# The detail of a refusal that is due to when a record was sent, and not to what it says.
FORGOTTEN = "its period has been counted, and forgotten after labels.keep; it may be a repeat"

_IDS = [("key", pa.uint64()), ("check", pa.uint32()), ("ts", pa.int64())]
_ORIGIN = [("source", pa.string()), ("position", pa.int64())]
_NO_DECISIONS = pa.schema([*_IDS, ("score", pa.float64()), *_ORIGIN]).empty_table()
_NO_LABELS = pa.schema([*_IDS, ("label", pa.int8()), *_ORIGIN]).empty_table()
_LABEL_COLUMNS = ["key", "check", "ts", "label", PROPENSITY]
_NEVER = np.iinfo(np.int64).max // 2


@dataclass
class Entry:
    """What joining some records came to."""

    changes: Changes
    rejected: list[Rejected]
    # Labels that found no decision, and are too old to wait for one. They may be another model's.
    strays: pa.Table | None = None


@dataclass
class Ledger:
    """With `is_finite`, the input comes in order and ends, so expired ids can be kept for good."""

    settings: LabelSettings
    is_finite: bool = False
    decisions: Store = field(default_factory=Store)
    labels: Store = field(default_factory=Store)
    # Only the ids and times of expired decisions: enough to tell a late label from a stray one.
    forgotten: Store = field(default_factory=Store)
    waiting: Counter[int] = field(default_factory=Counter)
    retention: Retention = field(default_factory=Retention)

    @property
    def oldest(self) -> int:
        """Earlier decisions are forgotten, unless their day is held."""
        return self.retention.passed - self.settings.keep

    @property
    def oldest_id(self) -> int:
        return 0 if self.is_finite else self.oldest - self.settings.keep

    def advance(self, forget_before: int, now: int) -> None:
        if self.is_finite:
            self.retention.passed = forget_before
        else:
            self.retention.advance(forget_before, now)

    def admit(self, decisions: pa.Table | None, labels: pa.Table | None) -> None:
        for table in (decisions, labels):
            if table is not None and not self.is_finite:
                days = days_of(table["ts"].to_numpy())
                self.retention.admit(days, self.settings.keep, are_labels=table is labels)

    def expire(self) -> None:
        keep, is_before = self.settings.keep, self.retention.is_before
        for table in self.decisions.expire(self.oldest, is_before):
            self.forgotten.add(table)
        self.forgotten.expire(self.oldest_id, is_before)
        # A label may precede its decision by `keep`, and must outlive it.
        self.labels.expire(self.oldest - keep, partial(is_before, reach=keep))
        first_day, held = self.oldest // DAY, self.retention.held
        self.waiting = Counter(
            {day: count for day, count in self.waiting.items() if day >= first_day or day in held}
        )

    def apply(self, decisions: pa.Table | None, labels: pa.Table | None) -> Entry:
        decisions = _NO_DECISIONS if decisions is None else decisions
        labels = _NO_LABELS if labels is None else labels
        is_forgotten = partial(self.retention.is_before, time=self.oldest)
        stale = is_forgotten(decisions["ts"].to_numpy())
        rejected = refuse("decisions", decisions, stale, "too_late", FORGOTTEN)
        fresh = decisions.filter(~stale) if rejected else decisions
        step = _Step(self, fresh.drop_columns(["source", "position"]), labels)

        times, decided = labels["ts"].to_numpy(), step.decided_at(step.after, step.new_label_ids)
        late, unmatched = times - decided > self.settings.keep, decided == _NEVER
        detail = f"came more than labels.keep ({format_duration(self.settings.keep)}) after its"
        rejected += refuse("labels", labels, late, "too_late", f"{detail} decision")
        lost = ~late & is_forgotten(decided)
        rejected += refuse("labels", labels, lost, "too_late", FORGOTTEN)
        strays = unmatched & is_forgotten(times)
        excess = unmatched & ~strays & (self.waiting.total() >= MAX_WAITING_LABELS)
        detail = f"{MAX_WAITING_LABELS:,} labels already wait for a decision"
        rejected += refuse("labels", labels, excess, "too_many_waiting", detail)

        changes = step.settle(~(late | lost | strays | excess))
        self.waiting.update(changes.unmatched)
        self.retention.latest_label = max(self.retention.latest_label, changes.latest_label)
        return Entry(changes, rejected, labels.filter(strays) if strays.any() else None)


class _Step:
    """The stored and the new records of the ids that one batch touches; stored rows come first."""

    def __init__(self, ledger: Ledger, decisions: pa.Table, labels: pa.Table) -> None:
        self.ledger = ledger
        keys = np.concatenate([decisions["key"].to_numpy(), labels["key"].to_numpy()])
        keys = keys.take(order_of_hashes(keys))
        probe = Probe(keys[np.diff(keys, prepend=~keys[:1]) != 0])
        stored = [*ledger.decisions.find(probe), *ledger.forgotten.find(probe)]
        stored = [_remembered(table, ledger) for table in stored]
        # These are handed on with a new decision, and not remembered.
        passing = [name for name in decisions.column_names if name.startswith(("id", EMBEDDING))]
        self.passing, self.new_labels = decisions.select(passing), labels
        self.decisions = concat([*stored, decisions.drop_columns(passing)])
        kept = labels.select([name for name in _LABEL_COLUMNS if name in labels.column_names])
        self.labels = concat([*ledger.labels.find(probe), kept])
        self.is_audit = is_audited(self.labels)
        self.stored_decisions = len(self.decisions) - len(decisions)
        self.stored_labels = len(self.labels) - len(labels)

        (ids, self.label_ids), count = number_ids(self.decisions, self.labels)
        self.new_label_ids = self.label_ids[self.stored_labels :]
        old = self.stored_decisions
        self.decision_ids, self.new_decision_ids = ids, ids[old:]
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
        for name, column in zip(self.passing.column_names, self.passing.columns, strict=True):
            added = added.append_column(
                name, column.take(self.after[replaced] - self.stored_decisions)
            )
        both = concat([added, take(self.decisions, removed)]) if len(removed) else added
        changes.decisions = _signed(both, [(len(added), 1), (len(removed), -1)])
        offered = len(self.decisions) - self.stored_decisions
        changes.notes["duplicate_decisions"] = offered - len(added) + len(removed)

        # An audit's label is no duplicate of an ordinary one.
        labels = Labels.of(self.labels, 2 * self.label_ids + self.is_audit)
        labels = replace(labels, id=labels.id // 2)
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
        rows, values, known, own = (
            np.concatenate([part[column] for part in parts]) for column in (0, 2, 3, 4)
        )
        audited = (
            {PROPENSITY: whole(self.labels[PROPENSITY]).take(own)} if self.is_audit.any() else {}
        )
        changes.labels = _signed(
            take(self.decisions, rows),
            [(len(rows), sign) for rows, sign, *_ in parts],
            label=values,
            known=known,
            id=self._written_ids(self.decision_ids[rows], wanted=values == 1),
            **audited,
        )
        return changes

    def _written_ids(self, ids: Rows, wanted: Mask) -> pa.Array:
        """Only hashes are remembered, but each id that a step touches has a new record."""
        written, rows = [pa.nulls(1, pa.string())], np.zeros(len(self.after), np.intp)
        for table, own in (
            (self.passing, self.new_decision_ids),
            (self.new_labels, self.new_label_ids),
        ):
            if "id" in table.column_names:
                rows[own] = sum(map(len, written)) + np.arange(len(own))
                written += table["id"].chunks
        return pa.concat_arrays(written).take(rows[ids] * wanted)

    def _contribute(
        self, labels: Labels, standing: Rows, sign: int, changes: Changes
    ) -> list[tuple[Rows, int, NDArray[np.int8], NDArray[np.int64], Rows]]:
        """Note what these amount to, and return their (decision, sign, label, known, own row)."""
        settings = self.ledger.settings
        labels = _without_spare_audits(labels, self.is_audit[labels.row])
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
            (
                standing[one.id],
                signed,
                value,
                np.maximum(one.time, self.times[standing[one.id]]),
                one.row,
            )
            for one, signed, value in (
                (turns, sign, turns.value),
                (overturns, -sign, 1 - overturns.value),
            )
        ]


def _without_spare_audits(labels: Labels, is_audit: Mask) -> Labels:
    """An audit stands for the decisions that get no ordinary label, so one that does is not among
    them. Of an id's several answers, the last counts."""
    if not is_audit.any():
        return labels
    is_last = np.append(labels.id[1:] != labels.id[:-1], True)
    return labels.where(~is_audit | (is_last & ~np.isin(labels.id, labels.id[~is_audit])))


def _signed(
    decisions: pa.Table, stretches: list[tuple[int, int]], **columns: NDArray[np.integer] | pa.Array
) -> pa.Table | None:
    """`stretches` gives the rows' signs, as so many of each in turn."""
    if not len(decisions):
        return None
    signs = np.concatenate([np.full(count, sign, np.int8) for count, sign in stretches])
    table = decisions.drop_columns("check")
    for name, values in {"sign": signs, **columns}.items():
        table = table.append_column(name, [values])
    return table


def _remembered(table: pa.Table, ledger: Ledger) -> pa.Table:
    recent = ~ledger.retention.is_before(table["ts"].to_numpy(), ledger.oldest_id)
    return table if recent.all() else table.filter(recent)


def refuse(input: Input, table: pa.Table, mask: Mask, reason: str, detail: str) -> list[Rejected]:
    if not mask.any():
        return []
    shown = [name for name in ("source", "position", "id") if name in table.column_names]
    return [
        Rejected(input, reason, detail, row["source"], row["position"], row.get("id"))
        for row in table.select(shown).filter(mask).to_pylist()
    ]
