"""The engine over finite inputs, which need no commits: what `replay` and the Python API run."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from baserate.config import Config
from baserate.config.time import DAY
from baserate.engine.evaluators import Evaluators, Watermark
from baserate.engine.figures import Figures
from baserate.events.rows import Batch, Rejected
from baserate.incidents.events import IncidentEvent
from baserate.join.join import Join
from baserate.remedy.trigger import Trigger
from baserate.runtime.evaluators import open_evaluator
from baserate.runtime.sorter import STEP_ROWS, Sorter, count_rows

# A finite input keeps all of its daily rows.
_WHOLE_HISTORY = 250 * 366 * DAY


class Playback:
    """With `keep_detail`, any period can be read afterwards, at the price of memory that grows."""

    def __init__(
        self,
        config: Config,
        on_rejected: Callable[[list[Rejected]], None],
        keep_detail: bool = False,
    ) -> None:
        history = {"history": _WHOLE_HISTORY}
        models = {name: model.model_copy(update=history) for name, model in config.models.items()}
        self.config = Config.model_validate(config.by_key() | {"models": models})
        self.alerts: list[IncidentEvent] = []
        self.triggers: list[Trigger] = []
        self._on_rejected = on_rejected
        self._scratch = tempfile.TemporaryDirectory(prefix="baserate-")
        self._join = Join(self.config, Path(self._scratch.name), is_finite=True)
        classifiers = self.config.classifiers.values()
        evaluators = [open_evaluator(one, keep_detail=keep_detail) for one in classifiers]
        for evaluator in evaluators:
            evaluator.finite = True
        self._counts = [evaluator.counts for evaluator in evaluators]
        self._evaluators = Evaluators(evaluators)
        self._passed = self._unsaved_rows = 0

    @property
    def figures(self) -> dict[str, Figures]:
        return self._evaluators.figures

    def daily(self) -> pd.DataFrame:
        return combined(figures.daily() for figures in self.figures.values())

    def windows(self) -> pd.DataFrame:
        return combined(figures.windows() for figures in self.figures.values())

    def play(
        self,
        batches: Iterable[Batch],
        on_progress: Callable[[int, int], None] | None = None,
        may_forget: bool = True,
    ) -> None:
        """Play the batches in event time. `on_progress` gets the rows played and their total."""
        with tempfile.TemporaryDirectory(dir=self._scratch.name) as folder:
            sorter, notes = Sorter(Path(folder)), dict[str, Counter[str]]()
            for batch in batches:
                sorter.add(batch)
                self._on_rejected(batch.rejected)
                for name, noted in batch.notes.items():
                    notes.setdefault(name, Counter()).update(noted)
            for counts in self._counts:
                counts.input_ends = max(counts.input_ends, sorter.last_decision)
            played = 0
            for batch, until in sorter.steps():
                batch.notes, notes = notes, {}
                self._step(batch, until, may_forget)
                played += count_rows(batch)
                if on_progress:
                    on_progress(played, sorter.rows)

    def close(self) -> None:
        """Delete the join's files. The figures stay readable."""
        self._scratch.cleanup()

    def _step(self, batch: Batch, until: int, may_forget: bool) -> None:
        joined = self._join.apply(batch, self._passed)
        self._on_rejected(joined.rejected)
        self._evaluators.apply(joined.changes)
        self._on_rejected(self._evaluators.take_rejected())
        reached = min(until, self._evaluators.clock)
        self._passed = max(self._passed, reached * may_forget)
        lines = self._evaluators.apply(Watermark(reached, self._passed))
        self.alerts += [line for line in lines if isinstance(line, IncidentEvent)]
        self.triggers += [line for line in lines if isinstance(line, Trigger)]
        self._unsaved_rows += count_rows(batch)
        if self._unsaved_rows >= 2 * STEP_ROWS:
            self._join.checkpoint()
            self._join.sweep()
            self._unsaved_rows = 0


def combined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Several classifiers' rows as one table."""
    parts = list(tables)
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
