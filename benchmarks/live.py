"""A running worker: how soon events show, what a second one or a restore costs, idling, ageing."""

import json
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
from kafka import KafkaProducer

from baserate.config.kafka import Kafka
from baserate.config.time import DAY
from baserate.runtime.kafka.client.group import read_range
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.process import folder_bytes, wall_time
from benchmarks.meter import Cost, heap_bytes
from benchmarks.on_kafka import Backlog, Workers, entered, race, running_broker, spent
from benchmarks.rivals import shown, times_faster
from benchmarks.stream import START, make_stream, times_of

# Waiting for the next scrape counts as delay. More often, and scraping is most of the load.
LOOK_EVERY_SECONDS = 0.5
SCRAPE_EVERY_SECONDS = 15
IDLE_SECONDS = 30
MEASURE_EVERY_DAYS = 60
SETTLE_SECONDS = 12


def latency(folder, decisions=1_000_000, days=4):
    """From an event's turn to be sent until /metrics counts it, at half of a worker's full load."""
    stream = make_stream(decisions, days)
    backlog = Backlog(stream, folder)
    with running_broker() as broker:
        full = shown("full load", race(Workers, backlog, broker))
        pace = round(full.events / max(full.wall_seconds, full.cpu_seconds) / 2)
        with entered(Workers, stream, broker) as (workers, topics), ThreadPoolExecutor() as pool:
            backlog.send(backlog.warm_up, broker.servers, topics)
            workers.await_events(backlog.warm_events)
            with backlog.held_back(backlog.rest, broker.servers, topics, pace):
                watching = pool.submit(_watch, workers.workers[0], decisions)
            seconds, counted = np.array(watching.result()).T
    # The nth decision has shown once n are counted.
    every = np.sort(np.concatenate([times_of(table) for table in stream.tables.values()]))
    decided = np.unique(times_of(stream.decisions))
    due = (np.searchsorted(every, decided) - backlog.warm_events) / pace
    delays = (seconds[np.searchsorted(counted, np.arange(len(decided)) + 1)] - due)[due >= 0]
    p50, p99 = np.quantile(delays, [0.5, 0.99]).round(2).tolist()
    return {"events_a_second": pace, "p50_seconds": p50, "p99_seconds": p99}


def _watch(worker, decisions):
    began, seen = time.monotonic(), [(0.0, 0.0)]
    while seen[-1][1] < decisions:
        time.sleep(LOOK_EVERY_SECONDS)
        counted = worker.metric("baserate_decisions_total")
        seen.append((time.monotonic() - began, counted))
    return seen


def second_worker(folder, decisions=1_000_000, days=4):
    """The CPU time of two workers together, against one's, for the same events."""
    backlog = Backlog(make_stream(decisions, days), folder)
    with running_broker() as broker:
        # In an order that cancels a drift in the machine's speed.
        counts = (1, 2, 2, 1)
        costs = [shown(f"{n} running", race(Workers, backlog, broker, count=n)) for n in counts]
    return {"cpu_of_two_over_one": times_faster(Cost.total(costs[::3]), Cost.total(costs[1:3]))}


def restore(folder, decisions=1_000_000, days=4):
    """From a worker's start until it is ready, with its disk and without."""
    stream, found = make_stream(decisions, days), {}
    backlog = Backlog(stream, folder)
    with running_broker() as broker, entered(Workers, stream, broker) as (workers, topics):
        for path in (backlog.warm_up, backlog.rest):
            backlog.send(path, broker.servers, topics)
        workers.await_events(stream.events)
        (worker,) = workers.workers
        for disk in ("warm", "empty"):
            worker.stop()
            if disk == "empty":
                shutil.rmtree(worker.folder)
            began = time.monotonic()
            worker.start().await_ready()
            took = time.monotonic() - began
            found[f"{disk}_disk"] = {"seconds": round(took, 1), "cpu_seconds": spent(workers)}
            stream.check("the restored worker", workers.counts())
    return found


def idle(folder, decisions=100_000, days=10):
    """A worker's share of a core, with no events and with 10 a second, while it is scraped."""
    now = wall_time()
    stream, found = make_stream(decisions, days, start=now - days * DAY), {}
    stream = replace(stream, labels=stream.labels.filter(times_of(stream.labels) < now))
    backlog, record = Backlog(stream, folder), json.loads(stream.texts["decisions"][0].as_py())
    with (
        running_broker() as broker,
        entered(Workers, stream, broker) as (workers, topics),
        KafkaProducer(bootstrap_servers=broker.servers) as producer,
    ):
        for path in (backlog.warm_up, backlog.rest):
            backlog.send(path, broker.servers, topics)
        workers.await_events(stream.events)
        time.sleep(SCRAPE_EVERY_SECONDS)  # The history's last hours are judged once it is quiet.
        for per_second in (0, 10):
            before, began = spent(workers), time.monotonic()
            for second in range(IDLE_SECONDS):
                if second % SCRAPE_EVERY_SECONDS == SCRAPE_EVERY_SECONDS // 2:
                    workers.workers[0].get("/metrics")
                for number in range(per_second):
                    own = {"id": f"live-{second}-{number}", "ts": datetime.now(UTC).isoformat()}
                    producer.send(topics["decisions"], json.dumps(record | own).encode())
                    time.sleep(1 / (per_second + 1))
                time.sleep(max(0, began + second + 1 - time.monotonic()))
            share = (spent(workers) - before) / (time.monotonic() - began)
            found[f"percent_of_a_core_at_{per_second}_a_second"] = round(100 * share, 2)
        workers.await_events(stream.events + 10 * IDLE_SECONDS)
    return found


def year(folder, decisions=2_700_000, days=540):
    """MB of a worker's heap, disk and topics, by day of a steady stream with a 7-day horizon."""
    start, found = START - days * DAY, {}  # Kafka refuses the future.
    stream = make_stream(decisions, days, start=start, horizon=7)
    backlog = Backlog(stream, folder)
    hurried = {"program": "benchmarks.hurried", "checkpoint_every": "3s"}
    with running_broker() as broker, entered(Workers, stream, broker, **hurried) as entry:
        workers, topics = entry
        (worker,) = workers.workers
        for day in range(MEASURE_EVERY_DAYS, days + 1, MEASURE_EVERY_DAYS):
            # The last day goes apart, since rows are cleared out as later ones arrive.
            for first, last in pairwise((day - MEASURE_EVERY_DAYS, day - 1, day)):
                part = backlog.write("part", start + first * DAY, start + last * DAY)
                backlog.send(part, broker.servers, topics)
                workers.await_events(backlog.events_before(start + last * DAY))
                time.sleep(SETTLE_SECONDS)
            sizes = {"heap": heap_bytes(worker.process.pid), "disk": folder_bytes(worker.folder)}
            sizes |= _bytes_kept(Kafka.model_validate(workers.section))
            found[day] = {name: round(size / 1e6, 1) for name, size in sizes.items()}
    return found


def _bytes_kept(kafka):
    topics, kept = Topics(kafka), Counter()
    for partition in topics.written:
        if partition.topic in (topics.rows, topics.changes, topics.snapshots):
            name = partition.topic.rpartition("-")[2]
            kept[name] += sum(len(value) for _, value in read_range(kafka, partition))
    return kept
