"""When live inputs allow an hour to be judged, and how far both have come."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from baserate.config.time import DAY, MINUTE, SECOND
from baserate.counts.frontier import FEW_CLUSTERS, Frontier
from baserate.events.rows import Batch, Input
from baserate.join.retention import LABEL_SILENCE_CAP

# A feed with no lag that has been quiet this long no longer holds up judging.
IDLE_AFTER = 10 * SECOND
# An input that has yet to speak is awaited while the other is busy, but no longer than this.
FIRST_WORD_WITHIN = 10 * MINUTE
# Live events may come this late and still be in their hour's verdict.
LATENESS = MINUTE
# Decisions this close to the wall clock are live traffic, not history being loaded.
LIVE_WITHIN = DAY
# Fewer records than this cannot outvote a stray date.
_MIN_RECORDS = 3


@dataclass
class Feed:
    """One partition of one input."""

    input: Input
    awaited_from: int
    heard_at: int
    frontier: Frontier = field(default_factory=Frontier)

    @property
    def time(self) -> int:
        return (self.frontier.time() or 0) if self.frontier.seen >= _MIN_RECORDS else 0


@dataclass
class Watermarks:
    """Plain data, which is given the wall time. Both results only rise; 0 means not yet."""

    feeds: dict[str, Feed] = field(default_factory=dict)
    judge_until: int = 0
    forget_before: int = 0

    def observe(self, batch: Batch, now: int, partition: int = 0) -> None:
        sides: dict[Input, list[np.ndarray]] = {
            "decisions": [table["ts"].to_numpy() for table in batch.decisions.values()],
            "labels": [table["ts"].to_numpy() for table in batch.labels.values()],
        }
        for input, times in sides.items():
            feed = self.feeds.setdefault(feed_name(input, partition), Feed(input, now, now))
            if times:
                # Classes and models repeat a record's time, which would let one stray pass as many.
                once = times[0] if len(times) == 1 else np.unique(np.concatenate(times))
                feed.frontier.add(once, FEW_CLUSTERS)
                feed.frontier.vouch(now)
            if times or (not feed.frontier.seen and now - feed.awaited_from < FIRST_WORD_WITHIN):
                feed.heard_at = now

    def update(self, now: int, lagging: Collection[str] = ()) -> None:
        """`lagging` names the feeds that are known to hold unread records."""
        times = {name: feed.time for name, feed in self.feeds.items()}
        behind = [times.get(name, 0) for name in lagging]
        busy = [times[name] for name, one in self.feeds.items() if now - one.heard_at < IDLE_AFTER]
        if self._is_live():
            # Time passes without events too: that is how silence gets noticed.
            reached = min([*behind, *busy, now - LATENESS])
        else:
            reached = min([*behind, *busy], default=max(times.values(), default=0))
        self.judge_until = max(self.judge_until, reached)

        decisions, labels = (self._latest(input) for input in ("decisions", "labels"))
        passed = min([decisions, max(labels, decisions - LABEL_SILENCE_CAP), *behind])
        self.forget_before = max(self.forget_before, passed)

    def _latest(self, input: Input) -> int:
        return max((feed.time for feed in self.feeds.values() if feed.input == input), default=0)

    def _is_live(self) -> bool:
        return any(
            feed.input == "decisions" and feed.heard_at - feed.time < LIVE_WITHIN
            for feed in self.feeds.values()
        )


def feed_name(input: Input, partition: int) -> str:
    return f"{input}/{partition}"
