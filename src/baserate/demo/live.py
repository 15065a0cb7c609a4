"""`baserate demo --live`: the demo's story, sped up until it reaches the present."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from baserate.arrays import Ints
from baserate.config import Config
from baserate.config.time import DAY, HOUR, SECOND
from baserate.demo.simulation import MODEL, Stream, simulate
from baserate.demo.story import DAYS, PER_DAY, SHIFTS, planted
from baserate.errors import BaserateError
from baserate.runtime.embedded.serve import started
from baserate.runtime.http.client import Client
from baserate.runtime.process import await_stop, wall_time
from baserate.runtime.produce.feed import Pace, Sink, produce
from baserate.runtime.produce.to_kafka import KafkaSink
from baserate.runtime.produce.to_serve import ServeSink

# Up to here the stream only builds the reference, so it is sent at once.
QUIET_DAYS = 28
# Once the story has reached the present, traffic goes on in real time for this long.
DAYS_AHEAD = 7


class CatchingUp(Pace):
    """Never ahead of the wall clock, as a live monitor refuses events from the future."""

    def due(self, times: Ints) -> int:
        return min(super().due(times), int(np.searchsorted(times, wall_time(), side="right")))


def story_until_today(seed: int) -> Stream:
    """The same all day, so that traffic which is sent again counts once."""
    start = (wall_time() // DAY - DAYS) * DAY
    return simulate(DAYS + DAYS_AHEAD, PER_DAY, shifts=SHIFTS, seed=seed, start=start)


def serve_with_traffic(
    stream: Stream, port: int, hours_a_second: float, stop: threading.Event
) -> None:
    config = stream.config
    with (
        tempfile.TemporaryDirectory(prefix="baserate-") as folder,
        started(config, Path(folder), port=port) as (monitor, url),
        ThreadPoolExecutor(1) as thread,
    ):
        running = thread.submit(monitor.run)
        running.add_done_callback(lambda _: stop.set())
        try:
            print(f"Watch at {url}, and stop with Ctrl-C.", flush=True)
            with closing(ServeSink(Client(url, config.http.token_to("send")))) as sink:
                send_traffic(stream, sink, hours_a_second, stop)
            await_stop(stop)
        finally:
            monitor.stop()
        running.result()


def send_to_kafka(
    stream: Stream, config: Config, hours_a_second: float, stop: threading.Event
) -> None:
    if config.kafka is None or MODEL not in config.models:
        raise BaserateError(f"the demo's traffic needs a `kafka` section and a model named {MODEL}")
    with closing(KafkaSink(config.kafka)) as sink:
        send_traffic(stream, sink, hours_a_second, stop)


def send_traffic(stream: Stream, sink: Sink, hours_a_second: float, stop: threading.Event) -> None:
    for shift in stream.shifts:
        print(f"Planted {planted(stream, shift)}")
    minutes = (DAYS - QUIET_DAYS) * 24 / hours_a_second / 60
    print(f"The traffic reaches the present in about {minutes:.1f} minutes.", flush=True)
    pace = CatchingUp(hours_a_second * HOUR / SECOND, stream.time_of(QUIET_DAYS))
    with tempfile.TemporaryDirectory(prefix="baserate-") as folder:
        decisions, labels = stream.write(Path(folder))
        produce(stream.config, [str(decisions)], [str(labels)], sink, pace, stop)
