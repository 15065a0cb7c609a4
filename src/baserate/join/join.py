"""One shard of the join: a ledger per classifier, and the manifest that names their files."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from baserate.config import Classifier, Config
from baserate.events.rows import Batch, Input, Rejected
from baserate.isolation import attempt, sift
from baserate.join.changes import Changes, merge_changes
from baserate.join.ledger import FORGOTTEN, Entry, Ledger, refuse
from baserate.join.retention import EVERY_DAY, Retention
from baserate.join.run import Run, RunFile
from baserate.join.store import Store

# The note that counts records which were refused because their period is forgotten.
FORGOTTEN_RECORDS = "records_sent_too_late"


@dataclass
class Joined:
    changes: dict[str, Changes] = field(default_factory=dict)
    rejected: list[Rejected] = field(default_factory=list)


@dataclass(frozen=True)
class _Saved:
    decisions: list[RunFile]
    labels: list[RunFile]
    forgotten: list[RunFile]
    waiting: dict[int, int]
    # Format 1 did not record which days had decisions, so any of them may have.
    retention: Retention = field(default_factory=lambda: Retention(seen_before=EVERY_DAY))


class Join:
    """`is_finite` is for an input that comes in order and ends.

    `others` are classifiers whose rows may come though `config` lacks them.
    """

    def __init__(
        self,
        config: Config,
        folder: Path,
        manifest: bytes | None = None,
        is_finite: bool = False,
        others: Iterable[Classifier] = (),
    ) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._histories: dict[str, int] = {}
        # A model that has left the configuration keeps its files, in case it comes back.
        self._saved = msgspec.json.decode(manifest or b"{}", type=dict[str, _Saved])
        self._ledgers = {}
        for classifier in (*config.classifiers.values(), *others):
            saved = self._saved.get(classifier.name, _Saved([], [], [], {}, Retention()))
            self._ledgers[classifier.name] = Ledger(
                classifier.model.labels,
                is_finite,
                self._open(saved.decisions),
                self._open(saved.labels),
                self._open(saved.forgotten),
                Counter(saved.waiting),
                saved.retention,
            )
            self._histories[classifier.name] = classifier.model.history

    @property
    def retentions(self) -> dict[str, Retention]:
        return {name: ledger.retention for name, ledger in self._ledgers.items()}

    @property
    def open_from(self) -> dict[str, int]:
        """For each classifier, nothing will change more than `labels.keep` before this."""
        return {name: one.open_from(self._histories[name]) for name, one in self.retentions.items()}

    def apply(
        self,
        batch: Batch,
        forget_before: int,
        now: int = 0,
        days: Mapping[str, Iterable[int]] | None = None,
    ) -> Joined:
        """Join a batch. Both inputs have passed `forget_before`, at the wall time `now`.

        `days` are those with decisions in any shard, so that all shards forget the same ones.
        """
        joined, entries = Joined(), dict[str, Entry]()
        for name, ledger in self._ledgers.items():
            decisions, labels = batch.decisions.get(name), batch.labels.get(name)
            ledger.advance(forget_before, now)
            ledger.retention.admit((days or {}).get(name, ()), ledger.settings.keep)
            ledger.admit(decisions, labels)
            ledger.expire()
            if decisions or labels:
                entries[name] = _enter(ledger, decisions, labels)
                joined.changes[name] = entries[name].changes
            if name in batch.notes:
                joined.changes.setdefault(name, Changes()).notes.update(batch.notes[name])
        _refuse_strays(entries, batch)
        refused: dict[tuple[str, str, int], Rejected] = {}
        for entry in entries.values():
            # One record may have gone to several classifiers.
            own = {(one.input, one.source, one.position): one for one in entry.rejected}
            if lost := sum(own[key].detail == FORGOTTEN for key in own.keys() - refused.keys()):
                entry.changes.notes[FORGOTTEN_RECORDS] += lost
            refused = own | refused
        joined.rejected = list(refused.values())
        return joined

    def checkpoint(self) -> bytes:
        """Make every row durable, and return the manifest from which a `Join` opens them."""
        for name, ledger in self._ledgers.items():
            decisions, labels, forgotten = (
                [run.save(self._folder) for run in store.runs]
                for store in (ledger.decisions, ledger.labels, ledger.forgotten)
            )
            self._saved[name] = _Saved(
                decisions, labels, forgotten, dict(ledger.waiting), ledger.retention
            )
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        return msgspec.json.encode(self._saved)

    def sweep(self) -> None:
        """Delete the files that the last manifest does not name; call once it is committed."""
        named = {
            file.name
            for saved in self._saved.values()
            for file in (*saved.decisions, *saved.labels, *saved.forgotten)
        }
        for path in self._folder.glob("*.arrow"):
            if path.name not in named:
                path.unlink()

    def _open(self, files: list[RunFile]) -> Store:
        return Store.of(Run.open(self._folder, file) for file in files)


def _enter(ledger: Ledger, decisions: pa.Table | None, labels: pa.Table | None) -> Entry:
    """A record that makes the join fail is refused, or it would do so again at every restart."""
    entries, failed = list[Entry](), list[Rejected]()

    def enter(decisions: pa.Table | None = None, labels: pa.Table | None = None) -> None:
        entries.append(ledger.apply(decisions, labels))

    def enter_apart(input: Input, table: pa.Table) -> None:
        for rows, error in sift(ledger, len(table), lambda rows: enter(**{input: table[rows]})):
            every = np.ones(len(table[rows]), bool)
            failed.extend(refuse(input, table[rows], every, "uncountable", error))

    if attempt(ledger, lambda: enter(decisions, labels)) is None:
        return entries[0]
    if decisions:
        enter_apart("decisions", decisions)
    if labels:
        enter_apart("labels", labels)
    strays = [one.strays for one in entries if one.strays]
    return Entry(
        merge_changes({"": one.changes} for one in entries).get("", Changes()),
        [*failed, *(record for one in entries for record in one.rejected)],
        pa.concat_tables(strays) if strays else None,
    )


def _refuse_strays(entries: dict[str, Entry], batch: Batch) -> None:
    """A label that names no model goes to all, and is refused only if none has a use for it."""
    strays = {name: entry.strays for name, entry in entries.items() if entry.strays}
    if not strays:
        return
    keys = {name: table["key"].to_numpy() for name, table in batch.labels.items()}
    for name, table in strays.items():
        keys[name] = np.setdiff1d(keys[name], table["key"].to_numpy())
    taken = np.concatenate(list(keys.values()))
    for name, table in strays.items():
        unused = ~np.isin(table["key"].to_numpy(), taken)
        entries[name].rejected += refuse("labels", table, unused, "too_late", FORGOTTEN)
