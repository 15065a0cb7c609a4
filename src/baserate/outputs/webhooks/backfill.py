"""Tells when a load of history has ended, so that the incidents it left open may be sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from baserate.config.time import HOUR, SECOND
from baserate.engine.watermarks import IDLE_AFTER

# By then the inputs count as idle, and the hours that they completed have been judged.
QUIET_FOR = IDLE_AFTER + 3 * SECOND
# Judging that is this near the wall clock has caught up, and one that moves less has not leapt.
_NEAR = 2 * HOUR


@dataclass
class Backfill:
    """A feed that is always days behind is never quiet, but in `steady_for` it makes no leap."""

    steady_for: int
    heard_at: int = 0
    leapt_at: int = 0
    leapt_to: Mapping[str, int] = field(default_factory=dict)

    def is_over(self, now: int, judged_until: Mapping[str, int], heard: bool) -> bool:
        if heard or not self.heard_at:
            self.heard_at = now
        leaps = (time - self.leapt_to.get(name, 0) > _NEAR for name, time in judged_until.items())
        if any(leaps) or not self.leapt_at:
            self.leapt_to, self.leapt_at = dict(judged_until), now
        # Just after a restart, none has been judged.
        slowest = min(filter(None, judged_until.values()), default=0)
        return (
            now - slowest < _NEAR
            or now - self.heard_at > QUIET_FOR
            or now - self.leapt_at > self.steady_for
        )
