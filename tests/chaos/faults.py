"""The faults. Each strikes a running fleet, undoes what an operator would, and says what it did."""

import resource
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from random import Random

import httpx

from baserate.config.time import SECOND
from tests.chaos.rigged import STEPS
from tests.kafka.fleet import Fleet, eventually
from tests.kafka.rolling import NARROW, OTHER, WIDE, Guest
from tests.support.kafka import Broker

MOST_WORKERS = 3
POISON = [None, b"", b'{"id": "torn', b"\xff\xfe\x00", b"[" * 50_000, b'{"id": "x", "score": 7}']


@dataclass
class Faults:
    fleet: Fleet
    broker: Broker
    chance: Random
    poisoned: list = field(default_factory=list)
    commands: list = field(default_factory=list)

    def __post_init__(self):
        self.guest = Guest(self.fleet)
        # Added; removed, and back with more features and segments; then with others.
        self._rollouts = cycle([[NARROW], [None, WIDE], [OTHER]])
        # In turn, so that a long run reaches every step with each signal.
        self._kill_steps, self._freeze_steps = (
            cycle(self.chance.sample(list(STEPS), len(STEPS))) for _ in range(2)
        )

    def deck(self):
        """Every kind once, then those that have steps to cover again."""
        kinds = [
            self.kill,
            self.kill_in_a_commit,
            self.kill_in_a_command,
            self.freeze,
            self.restart_broker,
            self.rebalance,
            self.damage_a_file,
            self.fill_the_disk,
            self.poison,
            self.reconfigure,
        ]
        again = [self.reconfigure, self.kill_in_a_commit, self.lose_the_disk, self.rebalance]
        return self.chance.sample(kinds, len(kinds)) + again

    def kill(self):
        time.sleep(self.chance.uniform(0, 2))
        worker = self._victim()
        worker.stop(signal.SIGKILL)
        worker.start()
        return "kill -9"

    def kill_in_a_commit(self):
        worker, step = self._trap(next(self._kill_steps), "SIGKILL")
        worker.process.wait()
        worker.start()
        return f"kill -9 {step}"

    def kill_in_a_command(self):
        """Each is sent until it is answered. None changes a verdict, so replay still compares."""
        model = self.chance.choice(list(self.fleet.settings["models"]))
        note, silence, undo = (f"c{len(self.commands) + one}" for one in range(3))
        posts = [
            ("/v1/notes", {"id": note, "note": "A deploy"}),
            ("/v1/silences", {"id": silence, "start": "2100-01-01", "for": "1h"}),
            (f"/v1/commands/{silence}/undo", {"id": undo}),
        ]
        asked, victim = self._victim(), self._victim()

        def send(path, body):
            post = partial(httpx.post, asked.url + path, json=body | {"model": model}, timeout=30)
            eventually(lambda: post().is_success, f"{path} to be answered")

        with ThreadPoolExecutor(1) as sender:
            sent = [sender.submit(send, *post) for post in posts]
            # Within the second or so that the next command takes.
            sent[self.chance.randrange(2)].result()
            time.sleep(self.chance.uniform(0, 0.3))
            victim.stop(signal.SIGKILL)
            victim.start()
            for one in sent:
                one.result()
        self.commands += [(note, False), (silence, True), (undo, False)]
        return "kill -9 in a command"

    def freeze(self):
        worker, step = self._trap(next(self._freeze_steps), "SIGSTOP")
        time.sleep(self.fleet.kafka.session_timeout / SECOND + self.chance.uniform(1, 3))
        worker.process.send_signal(signal.SIGCONT)
        return f"frozen {step}"

    def restart_broker(self):
        for worker in (worker for worker in self.fleet.workers if worker.running):
            worker.await_ready()  # One that is still starting would exit, as it should.
        gently = self.chance.random() < 0.5
        self.broker.restart(gently)
        return f"broker {'restarted' if gently else 'killed'}"

    def rebalance(self):
        if sum(worker.running for worker in self.fleet.workers) < MOST_WORKERS:
            stopped = [worker for worker in self.fleet.workers if not worker.running]
            (stopped[0].start() if stopped else self.fleet.add()).await_ready()
            return "a worker joins"
        assert self._victim().stop() == 0
        return "a worker leaves"

    def reconfigure(self):
        how, shapes = self.chance.choice([signal.SIGTERM, signal.SIGKILL]), next(self._rollouts)
        for worker in (worker for worker in self.fleet.workers if worker.running):
            worker.await_ready()  # One that is still starting could read either file.
        done = "changed" if self.guest.is_configured else "added"
        for shape in shapes:
            self.guest.roll(shape, how)
        return f"a model {done if all(shapes) else 'removed and back'}, rolling by {how.name}"

    def damage_a_file(self):
        worker, cut = self._victim(), self.chance.random() < 0.5
        size = self.chance.choice([0, 100, 1000])

        def damage():
            files = sorted([*worker.folder.glob("shards/*/*"), *worker.folder.glob("*.jsonl")])
            path = self.chance.choice(files)
            try:
                if cut:
                    with path.open("r+b") as file:
                        file.truncate(min(size, path.stat().st_size))
                else:
                    path.unlink()
            except FileNotFoundError:  # The worker swept it first.
                return None
            return path

        path = eventually(damage, "a file to damage")
        # Half the time the damage is found by the next start, and not by the running worker.
        if self.chance.random() < 0.5:
            worker.stop(signal.SIGKILL)
            worker.start()
        return f"a {path.suffix or path.name} file {'cut short' if cut else 'deleted'}"

    def lose_the_disk(self):
        worker = self._victim()
        worker.stop(signal.SIGKILL)
        shutil.rmtree(worker.folder)
        worker.start()
        return "a disk lost"

    def fill_the_disk(self):
        """A limit on file size makes writes fail as a full disk does, and needs no privileges."""
        worker = self._victim()
        soft, hard = resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (100, hard))
        time.sleep(self.fleet.kafka.checkpoint_every / SECOND + 4)
        assert worker.running
        resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (soft, hard))
        return "a full disk"

    def poison(self):
        for input in ("decisions", "labels"):
            self.poisoned += [self.fleet.send_raw(input, value) for value in POISON]
        return "poison records and tombstones"

    def _victim(self):
        running = [worker for worker in self.fleet.workers if worker.running]
        return self.chance.choice(running).await_ready()

    def _trap(self, step, name):
        worker = self._victim()
        trap = worker.folder.with_suffix(".trap")
        trap.write_text(f"{step}\n{name}")
        eventually(lambda: not trap.exists(), f"a worker to come to the step {step!r}")
        return worker, step
