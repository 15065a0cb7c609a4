"""Tells when a load of history has ended, so that the incidents it left open may be sent."""

from dataclasses import dataclass

from baserate.config.time import HOUR, MINUTE, SECOND
from baserate.engine.watermarks import IDLE_AFTER

# By then the inputs count as idle, and their last hours have been judged.
QUIET_FOR = IDLE_AFTER + 3 * SECOND
_CAUGHT_UP_WITHIN = 2 * HOUR
# A feed that is always days behind is never quiet, but it moves no faster than the wall clock.
_STEADY_FOR = 5 * MINUTE


@dataclass
class Backfill:
    heard_at: int
    leapt_at: int
    hour: int = 0

    def is_over(self, now: int, judge_until: int, heard: bool) -> bool:
        if heard:
            self.heard_at = now
        if judge_until // HOUR != self.hour:
            self.hour, self.leapt_at = judge_until // HOUR, now
        return (
            now - judge_until < _CAUGHT_UP_WITHIN
            or now - self.heard_at > QUIET_FOR
            or now - self.leapt_at > _STEADY_FOR
        )
