"""Strikes real workers on a real broker with seeded faults, and compares the result with replay."""

import argparse
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from random import Random

from kafka import KafkaConsumer, TopicPartition

from tests.chaos.faults import Faults
from tests.chaos.on_call import ANSWERED, OnCall, model_beside
from tests.kafka.fleet import Fleet, eventually
from tests.kafka.history import History, outline
from tests.kafka.receiver import Receiver
from tests.kafka.rolling import GUEST, place_of
from tests.support.kafka import Broker

# Each fault has its share of the stream, sent in this many bursts while it strikes.
BURSTS = 6
BURST_EVERY_SECONDS = 0.4
# The receiver is down for this middle part of the faults: minutes, in a full run.
OUTAGE = (0.4, 0.8)


@dataclass
class Outcome:
    survived: int
    lost: int
    doubled: int
    problems: list[str]

    def __str__(self):
        compared = "incidents, triggers, calibrators, thresholds, commands, rejects and webhooks"
        verdict = "; ".join(self.problems) or f"{compared} all agree"
        counts = f"{self.lost} events lost, {self.doubled} doubled"
        return f"chaos: {self.survived} faults survived, {counts}; {verdict}"


def run(folder, history, count, seed, say=print):
    with Broker(folder / "broker") as broker, Receiver() as receiver:
        models = history.settings["models"]
        models = models | {ANSWERED: model_beside(models["fraud"])}
        log = {"url": receiver.url, "history": True, "models": list(models)}
        settings = {"models": models, "webhooks": {"log": log}}
        timing = {"session_timeout": "4s", "checkpoint_every": "2s"}
        with Fleet(broker.servers, folder, settings, "tests.chaos.rigged", **timing) as fleet:
            faults = Faults(fleet, broker, OnCall(fleet, history.events[0][0]), Random(seed))
            fleet.add()
            fleet.add()
            survived = strike(faults, history, receiver, count, say)
            problems = disagreements(faults, history, receiver)
            return Outcome(survived, *history.lost_and_doubled(replayed_daily(fleet)), problems)


def strike(faults, history, receiver, count, say):
    """A fault is survived once all that was sent up to its end has been counted."""
    fleet, started = faults.fleet, time.monotonic()
    parts = history.parts(count * (BURSTS + 1))
    bursts = (list(faults.on_call.with_copies(part)) for part in parts)
    # Some days go first, so that the first fault may already find an incident to answer.
    fleet.send(list(chain.from_iterable(islice(bursts, count))))

    def feed():
        for burst in islice(bursts, BURSTS):
            fleet.send(burst)
            time.sleep(BURST_EVERY_SECONDS)

    def has_caught_up():
        for worker in fleet.workers:
            # A mapped file cut short in mid-read kills the process; a supervisor would restart it.
            if worker.process.poll() == -signal.SIGBUS:
                worker.start()
            assert worker.process.poll() in (None, 0), worker.log.read_text()[-3000:]
        excess = fleet.decisions_counted() - fleet.decisions_sent
        assert excess <= 0, f"fault {number} doubled {excess} decisions"
        return excess == 0

    deck = chain.from_iterable(faults.deck() for _ in repeat(None))
    with ThreadPoolExecutor(1) as feeder:
        for number, fault in enumerate(islice(deck, count), 1):
            receiver.is_down = OUTAGE[0] < number / count <= OUTAGE[1]
            feeding = feeder.submit(feed)
            if fault == faults.restart_broker:
                # The workers are still busy with it. Half a burst held up by the outage would be
                # late, and so miss its hour's verdict, as it should.
                feeding.result()
            done = fault()
            feeding.result()
            eventually(has_caught_up, f"the workers to get over fault {number}, {done}")
            down = ", receiver down" if receiver.is_down else ""
            say(f"{number:3} {time.monotonic() - started:5.0f} s  {done}{down}")
    receiver.is_down = False
    return number


def replayed_daily(fleet):
    return fleet.daily().drop(ANSWERED, level="model")


def is_trimmed(faults):
    rows = TopicPartition(faults.fleet.topics.rows, 0)
    with closing(KafkaConsumer(bootstrap_servers=faults.broker.servers)) as consumer:
        return consumer.beginning_offsets([rows])[rows] > 0


def disagreements(faults, history, receiver):
    fleet, guest, on_call = faults.fleet, faults.guest, faults.on_call

    def published(topic):
        return [line for line in fleet.published(topic) if line["model"] not in (GUEST, ANSWERED)]

    def rejected():
        places = map(place_of, fleet.published(fleet.topics.rejected))
        return Counter(place for place in places if place not in guest.doubtful)

    def is_delivered():
        """A repeat under another id would show here as a second line."""
        answered = on_call.lines(fleet.topics.alerts) + on_call.lines(fleet.topics.triggers)
        return outline(receiver.lines("/")) == outline(history.alerts + history.triggers + answered)

    # The first decision is long forgotten, so it must be refused, and not taken for a new one.
    faults.poisoned.append(fleet.send_raw("decisions", history.events[0][-1]))
    checks = {
        "daily rows": lambda: history.agrees_with(replayed_daily(fleet)),
        "incidents": lambda: outline(published(fleet.topics.alerts)) == outline(history.alerts),
        "triggers": lambda: outline(published(fleet.topics.triggers)) == outline(history.triggers),
        "calibrators or thresholds": lambda: history.has_the_fixes_of(
            published(fleet.topics.triggers)
        ),
        "commands": on_call.is_accounted_for,
        "rejects": lambda: rejected() == Counter(faults.poisoned),
        "webhooks": is_delivered,
    }
    with suppress(AssertionError):
        eventually(lambda: all(check() for check in checks.values()), "the end")
    if guest.is_configured:
        guest.await_accounted_for()
    problems = [f"{name} differ" for name, check in checks.items() if not check()]
    for fix in ("calibrator", "threshold"):
        if not any(trigger[fix] for trigger in history.triggers):
            problems.append(f"the stream gave no {fix} to compare")
    problems += ["the log of rows was never trimmed"] * (not is_trimmed(faults))
    return problems + ["the receiver's outage met no delivery"] * (not receiver.refusals)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="Keep the logs and data here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="baserate-chaos-") as scratch:
        folder = options.folder or Path(scratch)
        history = History(folder / "history", days=48, per_day=3000, seed=options.seed)
        outcome = run(folder, history, options.faults, options.seed)
    print(outcome)
    return bool(outcome.lost or outcome.doubled or outcome.problems)


if __name__ == "__main__":
    sys.exit(main())
