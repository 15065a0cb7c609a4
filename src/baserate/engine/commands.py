"""What a person tells a monitor. Runtimes log these among the events, so a restart repeats them."""

from typing import TypeAlias

import msgspec

from baserate.engine.evaluator import Evaluator


class Reset(msgspec.Struct, tag=True, frozen=True):
    """Accept this period as the new normal."""

    classifier: str
    start: int
    end: int

    def carry_out(self, evaluator: Evaluator) -> None:
        evaluator.reset_reference(self.start, self.end)


# Each is tagged, names its `classifier`, and raises `BaserateError` before it changes anything.
Command: TypeAlias = Reset
