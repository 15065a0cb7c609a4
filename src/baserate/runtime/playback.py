"""The engine over finite inputs, which need no commits: what `replay` and the Python API run."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from baserate.config import Config
from baserate.config.time import DAY
from baserate.engine.evaluators import Evaluators, Line, Watermark
from baserate.engine.figures import Figures
from baserate.events.rows import Batch, Rejected
from baserate.incidents.events import IncidentEvent
from baserate.join.join import Join
from baserate.remedy.trigger import Trigger
from baserate.runtime.evaluators import open_evaluator
from baserate.runtime.process import release_freed_memory
from baserate.runtime.sorter import Sorter, count_rows

# A finite input keeps all of its daily rows.
_WHOLE_HISTORY = 250 * 366 * DAY

# Gets the rows played and their total.
OnProgress = Callable[[int, int], None]


class Played(ABC):
    """What finite inputs have come to, wherever their state is kept."""

    def __init__(self, config: Config, on_rejected: Callable[[list[Rejected]], None]) -> None:
        self.config = with_whole_history(config)
        self.alerts: list[IncidentEvent] = []
        self.triggers: list[Trigger] = []
        self._on_rejected = on_rejected
        self._evaluators = Evaluators([])

    @property
    def figures(self) -> dict[str, Figures]:
        return self._evaluators.figures

    def daily(self) -> pd.DataFrame:
        return combined(figures.daily() for figures in self.figures.values())

    def windows(self) -> pd.DataFrame:
        return combined(figures.windows() for figures in self.figures.values())

    def vintages(self) -> pd.DataFrame:
        return combined(figures.vintages() for figures in self.figures.values())

    @abstractmethod
    def play(self, batches: Iterable[Batch], on_progress: OnProgress | None = None) -> None:
        """Play the batches in event time."""

    def close(self) -> None:  # noqa: B027
        """The figures stay readable."""

    def _note(self, lines: list[Line]) -> None:
        self.alerts += [line for line in lines if isinstance(line, IncidentEvent)]
        self.triggers += [line for line in lines if isinstance(line, Trigger)]


class Playback(Played):
    """With `keep_detail`, any period can be read afterwards, at the price of memory that grows.

    Unless it `may_forget`, a later call can bring events of any age.
    """

    def __init__(
        self,
        config: Config,
        on_rejected: Callable[[list[Rejected]], None],
        keep_detail: bool = False,
        may_forget: bool = True,
    ) -> None:
        super().__init__(config, on_rejected)
        self._scratch = tempfile.TemporaryDirectory(prefix="baserate-")
        self._join = Join(self.config, Path(self._scratch.name), is_finite=True)
        classifiers = self.config.classifiers.values()
        self._evaluators = Evaluators(
            open_evaluator(one, keep_detail=keep_detail) for one in classifiers
        )
        self._evaluators.end_input(0)
        self._may_forget = may_forget
        self._passed = self._unsaved_rows = 0

    def play(self, batches: Iterable[Batch], on_progress: OnProgress | None = None) -> None:
        with sorted_in_time(batches, self._on_rejected) as sorter:
            self._evaluators.end_input(sorter.last_decision)
            for batch, until in with_progress(sorter, on_progress):
                self._step(batch, until, sorter.step_rows)

    def close(self) -> None:
        self._scratch.cleanup()

    def _step(self, batch: Batch, until: int, step_rows: int) -> None:
        joined = self._join.apply(batch, self._passed)
        self._on_rejected(joined.rejected)
        self._evaluators.apply(joined.changes)
        self._on_rejected(self._evaluators.take_rejected())
        reached = min(until, self._evaluators.clock)
        self._passed = max(self._passed, reached * self._may_forget)
        self._note(self._evaluators.apply(Watermark(reached, self._passed)))
        self._unsaved_rows += count_rows(batch)
        if self._unsaved_rows >= 2 * step_rows:
            self._join.checkpoint()
            self._join.sweep()
            self._unsaved_rows = 0


def with_whole_history(config: Config) -> Config:
    history = {"history": _WHOLE_HISTORY}
    models = {name: model.model_copy(update=history) for name, model in config.models.items()}
    return Config.model_validate(config.by_key() | {"models": models})


@contextmanager
def sorted_in_time(
    batches: Iterable[Batch], on_rejected: Callable[[list[Rejected]], None]
) -> Iterator[Sorter]:
    with tempfile.TemporaryDirectory(prefix="baserate-") as folder:
        sorter = Sorter(Path(folder))
        for batch in batches:
            sorter.add(batch)
            on_rejected(batch.rejected)
        if sorter.rows >= sorter.step_rows:
            release_freed_memory()  # What reading took, which for a wide table is the most.
        yield sorter


def with_progress(sorter: Sorter, on_progress: OnProgress | None) -> Iterator[tuple[Batch, int]]:
    """The first step carries what was noted in reading."""
    played, notes = 0, sorter.notes
    for batch, until in sorter.steps():
        batch.notes, notes = notes, {}
        yield batch, until
        played += count_rows(batch)
        if on_progress:
            on_progress(played, sorter.rows)


def mostly_refused(refused: int, taken: int, example: Rejected) -> str:
    return (
        f"{refused:,} of {refused + taken:,} {example.input} were refused, "
        f"most like the one at {example.source}:{example.position}: {example.detail}"
    )


def combined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Several classifiers' rows as one table."""
    parts = list(tables)
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
