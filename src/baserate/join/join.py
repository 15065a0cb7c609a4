"""One shard of the join: a ledger per classifier, and the manifest that names their files."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from baserate.config import Classifier, Config
from baserate.events.rows import Batch, Rejected
from baserate.join.changes import Changes
from baserate.join.ledger import Ledger
from baserate.join.run import Run, RunFile
from baserate.join.store import Store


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


class Join:
    """`remember_ids` keeps expired decisions' ids for good, which only a finite input allows.

    `others` are classifiers whose rows may come though `config` lacks them.
    """

    def __init__(
        self,
        config: Config,
        folder: Path,
        manifest: bytes | None = None,
        remember_ids: bool = False,
        others: Iterable[Classifier] = (),
    ) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._remember_ids = remember_ids
        # A model that has left the configuration keeps its files, in case it comes back.
        self._saved = msgspec.json.decode(manifest or b"{}", type=dict[str, _Saved])
        self._ledgers = {}
        for classifier in (*config.classifiers.values(), *others):
            saved = self._saved.get(classifier.name, _Saved([], [], [], {}))
            self._ledgers[classifier.name] = Ledger(
                classifier.model.labels,
                self._open(saved.decisions),
                self._open(saved.labels),
                self._open(saved.forgotten),
                Counter(saved.waiting),
            )

    def apply(self, batch: Batch, forget_before: int) -> Joined:
        """Join a batch. `forget_before` is a time that both inputs have passed; it never falls."""
        joined = Joined()
        refused: dict[tuple[str, str, int], Rejected] = {}
        for name, ledger in self._ledgers.items():
            oldest = forget_before - ledger.settings.keep
            oldest_id = 0 if self._remember_ids else oldest - ledger.settings.keep
            ledger.expire(oldest, oldest_id)
            decisions, labels = batch.decisions.get(name), batch.labels.get(name)
            if decisions or labels:
                joined.changes[name], rejected = ledger.apply(decisions, labels, oldest, oldest_id)
                # One record may have gone to several classifiers.
                refused |= {(one.input, one.source, one.position): one for one in rejected}
            if name in batch.notes:
                joined.changes.setdefault(name, Changes()).notes.update(batch.notes[name])
        joined.rejected = list(refused.values())
        return joined

    def checkpoint(self) -> bytes:
        """Make every row durable, and return the manifest from which a `Join` opens them."""
        for name, ledger in self._ledgers.items():
            decisions, labels, forgotten = (
                [run.save(self._folder) for run in store.runs]
                for store in (ledger.decisions, ledger.labels, ledger.forgotten)
            )
            self._saved[name] = _Saved(decisions, labels, forgotten, dict(ledger.waiting))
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
        return Store(Run.open(self._folder, file) for file in files)
