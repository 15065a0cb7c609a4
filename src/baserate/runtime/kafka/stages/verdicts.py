"""A few models' evaluators, driven by their log of changes.

Hours are judged at fixed places in the log, so reading it again finds the same incidents.
"""

import threading
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from baserate.config import Classifier, Config
from baserate.engine.evaluators import Evaluators, Watermark
from baserate.engine.pace import Pace
from baserate.incidents.events import IncidentEvent
from baserate.join.changes import Changes, decode_changes, encode_changes, merge_changes
from baserate.outputs.webhooks.formats import Line
from baserate.runtime.evaluators import open_evaluator
from baserate.runtime.kafka.stages.gaps import gap_alert, gap_is_over
from baserate.runtime.kafka.state.messages import (
    Days,
    Gap,
    InputProgress,
    Message,
    Passed,
    Recall,
    RowsOnly,
    Stored,
    dump,
    load,
)


class _Snapshot(Stored):
    # A model that has left the configuration keeps its entry, in case it comes back.
    evaluators: dict[str, bytes] = msgspec.field(default_factory=dict)
    # So do the changes that were on their way to it, since the join has taken them as counted.
    parked: dict[str, list[bytes]] = msgspec.field(default_factory=dict)
    passed: dict[int, Passed] = msgspec.field(default_factory=dict)
    gaps: list[Gap] = msgspec.field(default_factory=list)
    paces: dict[str, Pace] = msgspec.field(default_factory=dict)


class Verdicts:
    """`lock` is held while the evaluators change, and must be held to read them."""

    def __init__(
        self,
        config: Config,
        classifiers: Iterable[Classifier],
        snapshot: bytes,
        shards: int,
        lock: threading.RLock,
    ) -> None:
        self._shards, self._shares_inputs = shards, len(config.models) > 1
        self._state: _Snapshot = load(snapshot, _Snapshot) if snapshot else _Snapshot()
        opened = {
            one.name: open_evaluator(one, self._state.evaluators.pop(one.name, None))
            for one in classifiers
        }
        self.names = list(opened)
        self.evaluators = Evaluators(
            opened.values(), config.inputs.load_pause, self._state.paces, lock
        )
        self._uncounted: list[dict[str, Changes]] = [
            decode_changes(part) for name in opened for part in self._state.parked.pop(name, ())
        ]
        self.uncounted_bytes = 0

    @property
    def watermark(self) -> Watermark:
        """What every shard has passed."""
        passed = list(self._state.passed.values())
        if len(passed) < self._shards:
            return Watermark(0, 0)
        return Watermark(
            min(one.judge_until for one in passed),
            min(one.forget_before for one in passed),
            min(one.at for one in passed),
            min(one.latest for one in passed) if self._shares_inputs else 0,
            {name: min(one.open_from.get(name, 0) for one in passed) for name in self.names},
        )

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
            case RowsOnly():
                return []
            case Passed():
                before = self.watermark
                self._state.passed[header.shard] = header
                after = self.watermark
                # The latest time moves with every message, and can wait for the next tick.
                return [] if replace(before, latest=after.latest) == after else self._advance(after)
            case Gap():
                self._state.gaps.append(header)
                return [*self._gap_alerts(header, over=False)]
        assert not isinstance(header, InputProgress | Days | Recall)
        self.count()
        return self.evaluators.apply(header)

    def count(self) -> None:
        parts, self._uncounted, self.uncounted_bytes = self._uncounted, [], 0
        changes = merge_changes(parts)
        for name in changes.keys() - self.names:
            self._state.parked.setdefault(name, []).append(encode_changes({name: changes[name]}))
        self.evaluators.apply(changes)

    def snapshot(self) -> bytes:
        self.count()
        evaluators = self._state.evaluators | self.evaluators.snapshots()
        paces = self._state.paces | self.evaluators.paces
        return dump(msgspec.structs.replace(self._state, evaluators=evaluators, paces=paces))

    def _advance(self, watermark: Watermark) -> list[Line]:
        self.count()
        lines = self.evaluators.apply(watermark)
        for gap in [gap for gap in self._state.gaps if gap_is_over(gap, watermark.judge_until)]:
            self._state.gaps.remove(gap)
            lines += self._gap_alerts(gap, over=True)
        return lines

    def _gap_alerts(self, gap: Gap, over: bool) -> list[IncidentEvent]:
        return [gap_alert(gap, name, over) for name in self.names]
