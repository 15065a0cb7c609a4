"""What `baserate serve` costs, in CPU time of its whole process, which Linux's /proc tells.

python -m benchmarks.serve [bulk] [small] [idle] [scrape] [fresh] [year]
"""

import json
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baserate.config.time import DAY, HOUR
from baserate.demo.simulation import simulate
from baserate.runtime.embedded.monitor import Monitor
from baserate.runtime.http.ingest import Upload
from baserate.runtime.process import folder_bytes, wall_time
from benchmarks.meter import cpu_seconds, heap_bytes
from tests.serve.driving import in_turns
from tests.support.serve import Api, Serve, json_lines


@contextmanager
def running(settings):
    with tempfile.TemporaryDirectory() as folder, Serve(settings, folder) as serve:
        yield serve


def posts(stream, every):
    """Each period's decisions, then its labels, with the period's end."""
    for name, table in in_turns(stream, every):
        period = (table["ts"][0].value - stream.start) // every
        yield name, json_lines(table), stream.start + (period + 1) * every


def live_records(count):
    """A week of history that ends now, so that there are windows to work out, and more to come."""
    stream = simulate(8, 20_000, start=wall_time() // HOUR * HOUR - 8 * DAY)
    return stream, stream.decisions[:count].to_pylist()


def as_of_now(record, id):
    return record | {"id": f"live-{id}", "ts": datetime.now(UTC)}


def load(serve, stream):
    for name, body, _ in posts(stream, DAY):
        serve.api.post(f"/v1/{name}", content=body).raise_for_status()
    serve.api.read("models")


def bulk():
    """Posts of about 12,000 records, with a label for every decision, detection on."""
    stream = simulate(4, 300_000, label_negatives=True, horizon_days=1, reference_days=2)
    with running(stream.settings) as serve:
        before, events = cpu_seconds(serve.process.pid), 0
        for name, body, _ in posts(stream, HOUR):
            events += serve.api.post(f"/v1/{name}", content=body).json()["accepted"]
        serve.api.read("models")
        return {
            "events": events,
            "per_cpu_second": round(events / (cpu_seconds(serve.process.pid) - before)),
        }


def small():
    """One record to a post, from one client and from many."""
    stream, records = live_records(3_000)
    found = {}
    with running(stream.settings) as serve:
        for clients in (1, 32):

            def send(client, clients=clients):
                with Api(serve.url) as api:
                    for id in range(client, len(records), clients):
                        api.ingest("decisions", [as_of_now(records[id], f"{clients}-{id}")])

            before = cpu_seconds(serve.process.pid)
            with ThreadPoolExecutor(clients) as pool:
                list(pool.map(send, range(clients)))
            serve.api.read("models")
            spent = cpu_seconds(serve.process.pid) - before
            found[f"posts_per_cpu_second_{clients}_clients"] = round(len(records) / spent)
    return found


def idle(seconds=30):
    """With no events, and at 10 a second; and what one scrape of changed figures adds."""
    stream, records = live_records(10)
    found = {}
    with running(stream.settings) as serve:
        load(serve, stream)
        time.sleep(15)
        serve.api.get("/metrics")
        for name, size, each in (("none", 0, 1), ("1_post_of_10", 10, 1), ("10_posts_of_1", 1, 10)):
            before, began = cpu_seconds(serve.process.pid), time.monotonic()
            for tick in range(seconds * each):
                if size:
                    some = [as_of_now(records[id], f"{name}-{tick}-{id}") for id in range(size)]
                    serve.api.ingest("decisions", some)
                time.sleep(max(0, began + (tick + 1) / each - time.monotonic()))
            share = (cpu_seconds(serve.process.pid) - before) / (time.monotonic() - began)
            found[f"percent_of_a_core_{name}"] = round(100 * share, 2)
        before = cpu_seconds(serve.process.pid)
        serve.api.get("/metrics").raise_for_status()
        found["cpu_seconds_a_scrape"] = round(cpu_seconds(serve.process.pid) - before, 2)
    return found


def scrape():
    """Wall seconds from a post until /metrics shows it, and for one scrape."""
    found = {}
    for segments in (6, 10_000):
        stream, records = live_records(1)
        if segments > 6:
            shop = np.random.default_rng(0).integers(segments, size=len(stream.decisions))
            column = pc.make_struct(pa.array(shop), field_names=["shop"])
            decisions = stream.decisions.drop_columns("segments").append_column("segments", column)
            stream.settings["models"]["fraud"]["segments"] = ["shop"]
            stream = type(stream)(**vars(stream) | {"decisions": decisions})
        with running(stream.settings) as serve:
            load(serve, stream)
            serve.api.get("/metrics")
            scrapes, delays = [], []
            for id in range(10):
                began = time.monotonic()
                serve.api.ingest("decisions", [as_of_now(records[0], id)])
                wanted = len(stream.decisions) + id + 1
                while decisions_shown(answer := serve.api.get("/metrics")) < wanted:
                    scrapes.append(answer.elapsed.total_seconds())
                    assert time.monotonic() - began < 120, "the post never showed"
                    time.sleep(0.2)
                scrapes.append(answer.elapsed.total_seconds())
                delays.append(time.monotonic() - began)
        found[f"{segments}_segments"] = {
            "median_scrape": round(np.median(scrapes), 3),
            "longest_scrape": round(max(scrapes), 3),
            "longest_delay": round(max(delays), 2),
        }
    return found


def fresh(per_second=80_000):
    """Wall seconds from sending a post until /metrics shows it, at about half of full load."""
    stream = simulate(4, 300_000, label_negatives=True, horizon_days=1, reference_days=2)
    sent, delays = [], []

    def send(serve, bodies):
        began, events, decisions = time.monotonic(), 0, 0
        for name, body, _ in bodies:
            time.sleep(max(0, began + events / per_second - time.monotonic()))
            at, accepted = (
                time.monotonic(),
                serve.api.post(f"/v1/{name}", content=body).json()["accepted"],
            )
            events += accepted
            if name == "decisions":
                decisions += accepted
                sent.append((decisions, at))
        return events / (time.monotonic() - began)

    with running(stream.settings) as serve, ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send, serve, list(posts(stream, HOUR)))
        while not sending.done() or len(delays) < len(sent):
            time.sleep(0.5)
            shown = decisions_shown(serve.api.get("/metrics"))
            delays += [time.monotonic() - at for count, at in sent[len(delays) :] if count <= shown]
    return {
        "events_per_second": round(sending.result()),
        "p99": round(np.quantile(delays, 0.99), 2),
    }


def decisions_shown(answer):
    found = re.search(r"^baserate_decisions_total\S* (\S+)$", answer.text, re.MULTILINE)
    return float(found[1]) if found else 0


def year(days=540, per_day=5_000):
    """The monitor in this process, on a simulated wall clock: MB by day of the stream."""
    stream, now, found = simulate(days, per_day), [0], {}
    now[0] = stream.start
    heap_before = heap_bytes()
    with (
        tempfile.TemporaryDirectory() as name,
        closing(Monitor(stream.config, Path(name), "", lambda: now[0])) as monitor,
    ):
        monitor.restore()
        for input, body, now[0] in posts(stream, DAY):
            monitor.submit(Upload(input, body, "")).result()
            if input == "labels":
                monitor.step()
                if (day := (now[0] - stream.start) // DAY) % 60 == 0:
                    found[day] = {
                        "join": round(folder_bytes(Path(name, "join")) / 1e6, 1),
                        "folder": round(folder_bytes(Path(name)) / 1e6, 1),
                        "heap_growth": round((heap_bytes() - heap_before) / 1e6),
                    }
    return found


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bulk, small, idle, scrape, fresh, year)}
    for chosen in sys.argv[1:] or parts:
        print(json.dumps({chosen: parts[chosen]()}), flush=True)
