"""A few models' evaluators, driven by their log of changes.

Hours are judged at fixed places in the log, so reading it again finds the same incidents.
"""

import logging
import threading
from collections.abc import Iterable

import msgspec

from baserate.config import Classifier
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.join.changes import Changes, decode_changes, merge_changes
from baserate.outputs.webhooks.formats import Line
from baserate.runtime.evaluators import open_evaluator
from baserate.runtime.kafka.stages.gaps import gap_alert, gap_is_over
from baserate.runtime.kafka.state.messages import Gap, Message, Passed, Reset, Stored, dump, load

log = logging.getLogger(__name__)


class _Snapshot(Stored):
    # A model that has left the configuration keeps its entry, in case it comes back.
    evaluators: dict[str, bytes] = msgspec.field(default_factory=dict)
    passed: dict[int, Passed] = msgspec.field(default_factory=dict)
    gaps: list[Gap] = msgspec.field(default_factory=list)


class Verdicts:
    """`lock` is held while the evaluators change, and must be held to read them.

    With `shares_inputs`, other models' events move these models' time too.
    """

    def __init__(
        self,
        classifiers: Iterable[Classifier],
        snapshot: bytes,
        shards: int,
        shares_inputs: bool,
        lock: threading.RLock,
    ) -> None:
        self._shards, self._shares_inputs, self._lock = shards, shares_inputs, lock
        self._state: _Snapshot = load(snapshot, _Snapshot) if snapshot else _Snapshot()
        self.evaluators = {
            one.name: open_evaluator(one, self._state.evaluators.pop(one.name, None))
            for one in classifiers
        }
        self._uncounted: list[dict[str, Changes]] = []
        self.uncounted_bytes = 0

    @property
    def watermarks(self) -> tuple[int, int]:
        """The times that every shard has passed: to judge until, and to forget before."""
        passed = list(self._state.passed.values())
        if len(passed) < self._shards:
            return 0, 0
        return min(one.judge_until for one in passed), min(one.forget_before for one in passed)

    @property
    def inputs_are_quiet(self) -> bool:
        return all(one.quiet for one in self._state.passed.values())

    @property
    def open_gaps(self) -> list[IncidentEvent]:
        return [alert for gap in self._state.gaps for alert in self._gap_alerts(gap, over=False)]

    def hear(self, message: Message) -> list[Line]:
        """Changes are put by until a verdict needs them, or `count` is called."""
        if message.value:
            self._uncounted.append(decode_changes(message.value))
            self.uncounted_bytes += len(message.value)
        match header := message.header:
            case Passed():
                before = self.watermarks
                self._state.passed[header.shard] = header
                self._share_time()
                return self._advance() if self.watermarks != before else []
            case Reset() if header.classifier in self.evaluators:
                self._reset_reference(header)
            case Gap():
                self._state.gaps.append(header)
                return [*self._gap_alerts(header, over=False)]
        return []

    def count(self) -> None:
        parts, self._uncounted, self.uncounted_bytes = self._uncounted, [], 0
        for name, changes in merge_changes(parts).items():
            if name in self.evaluators:
                with self._lock:
                    self.evaluators[name].count(changes)

    def snapshot(self) -> bytes:
        self.count()
        with self._lock:
            own = {name: evaluator.snapshot() for name, evaluator in self.evaluators.items()}
        return dump(msgspec.structs.replace(self._state, evaluators=self._state.evaluators | own))

    def _share_time(self) -> None:
        if self._shares_inputs:
            latest = min(one.latest for one in self._state.passed.values())
            with self._lock:
                for evaluator in self.evaluators.values():
                    evaluator.catch_up(latest)

    def _reset_reference(self, reset: Reset) -> None:
        self.count()
        try:
            with self._lock:
                self.evaluators[reset.classifier].reset_reference(reset.start, reset.end)
        except BaserateError as error:
            # It was checked before it was sent, but the log must be readable whatever it holds.
            log.warning("the reference of %s was not reset: %s", reset.classifier, error)

    def _advance(self) -> list[Line]:
        self.count()
        judge_until, forget_before = self.watermarks
        lines: list[Line] = []
        for evaluator in self.evaluators.values():
            with self._lock:
                lines += evaluator.advance(judge_until, forget_before)
        for gap in [gap for gap in self._state.gaps if gap_is_over(gap, judge_until)]:
            self._state.gaps.remove(gap)
            lines += self._gap_alerts(gap, over=True)
        return lines

    def _gap_alerts(self, gap: Gap, over: bool) -> list[IncidentEvent]:
        return [gap_alert(gap, name, over) for name in self.evaluators]
