"""The join and the evaluators of one process, as a checkpoint holds them."""

from dataclasses import replace
from pathlib import Path

import msgspec

from baserate.config import Config
from baserate.config.time import DAY
from baserate.engine.evaluators import Evaluators, Watermark
from baserate.engine.pace import Pace
from baserate.events.rows import Batch, Rejected
from baserate.join.join import Join
from baserate.join.retention import EVERY_DAY
from baserate.outputs.webhooks.formats import Line
from baserate.runtime.embedded.journal import Journal, Step
from baserate.runtime.evaluators import open_evaluator

JOIN_FOLDER = "join"
MANIFEST = "manifest"
_PACES = "paces"


class Pipeline:
    def __init__(self, config: Config, folder: Path, journal: Journal) -> None:
        self.join = Join(config, folder / JOIN_FOLDER, journal.saved(MANIFEST))
        # Until the first post there is no history for a change of configuration to spoil.
        has_history = journal.has_history
        # A model that has left the configuration keeps its snapshot, in case it comes back.
        evaluators = [
            open_evaluator(one, journal.saved(_key(name)) if has_history else None)
            for name, one in config.classifiers.items()
        ]
        for one in evaluators:
            retention = self.join.retentions[one.classifier.name]
            if retention.seen_before == EVERY_DAY:  # Format 1, whose counts know its first day.
                retention.seen_from = -max(one.counts.earliest_decisions.latest, default=0) // DAY
        paces = msgspec.json.decode(journal.saved(_PACES) or b"{}", type=dict[str, Pace])
        self.evaluators = Evaluators(evaluators, config.inputs.load_pause, paces)

    def take(self, batch: Batch, step: Step) -> tuple[list[Line], list[Rejected]]:
        joined = self.join.apply(batch, step.forget_before, step.at)
        self.evaluators.apply(joined.changes)
        lines = self.evaluators.apply(replace(step.watermark, open_from=self.join.open_from))
        if step.command:
            lines += self.evaluators.apply(step.command)
        return lines, [*batch.rejected, *joined.rejected, *self.evaluators.take_rejected()]

    def play(self, batch: Batch, until: int) -> tuple[list[Line], list[Rejected]]:
        """For input that is in order up to `until`. The decisions' time stands in for the wall's,
        so what is found and forgotten does not depend on when a job runs."""
        passed = self.evaluators.last_decision
        joined = self.join.apply(batch, passed, passed)
        self.evaluators.apply(joined.changes)
        reached = min(until, self.evaluators.last_decision)
        lines = self.evaluators.apply(Watermark(reached, passed, open_from=self.join.open_from))
        return lines, [*joined.rejected, *self.evaluators.take_rejected()]

    def checkpoint(self) -> dict[str, bytes]:
        """Writes the join's files, and returns what the journal must save to open them again."""
        snapshots = {_key(name): data for name, data in self.evaluators.snapshots().items()}
        paces = msgspec.json.encode(self.evaluators.paces)
        return snapshots | {_PACES: paces, MANIFEST: self.join.checkpoint()}


def _key(classifier: str) -> str:
    return f"evaluator:{classifier}"
