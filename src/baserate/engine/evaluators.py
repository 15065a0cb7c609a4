"""The one loop: count changes, judge up to a watermark, carry out a command.

Every runtime hands it the same three things, and the same sequence gives the same findings.
"""

import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

import pyarrow as pa

from baserate.config.time import HOUR, to_datetime
from baserate.engine.commands import Command
from baserate.engine.evaluator import Evaluator
from baserate.engine.figures import Figures
from baserate.engine.pace import Pace
from baserate.errors import BaserateError
from baserate.events.rows import Input, Rejected
from baserate.incidents.events import IncidentEvent
from baserate.incidents.log import Entry
from baserate.isolation import attempt, sift
from baserate.join.changes import Changes
from baserate.remedy.trigger import Trigger

log = logging.getLogger(__name__)

Line = IncidentEvent | Trigger


@dataclass(frozen=True)
class Watermark:
    """How far the inputs have come."""

    judge_until: int
    forget_before: int
    # The wall time. Without one, the input is known to be in order, and no model waits.
    at: int = 0
    latest: int = 0  # Of models on the same inputs that are evaluated elsewhere.
    # For classifiers that the join has forgotten less of, what stands in for `forget_before`.
    open_from: Mapping[str, int] = field(default_factory=dict)


class Evaluators:
    """`lock` is held while one of them changes. `paces` is from an earlier run's `paces`."""

    def __init__(
        self,
        evaluators: Iterable[Evaluator],
        load_pause: int = 0,
        paces: Mapping[str, Pace] | None = None,
        lock: AbstractContextManager[object] | None = None,
    ) -> None:
        self._evaluators = {one.classifier.name: one for one in evaluators}
        self._load_pause, self._lock = load_pause, lock or nullcontext()
        self.paces = {name: (paces or {}).get(name) or Pace() for name in self._evaluators}
        self._set_aside: list[Rejected] = []
        # How far each has been let go since it was opened.
        self.judged_until = dict.fromkeys(self._evaluators, 0)

    @property
    def figures(self) -> dict[str, Figures]:
        return {name: evaluator.figures for name, evaluator in self._evaluators.items()}

    @property
    def incidents(self) -> list[IncidentEvent]:
        return [event for figures in self.figures.values() for event in figures.incidents]

    @property
    def clock(self) -> int:
        return max((evaluator.clock for evaluator in self._evaluators.values()), default=0)

    @property
    def last_decision(self) -> int:
        return max((one.counts.latest_times[0] for one in self._evaluators.values()), default=0)

    def end_input(self, last_decision: int) -> None:
        """No decision will follow this time. A state that is to go on must not be saved after."""
        for evaluator in self._evaluators.values():
            evaluator.end_input(last_decision)

    def apply(self, item: dict[str, Changes] | Watermark | Command) -> list[Line]:
        """Whatever concerns a classifier that is not here is passed over."""
        if isinstance(item, dict):
            self._count(item)
            return []
        lines = self._advance(item) if isinstance(item, Watermark) else self._carry_out(item)
        return sorted(lines, key=lambda line: line.at)

    def silences(self, now: int) -> list[Entry]:
        """Those that have yet to end at this wall time."""
        logs = [evaluator.commands for evaluator in self._evaluators.values()]
        return [one for log in logs for one in log.silences(to_datetime(now))]

    def check(self, command: Command) -> None:
        """Raise if the command would be refused. Call it before the command is logged."""
        evaluator = self._evaluators[command.classifier]
        with self._lock:
            snapshot = evaluator.snapshot()
        command.carry_out(Evaluator(evaluator.classifier, snapshot))

    def is_due(self, watermark: Watermark) -> bool:
        """Whether this watermark, with no more changes, would let another hour be judged."""
        return any(
            self._limit(name, watermark) // HOUR > judged_until // HOUR
            for name, judged_until in self.judged_until.items()
        )

    def take_rejected(self) -> list[Rejected]:
        """The rows that could not be counted, since the last call."""
        rejected, self._set_aside = self._set_aside, []
        return rejected

    def snapshots(self) -> dict[str, bytes]:
        with self._lock:
            return {name: evaluator.snapshot() for name, evaluator in self._evaluators.items()}

    def _count(self, changes: dict[str, Changes]) -> None:
        for name in sorted(changes.keys() & self._evaluators.keys()):
            self.paces[name].note(changes[name])
            with self._lock:
                self._set_aside += _count_what_can_be(self._evaluators[name], changes[name])

    def _advance(self, watermark: Watermark) -> list[Line]:
        if watermark.at:
            with self._lock:
                for evaluator in self._evaluators.values():
                    evaluator.counts.latest_decisions.vouch(watermark.at)
        clock, lines = max(self.clock, watermark.latest), list[Line]()
        for name, evaluator in self._evaluators.items():
            decided, labelled = evaluator.counts.latest_times
            self.paces[name].update(decided, labelled, clock, watermark.at, self._load_pause)
            until = self._limit(name, watermark)
            self.judged_until[name] = max(self.judged_until[name], until)
            forget_before = watermark.open_from.get(name, watermark.forget_before)
            with self._lock:
                evaluator.catch_up(clock if until == watermark.judge_until else min(clock, until))
                lines += evaluator.advance(until, forget_before)
        return lines

    def _limit(self, name: str, watermark: Watermark) -> int:
        if not watermark.at:
            return watermark.judge_until
        return min(watermark.judge_until, self.paces[name].limit(watermark.at, self._load_pause))

    def _carry_out(self, command: Command) -> list[Line]:
        if (evaluator := self._evaluators.get(command.classifier)) is None:
            return []
        with self._lock:
            try:
                command.carry_out(evaluator)
            except BaserateError as error:
                # It was checked before it was logged, but a log must be readable whatever it holds.
                log.warning("a command for %s was not carried out: %s", command.classifier, error)
            return evaluator.advance(0, 0)  # Judges nothing, and hands over what the command said.


def _count_what_can_be(evaluator: Evaluator, changes: Changes) -> list[Rejected]:
    """A row that makes counting fail is set aside, or it would do so again at every restart."""
    if attempt(evaluator.counts, lambda: evaluator.count(changes)) is None:
        return []

    def count_apart(input: Input, table: pa.Table) -> list[Rejected]:
        def count(rows: slice) -> None:
            evaluator.count(Changes(**{input: table[rows]}))

        return [
            # The join has dropped its id and its place, so its time is what is left to find it by.
            Rejected(input, "uncountable", f"decided at {to_datetime(time)}; {error}", name, 0)
            for rows, error in sift(evaluator.counts, len(table), count)
            for time in table["ts"][rows].to_pylist()
        ]

    name = evaluator.classifier.name
    rejected = count_apart("decisions", changes.decisions) if changes.decisions else []
    rejected += count_apart("labels", changes.labels) if changes.labels else []
    rest = replace(changes, decisions=None, labels=None)
    attempt(evaluator.counts, lambda: evaluator.count(rest))
    return rejected
