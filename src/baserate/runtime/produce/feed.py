"""Reads both inputs' records as they were written, and sends them in order of time."""

import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from baserate.arrays import Ints
from baserate.config import Config
from baserate.config.inputs import ARRIVAL
from baserate.config.time import SECOND
from baserate.events.files import read_raw
from baserate.events.parser import INPUTS, Parser
from baserate.events.rows import Batch, Input
from baserate.events.sources import Source, expand, total_bytes
from baserate.runtime.process import wall_time
from baserate.runtime.produce.records import SCHEMA, timed
from baserate.runtime.replay import Progress
from baserate.runtime.sorter import Sorter

# Enough that a post's fixed cost vanishes, and few enough that the inputs stay in step.
RECORDS_AT_ONCE = 20_000
_PACED_EVERY_SECONDS = 0.25


class Sink(Protocol):
    def send(self, input: Input, records: list[bytes]) -> int:
        """Returns, once they are durable, how many of them are known to have been refused."""


@dataclass
class Produced:
    sent: Counter[Input] = field(default_factory=Counter)
    refused: Counter[Input] = field(default_factory=Counter)
    # `replay` would read the decisions' `label` column, but a running monitor is not told to.
    has_unread_labels: bool = False


@dataclass
class Pace:
    """`speed` seconds of events to a second. Those before `start` go at full speed."""

    speed: float
    start: int = 0
    _anchor: tuple[int, float] | None = None

    def due(self, times: Ints) -> int:
        """How many of these rising times may be sent now."""
        if times[0] < self.start:
            return int(np.searchsorted(times, self.start))
        self._anchor = self._anchor or (self.start or int(times[0]), time.monotonic())
        event_time, began = self._anchor
        reached = event_time + (time.monotonic() - began) * self.speed * SECOND
        return int(np.searchsorted(times, reached, side="right"))


def produce(
    config: Config,
    decisions: list[str],
    labels: list[str],
    sink: Sink,
    pace: Pace | None = None,
    stop: threading.Event | None = None,
    on_progress: Progress = lambda *_: None,
) -> Produced:
    """The files are sorted on disk first, so they may be of any size and in any order."""
    produced, stop = Produced(), stop or threading.Event()
    at_once = min(RECORDS_AT_ONCE, *map(Parser(config).most_records, INPUTS))
    with tempfile.TemporaryDirectory(prefix="baserate-") as folder:
        sorter = Sorter(Path(folder))
        paths: dict[Input, list[Source]] = {
            "decisions": expand(decisions),
            "labels": expand(labels),
        }
        for batch in _read(config, paths, produced, on_progress):
            sorter.add(batch)
        for batch, _ in sorter.steps():
            for input, records in _in_turns(batch, at_once, pace, stop):
                produced.refused[input] += sink.send(input, records)
                produced.sent[input] += len(records)
                on_progress("Sending", produced.sent.total(), sorter.rows)
            if stop.is_set():
                break
    return produced


def _read(
    config: Config, paths: dict[Input, list[Source]], produced: Produced, on_progress: Progress
) -> Iterator[Batch]:
    parser = Parser(config.with_every_id(), label_column=not paths["labels"])
    size, done = sum(map(total_bytes, paths.values())), 0

    def advance(read: int) -> None:
        nonlocal done
        done += read
        on_progress("Reading", done, size)

    for input in INPUTS:
        settings, fields = parser.settings(input), parser.fields(input)
        now = wall_time() if settings.fields.ts == ARRIVAL else None
        for source, chunk in read_raw(paths[input], fields, settings.encoding, advance):
            parsed = parser.chunk(input, chunk, source, now)
            if input == "decisions":
                produced.has_unread_labels |= bool(parsed.labels) and not settings.fields.label
                yield Batch(
                    decisions={"": timed(chunk, fields, source, [*parsed.decisions.values()])}
                )
            else:
                yield Batch(labels={"": timed(chunk, fields, source, [*parsed.labels.values()])})


def _in_turns(
    batch: Batch, at_once: int, pace: Pace | None, stop: threading.Event
) -> Iterator[tuple[Input, list[bytes]]]:
    sides = [side.get("", SCHEMA.empty_table()) for side in (batch.decisions, batch.labels)]
    both = pa.concat_tables(sides)
    order = np.argsort(both["ts"].to_numpy(), kind="stable")
    times, texts = both["ts"].to_numpy()[order], both["text"].combine_chunks()
    done = 0
    while done < len(order) and not stop.is_set():
        coming = times[done : done + at_once]
        count = pace.due(coming) if pace else len(coming)
        rows, done = order[done : done + count], done + count
        is_label = rows >= len(sides[0])
        for input, own in zip(INPUTS, (rows[~is_label], rows[is_label]), strict=True):
            if len(own):
                yield input, texts.take(own).to_numpy(zero_copy_only=False).tolist()
        if count < len(coming):
            stop.wait(_PACED_EVERY_SECONDS)
