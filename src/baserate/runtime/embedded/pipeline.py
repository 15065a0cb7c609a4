"""The join and the evaluators of one process, as a checkpoint holds them."""

from pathlib import Path

from baserate.config import Config
from baserate.events.rows import Batch, Rejected
from baserate.join.join import Join
from baserate.outputs.webhooks.formats import Line
from baserate.runtime.embedded.journal import Journal, Step
from baserate.runtime.evaluators import open_evaluator

JOIN_FOLDER = "join"
MANIFEST = "manifest"


class Pipeline:
    def __init__(self, config: Config, folder: Path, journal: Journal) -> None:
        self.join = Join(config, folder / JOIN_FOLDER, journal.saved(MANIFEST))
        # Until the first post there is no history for a change of configuration to spoil.
        has_history = journal.has_had_posts
        # A model that has left the configuration keeps its snapshot, in case it comes back.
        self.evaluators = {
            name: open_evaluator(one, journal.saved(_key(name)) if has_history else None)
            for name, one in config.classifiers.items()
        }

    def take(self, batch: Batch, step: Step) -> tuple[list[Line], list[Rejected]]:
        joined = self.join.apply(batch, step.forget_before)
        for name, changes in joined.changes.items():
            self.evaluators[name].count(changes)
        clock = max(evaluator.clock for evaluator in self.evaluators.values())
        lines: list[Line] = []
        for evaluator in self.evaluators.values():
            evaluator.catch_up(clock)
            lines += evaluator.advance(step.judge_until, step.forget_before)
        return sorted(lines, key=lambda line: line.at), [*batch.rejected, *joined.rejected]

    def checkpoint(self) -> dict[str, bytes]:
        """Writes the join's files, and returns what the journal must save to open them again."""
        snapshots = {_key(name): one.snapshot() for name, one in self.evaluators.items()}
        return snapshots | {MANIFEST: self.join.checkpoint()}


def _key(classifier: str) -> str:
    return f"evaluator:{classifier}"
