"""A shard's watermarks, from the parsing workers' reports.

It is a function of the shard's log alone, so a restore retraces it exactly. It moves in rounds,
each closed once every input partition has reported, so a dead worker stops it.
"""

from dataclasses import dataclass, field

from baserate.counts.frontier import Frontier
from baserate.engine.watermarks import FIRST_WORD_WITHIN, IDLE_AFTER, Feed, Watermarks
from baserate.runtime.kafka.state.messages import InputFrontier, InputProgress, PartitionReport


@dataclass
class Clock:
    watermarks: Watermarks = field(default_factory=Watermarks)
    # This round's reports with their wall times, and the last round's readings.
    reports: dict[str, tuple[int, PartitionReport]] = field(default_factory=dict)
    readings: dict[str, InputFrontier] = field(default_factory=dict)
    quiet: bool = False
    now: int = 0  # The wall time of the last round.

    def hear(self, progress: InputProgress) -> None:
        for report in progress.reports:
            self.reports[f"{report.topic}/{report.partition}"] = progress.at, report
        expected = [
            f"{topic}/{index}"
            for topic, count in progress.partitions.items()
            for index in range(count)
        ]
        if all(name in self.reports for name in expected):
            self._close_round({name: self.reports[name] for name in expected})
            self.reports = {}

    def _close_round(self, reports: dict[str, tuple[int, PartitionReport]]) -> None:
        """Trust the last round's times, now that every partition has had a say since.

        Otherwise one partition could race ahead while another, last seen idle, filled up.
        """
        now = min(at for at, _ in reports.values())
        self.now = max(self.now, now)
        readings, lagging = {}, []
        for partition, (_, report) in reports.items():
            for reading in report.readings:
                name = f"{partition}/{reading.input}"
                readings[name] = reading
                if report.lagging:
                    lagging.append(name)
        moved = {
            name for name, one in readings.items() if one.seen != self._earlier(name, one).seen
        }
        feeds = {}
        for name, reading in readings.items():
            feed = feeds[name] = self.watermarks.feeds.get(name) or Feed(reading.input, now, now)
            earlier = self._earlier(name, reading)
            feed.frontier = Frontier([earlier.time] * 2, earlier.seen)
            awaited = not reading.seen and now - feed.awaited_from < FIRST_WORD_WITHIN
            if name in moved or (moved and awaited):
                feed.heard_at = now
        self.watermarks.feeds, self.readings = feeds, readings
        self.watermarks.update(now, lagging)
        self.quiet = not lagging and all(now - one.heard_at >= IDLE_AFTER for one in feeds.values())

    def _earlier(self, name: str, reading: InputFrontier) -> InputFrontier:
        return self.readings.get(name, InputFrontier(reading.input, seen=0, time=0))
