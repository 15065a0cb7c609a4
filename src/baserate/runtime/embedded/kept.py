"""A playback that adds to a data folder, for jobs that run now and then. A run is one commit."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from baserate.config import Config
from baserate.engine.evaluators import Watermark
from baserate.errors import BaserateError
from baserate.events.parser import INPUTS
from baserate.events.rows import Batch, Input, Rejected
from baserate.events.sources import Source
from baserate.incidents.events import IncidentEvent
from baserate.outputs.webhooks.sender import check_secrets
from baserate.remedy.trigger import Trigger
from baserate.runtime.embedded.at_rest import opened, send_webhooks
from baserate.runtime.embedded.journal import SOURCES
from baserate.runtime.embedded.store import Store
from baserate.runtime.playback import (
    OnProgress,
    Played,
    mostly_refused,
    sorted_in_time,
    with_progress,
)
from baserate.runtime.process import wall_time
from baserate.runtime.sorter import count_rows

# A quiet night's few records may all be bad by chance, which says nothing of the export.
_TELLING_REFUSALS = 20
_Line = TypeVar("_Line", IncidentEvent, Trigger)


class KeptPlayback(Played):
    """The folder is held only during a call. With `notify`, a call ends by sending the webhooks."""

    def __init__(
        self,
        config: Config,
        folder: Path,
        on_rejected: Callable[[list[Rejected]], None],
        notify: bool,
    ) -> None:
        super().__init__(config, on_rejected)
        if notify:
            check_secrets(config.webhooks)
        self._folder, self._notify = folder, notify
        self._sources: set[bytes] = set()
        # Of the whole history.
        self.rejected_lines, self.rejected_counts = b"", Counter[tuple[Input, str]]()
        self.undelivered: dict[str, int] = {}

    def unread(self, input: Input, sources: list[Source]) -> list[Source]:
        """Leaves out the files that were added before, and have not changed. Call it from the
        batches that `play` is given, as only then is the folder held."""
        marks = {source: self._mark(input, source) for source in sources}
        fresh = [source for source in sources if marks[source] not in self._sources]
        self._sources.update(filter(None, marks.values()))
        return fresh

    def play(self, batches: Iterable[Batch], on_progress: OnProgress | None = None) -> None:
        with opened(self._folder, self.config) as (store, journal):
            saved = journal.saved(SOURCES)
            self._sources = msgspec.msgpack.decode(saved, type=set[bytes]) if saved else set()

            def refuse(rejected: list[Rejected]) -> None:
                store.refuse(rejected)
                self._on_rejected(rejected)

            with sorted_in_time(_sound(batches), refuse) as sorter:
                unsaved_rows = 0
                for batch, until in with_progress(sorter, on_progress):
                    refuse(store.play(batch, until))
                    if (unsaved_rows := unsaved_rows + count_rows(batch)) >= 2 * sorter.step_rows:
                        store.pipeline.join.checkpoint()  # Only to free memory.
                        unsaved_rows = 0
            self._commit(store)
            self._show(store)

    def _commit(self, store: Store) -> None:
        store.commit(wall_time(), {SOURCES: msgspec.msgpack.encode(self._sources)})
        store.notifier.end_others(store.pipeline.evaluators.incidents, wall_time())
        store.commit(wall_time())
        if self._notify:
            self.undelivered = send_webhooks(store)

    def _show(self, store: Store) -> None:
        """Hours that only labels have reached are judged for the results, but not for keeps: their
        decisions may be in the next files."""
        self._evaluators = evaluators = store.pipeline.evaluators
        alerts, triggers, self.rejected_lines = store.lines()
        self.alerts, self.triggers = _read(alerts, IncidentEvent), _read(triggers, Trigger)
        evaluators.end_input(evaluators.last_decision)
        self._note(evaluators.apply(Watermark(evaluators.clock, 0)))
        self.rejected_counts = Counter(store.progress.refusals)

    def _mark(self, input: Input, source: Source) -> bytes | None:
        """Only a local file shows whether it has changed. Other settings may read it otherwise."""
        path = Path(source.path)
        if not path.is_file():
            return None
        status = path.stat()
        file = str(path.resolve()), status.st_size, status.st_mtime_ns
        inputs = self.config.inputs.model_dump_json(exclude_defaults=True)
        reading = input, sorted(self.config.classifiers), inputs
        return hashlib.sha256(repr((file, reading)).encode()).digest()[:16]


def _sound(batches: Iterable[Batch]) -> Iterator[Batch]:
    """A broken export must fail before its hours are judged without it, for good."""
    taken, refused, examples = Counter[Input](), Counter[Input](), dict[Input, Rejected]()
    for batch in batches:
        taken.update({input: len(batch.accepted(input)) for input in INPUTS})
        for record in batch.rejected:
            refused[record.input] += 1
            examples.setdefault(record.input, record)
        yield batch
    for input, count in refused.items():
        if count > taken[input] and count >= _TELLING_REFUSALS:
            raise BaserateError(
                f"nothing was added, as {mostly_refused(count, taken[input], examples[input])}"
            )


def _read(text: bytes, kind: type[_Line]) -> list[_Line]:
    lines = msgspec.json.Decoder().decode_lines(text)
    for line in lines:  # JSON has only null for a figure that is not finite.
        figures = line["evidence"].items()
        line["evidence"] = {name: math.nan if one is None else one for name, one in figures}
    return [msgspec.convert(line, kind) for line in lines]
