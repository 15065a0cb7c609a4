"""The contenders that read Kafka, and the race that times any of them."""

import hashlib
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from benchmarks.meter import Cost, cpu_seconds, cpu_seconds_at_exit
from benchmarks.stream import counts_of, run_together, times_of
from tests.kafka.fleet import Worker
from tests.support.kafka import CACHE, COPY_JARS, QUICK_JVM, Broker, create_topics

PEERS = Path(__file__).with_name("peers")
PARTITIONS = 4
PRODUCER_BATCH_BYTES = 256 << 10
PATIENCE_SECONDS = 1_800
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
_SLICE_ROWS = 100_000


def java(main, *arguments, options=()):
    """The command for one of the Java programs, which are built on first use."""
    pom, sources = PEERS / "streams/pom.xml", sorted(PEERS.glob("streams/*.java"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in (pom, *sources))).hexdigest()
    built = CACHE / f"streams-{digest[:8]}"
    if not (built / f"{main}.class").exists():
        copy = [COPY_JARS, "-DincludeScope=runtime", f"-DoutputDirectory={built}"]
        subprocess.run(["mvn", "-q", "-B", "-f", pom, *copy], check=True, stdout=sys.stderr)
        subprocess.run(["javac", "-cp", f"{built}/*", "-d", built, *sources], check=True)
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return ["java", *options, quiet, "-cp", f"{built}:{built}/*", main, *map(str, arguments)]


@contextmanager
def running_broker():
    # The events are back-dated, so retention by time would delete them.
    properties = {"log.retention.ms": -1, "log.roll.hours": 24 * 3650}
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder, properties, jvm=("-Xmx1g", "-XX:+UseSerialGC")) as broker,
    ):
        yield broker


class Backlog:
    """A stream as two files for the loader, each in order of time: the warm-up, and the rest."""

    def __init__(self, stream, folder, batch_bytes=PRODUCER_BATCH_BYTES):
        self.stream, self._folder, self._batch_bytes = stream, folder, batch_bytes
        self._times = [times_of(table) for table in stream.tables.values()]
        self.warm_events = self.events_before(stream.warm_until)

    @cached_property
    def warm_up(self):
        return self.write("warm-up", 0, self.stream.warm_until)

    @cached_property
    def rest(self):
        return self.write("rest", self.stream.warm_until, np.iinfo(np.int64).max)

    def events_before(self, moment):
        return sum(int(np.searchsorted(times, moment)) for times in self._times)

    def write(self, name, start, end):
        path = self._folder / f"{name}.load"
        every = np.sort(np.concatenate(self._times))
        edges = np.unique(every[self.events_before(start) : self.events_before(end) : _SLICE_ROWS])
        with path.open("wb") as file:
            for span in pairwise([*edges, end]):
                file.write(run_together(self._between(*span)))
        return path

    def _between(self, start, end):
        times, records, moments = self._times, [], []
        for topic, (input, table) in enumerate(self.stream.tables.items()):
            rows = slice(*np.searchsorted(times[topic], [start, end]))
            moments.append(times[topic][rows])
            parts = [one[rows].cast(pa.binary()) for one in (table["id"], self.stream.texts[input])]
            numbers = [np.full_like(moments[-1], topic), moments[-1] // 1000]
            heads = np.column_stack([*numbers, *map(pc.binary_length, parts)]).astype(">i8")
            heads = pa.array(heads.view("V32").ravel().tolist(), pa.binary())
            records += pc.binary_join_element_wise(heads, *parts, b"").chunks
        order = np.argsort(np.concatenate(moments), kind="stable")
        return pa.concat_arrays(records).take(order)

    @contextmanager
    def held_back(self, path, servers, topics, per_second=0):
        """Readers see the file's records on exit: all at once, or at the pace given."""
        # At a pace, the loader shares the cores, and its optimising compiler would take one.
        arguments = servers, self._batch_bytes, per_second, path, *topics.values()
        command = java("Load", *arguments, options=QUICK_JVM if per_second else ())
        with subprocess.Popen(command, **PIPES) as loader:
            loader.stdout.readline()
            yield
        if loader.returncode:
            raise SystemExit("the topics could not be filled")

    def send(self, path, servers, topics, per_second=0):
        with self.held_back(path, servers, topics, per_second):
            pass


class Workers:
    """Baserate at its defaults."""

    def __init__(self, stream, servers, topics, folder, count=1, program="baserate", **kafka):
        name, config = f"{topics['decisions']}-monitor", folder / "baserate.yaml"
        self.section = {"bootstrap_servers": servers, "name": name, **topics, **kafka}
        config.write_text(yaml.safe_dump(stream.settings | {"kafka": self.section}))
        self.workers = [Worker(folder / f"data-{one}", config, program) for one in range(count)]
        for worker in self.workers:
            worker.start()

    @property
    def processes(self):
        return [worker.process for worker in self.workers]

    def await_ready(self):
        for worker in self.workers:
            worker.await_ready()

    def await_events(self, events):
        def have_counted():
            if not all(worker.running for worker in self.workers):
                raise SystemExit("".join(worker.log.read_text() for worker in self.workers))
            # The cheap question first, since asking costs the worker's time too.
            statuses = [worker.get("/v1/status").json() for worker in self.workers]
            if sum(sum(one["records"].values()) for one in statuses) < events:
                return False
            totals = self.workers[0].get("/v1/models").json()[0]["totals"]
            counted = sum(
                totals.get(one, 0) for one in ("decisions", "duplicate_decisions", "labels")
            )
            return counted + sum(sum(one["rejected"].values()) for one in statuses) >= events

        self.await_ready()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not have_counted():
            if time.monotonic() > deadline:
                raise SystemExit(f"the workers never counted {events:,} events")
            time.sleep(1)

    def counts(self):
        return counts_of(pd.DataFrame(self.workers[0].get("/v1/daily").json()))

    def stop(self):
        for process in self.processes:
            process.terminate()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class Peer:
    """A process that, told a number of events, prints its counts once it has had that many."""

    def __init__(self, command):
        self._process = subprocess.Popen(command, **PIPES)
        self.processes = [self._process]

    def await_events(self, events):
        print(events, file=self._process.stdin, flush=True)
        self._counts = json.loads(self._process.stdout.readline())

    def counts(self):
        return self._counts

    def stop(self):
        self._process.stdin.close()

    def close(self):
        self._process.kill()
        self._process.wait()


class KafkaStreams(Peer):
    JVM = ("-Xms2g", "-Xmx2g", "-XX:+UseParallelGC")

    def __init__(self, stream, servers, topics, folder):
        super().__init__(java("Job", servers, *topics.values(), folder, options=self.JVM))
        self._model = stream.settings["models"]["fraud"]

    def counts(self):
        counts = dict(self._counts)
        each = len(self._model["features"]) * (1 + len(self._model["segments"]))
        if counts.pop("features") != [each * counts["all"][0]]:
            raise SystemExit("Kafka Streams did not count every feature")
        return counts


class RiverStack(Peer):
    def __init__(self, stream, servers, topics, folder):
        super().__init__(
            [sys.executable, PEERS / "river_stack.py", "kafka", servers, *topics.values()]
        )


@contextmanager
def entered(contender, stream, broker, **options):
    """The contender, started on new topics; and those topics."""
    topics = create_topics(broker.servers, decisions=PARTITIONS, labels=PARTITIONS)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        entrant = contender(stream, broker.servers, topics, folder, **options)
        yield stack.enter_context(closing(entrant)), topics


def spent(entrant):
    return sum(cpu_seconds(process.pid) for process in entrant.processes)


def race(contender, backlog, broker, **options):
    """The cost of all that follows the warm-up. A clean stop counts, so no work is put off."""
    stream = backlog.stream
    with entered(contender, stream, broker, **options) as (entrant, topics):
        backlog.send(backlog.warm_up, broker.servers, topics)
        entrant.await_events(backlog.warm_events)
        with backlog.held_back(backlog.rest, broker.servers, topics):
            before, broker_before, began = spent(entrant), cpu_seconds(broker.pid), time.monotonic()
        entrant.await_events(stream.events)
        working, wall = spent(entrant) - before, time.monotonic() - began
        broker_cpu = cpu_seconds(broker.pid) - broker_before
        stream.check(contender.__name__, entrant.counts())
        checked = spent(entrant)
        entrant.stop()
        stopping = sum(map(cpu_seconds_at_exit, entrant.processes)) - checked
    return Cost(stream.events - backlog.warm_events, working + stopping, wall, broker_cpu)
