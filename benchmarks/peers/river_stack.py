"""The usual Python stack: `json.loads`, a dict, and river's metrics, one event at a time.

python river_stack.py kafka SERVERS DECISIONS LABELS
    Each line of its input is a number of events. Once it has had that many, it prints its counts.
python river_stack.py files DECISIONS LABELS
    Also keeps an ADWIN per feature and segment, and prints its counts at the end.
"""

import heapq
import json
import sys
from collections import defaultdict
from operator import itemgetter
from pathlib import Path

from river import drift, metrics


class Segment:
    def __init__(self):
        self.decisions = self.drifts = 0
        # Precision and recall are both read from this one matrix.
        self.confusion = metrics.ConfusionMatrix()
        self.log_loss = metrics.LogLoss()
        self.detectors = defaultdict(drift.ADWIN)

    def counts(self):
        cells = [
            int(self.confusion[label][alert]) for label in (False, True) for alert in (False, True)
        ]
        return [self.decisions, *cells]


class Loop:
    def __init__(self, detect):
        self.detect = detect
        self.decisions, self.labels = {}, {}
        self.segments = defaultdict(Segment)

    def take(self, event):
        id = event["id"]
        if "label" in event:
            if id in self.labels:
                return
            self.labels[id] = bool(event["label"])
        elif id in self.decisions:
            return
        else:
            self.decisions[id] = self.decide(event)
        if id in self.decisions and id in self.labels:
            (score, alert, segments), label = self.decisions[id], self.labels[id]
            for segment in segments:
                segment.confusion.update(label, alert)
                segment.log_loss.update(label, score)

    def decide(self, event):
        names = ["all", *(f"{field}={value}" for field, value in event["segments"].items())]
        segments = tuple(self.segments[name] for name in names)
        for segment in segments:
            segment.decisions += 1
            if self.detect:
                for feature, value in event["features"].items():
                    detector = segment.detectors[feature]
                    detector.update(value)
                    segment.drifts += detector.drift_detected
        return event["score"], event["action"] != "allow", segments

    def report(self):
        print(json.dumps({name: one.counts() for name, one in self.segments.items()}), flush=True)


def from_kafka(servers, *topics):
    from kafka import KafkaConsumer

    loop, taken = Loop(detect=False), 0
    with KafkaConsumer(
        *topics,
        bootstrap_servers=servers,
        group_id=f"{topics[0]}-loop",
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=5_000,
        max_poll_interval_ms=3_600_000,
    ) as consumer:
        for line in sys.stdin:
            while taken < int(line):
                for records in consumer.poll(500).values():
                    taken += len(records)
                    for record in records:
                        loop.take(json.loads(record.value))
            loop.report()


def from_files(decisions, labels):
    loop = Loop(detect=True)
    with Path(decisions).open() as first, Path(labels).open() as second:
        inputs = map(json.loads, first), map(json.loads, second)
        for event in heapq.merge(*inputs, key=itemgetter("ts")):
            loop.take(event)
    loop.report()


if __name__ == "__main__":
    {"kafka": from_kafka, "files": from_files}[sys.argv[1]](*sys.argv[2:])
