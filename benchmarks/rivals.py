"""Baserate side by side with what a team would use instead."""

import json
import subprocess
import sys

from benchmarks.meter import Cost, run
from benchmarks.on_kafka import (
    PEERS,
    Backlog,
    KafkaStreams,
    RiverStack,
    Workers,
    race,
    running_broker,
)
from benchmarks.stream import make_stream
from benchmarks.ways_in import (
    parse_alone,
    through_api,
    through_replay,
    through_river_loop,
    through_serve,
    write_files,
)
from tests.support.kafka import CACHE

NANNYML = ("nannyml==0.13.1", "statsmodels")  # It imports the second without requiring it.


def shown(name, cost):
    print(f"{name}: {json.dumps(cost.summary())}", flush=True)
    return cost


def times_faster(ours, theirs):
    return round(ours.rate / theirs.rate, 2)


def headline(folder, decisions=2_500_000, days=10):
    """A worker against Kafka Streams and the usual Python stack; then each other way in."""
    stream = make_stream(decisions, days)
    backlog = Backlog(stream, folder)
    costs = {}
    with running_broker() as broker:
        # A shared machine's speed drifts, so the short run comes before and after each long one.
        ours = [shown("worker", race(Workers, backlog, broker))]
        for name, peer in {"kafka_streams": KafkaStreams, "river_stack": RiverStack}.items():
            costs[name] = shown(name, race(peer, backlog, broker))
            ours.append(shown("worker", race(Workers, backlog, broker)))
    costs["worker"] = shown("worker, in all", Cost.total(ours))
    costs["replay"] = shown("replay", through_replay(stream, folder))
    costs["serve"] = shown("serve", through_serve(stream, folder))
    costs["python_api"] = shown("python_api", through_api(stream))
    floors = {name: shown(f"{name} alone", cost) for name, cost in parse_alone(stream).items()}
    worker = costs["worker"]
    return {
        "vs_kafka_streams": times_faster(worker, costs["kafka_streams"]),
        "vs_river_stack": times_faster(worker, costs["river_stack"]),
        "cpu_over_parsing_alone": {name: times_faster(one, worker) for name, one in floors.items()},
        "events_per_cpu_second": {name: round(cost.rate) for name, cost in costs.items()},
        "decisions": decisions,
    }


def river_loop(folder, decisions=1_000_000, days=10):
    """`replay` of JSON Lines against a loop with river's metrics and ADWINs."""
    stream = make_stream(decisions, days)
    ours = shown("replay", through_replay(stream, folder))
    theirs = shown("river loop", through_river_loop(stream, folder))
    return {"vs_river_loop": times_faster(ours, theirs)}


def nannyml(folder, decisions=1_000_000, days=40):
    """`replay` of Parquet against NannyML's drift, CBPE and realised metrics."""
    environment = CACHE / "nannyml"  # It pins libraries older than ours.
    if not (environment / "bin/nml").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", *NANNYML], check=True)
    stream = make_stream(decisions, days)
    ours = shown("replay", through_replay(stream, folder, "parquet"))
    (config := folder / "settings.json").write_text(json.dumps(stream.settings))
    script = [PEERS / "nannyml_run.py", *write_files(stream, folder, "parquet"), config]
    theirs, printed = run([environment / "bin/python", *script], stream.events)
    stream.check("NannyML", json.loads(printed))
    return {"vs_nannyml": times_faster(ours, shown("NannyML", theirs))}
