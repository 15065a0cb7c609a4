"""The light client's cost in microseconds: `python -m benchmarks.client`."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from baserate_client import Calibrator, Client, Serve
from baserate_client.kafka import Kafka
from benchmarks.on_kafka import running_broker
from tests.support import serve
from tests.support.kafka import create_topics

BURSTS, CALLS = 20, 5_000
SEGMENTS = {"region": "eu", "device": "web", "channel": "card"}
FEATURES = {f"x{index}": index / 7 for index in range(12)}
MODEL = {"labels": {"horizon": "1d", "missing": "negative"}, "segments": list(SEGMENTS)}


def decide(client, id):
    client.log_decision(id, 0.0123, action="allow", segments=SEGMENTS, features=FEATURES)


def cost(destination):
    """In the caller's thread by the wall clock, and in the whole process by its CPU time."""
    client, waits, cpu = Client(destination, timeout=120), [], time.process_time()
    for burst in range(BURSTS):
        for id in [f"payment-{burst}-{call}" for call in range(CALLS)]:
            began = time.perf_counter()
            decide(client, id)
            waits.append(time.perf_counter() - began)
        client.flush()
    cpu = time.process_time() - cpu
    client.close()
    if client.counts.sent != len(waits):
        raise SystemExit(f"not all were sent: {client.counts}")
    median, p99 = np.quantile(waits, [0.5, 0.99])
    return in_microseconds(median=median, p99=p99, mean=np.mean(waits), cpu=cpu / len(waits))


def calibrating():
    calibrator = Calibrator(np.linspace(0, 1, 200), np.linspace(0, 0.5, 200))
    began = time.process_time()
    for _ in range(BURSTS * CALLS):
        calibrator(0.0123)
    return in_microseconds(cpu=(time.process_time() - began) / (BURSTS * CALLS))


def in_microseconds(**seconds):
    return {name: round(one * 1e6, 1) for name, one in seconds.items()}


if __name__ == "__main__":
    costs = {"calibrator": calibrating()}
    with tempfile.TemporaryDirectory() as folder:
        with serve.Serve({"models": {"fraud": MODEL}}, Path(folder)) as monitor:
            costs["serve"] = cost(Serve(monitor.url))
        with running_broker() as broker:
            topics = create_topics(broker.servers, decisions=4)
            costs["kafka"] = cost(Kafka(broker.servers, **topics))
    print(json.dumps(costs))
