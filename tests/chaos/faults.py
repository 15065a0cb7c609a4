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

from baserate.config.time import SECOND
from tests.chaos.on_call import SCRIPT, OnCall, until_answered
from tests.chaos.rigged import STEPS
from tests.kafka.fleet import Fleet, eventually
from tests.kafka.rolling import NARROW, OTHER, WIDE, Guest
from tests.support.kafka import Broker

MOST_WORKERS = 3
# About as long as each takes.
COMMAND_SECONDS, RELOAD_SECONDS = 0.4, 3
POISON = [None, b"", b'{"id": "torn', b"\xff\xfe\x00", b"[" * 50_000, b'{"id": "x", "score": 7}']


@dataclass
class Faults:
    fleet: Fleet
    broker: Broker
    on_call: OnCall
    chance: Random
    poisoned: list = field(default_factory=list)

    def __post_init__(self):
        self.guest = Guest(self.fleet)
        # Added; removed, and back with more features and segments; then with others.
        self._rollouts = cycle([[NARROW], [None, WIDE], [OTHER]])
        # In turn, so that a long run reaches every step with each signal.
        self._kill_steps, self._freeze_steps = (
            cycle(self.chance.sample(list(STEPS), len(STEPS))) for _ in range(2)
        )
        self._commands = cycle(self.chance.sample(range(len(SCRIPT)), len(SCRIPT)))

    def deck(self):
        """The main kinds once, then the others and those that have more steps to cover."""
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
        later = [self.reconfigure, self.kill_in_a_commit, self.lose_the_disk, self.rebalance]
        later += [self.kill_in_a_reload, *[self.kill_in_a_command] * 4]
        return self.chance.sample(kinds, len(kinds)) + later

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
        struck = next(self._commands)
        for index, send in enumerate(self.on_call.script(self._victim())):
            if index == struck:
                self._kill_during(send, self.on_call.evaluated_by(), COMMAND_SECONDS)
            else:
                send()
        what = f"the undo of {SCRIPT[struck - 1]}" if SCRIPT[struck] == "undo" else SCRIPT[struck]
        return f"kill -9 in {what}"

    def kill_in_a_reload(self):
        self._await_all()  # One that is still starting could read either file.
        shows_it, asked = self.on_call.add_a_window(), self._victim()
        reload = partial(until_answered, f"{asked.url}/v1/reload")
        self._kill_during(reload, self._victim(), RELOAD_SECONDS)
        eventually(lambda: shows_it(asked), "the reload to show")
        return "kill -9 in a reload"

    def freeze(self):
        worker, step = self._trap(next(self._freeze_steps), "SIGSTOP")
        time.sleep(self.fleet.kafka.session_timeout / SECOND + self.chance.uniform(1, 3))
        worker.process.send_signal(signal.SIGCONT)
        return f"frozen {step}"

    def restart_broker(self):
        self._await_all()  # One that is still starting would exit, as it should.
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
        self._await_all()  # One that is still starting could read either file.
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

    def _kill_during(self, call, victim, seconds):
        with ThreadPoolExecutor(1) as caller:
            called = caller.submit(call)
            time.sleep(self.chance.uniform(0, seconds))
            victim.stop(signal.SIGKILL)
            victim.start()
            called.result()

    def _await_all(self):
        for worker in (worker for worker in self.fleet.workers if worker.running):
            worker.await_ready()

    def _victim(self):
        running = [worker for worker in self.fleet.workers if worker.running]
        return self.chance.choice(running).await_ready()

    def _trap(self, step, name):
        worker = self._victim()
        trap = worker.folder.with_suffix(".trap")
        trap.write_text(f"{step}\n{name}")
        eventually(lambda: not trap.exists(), f"a worker to come to the step {step!r}")
        return worker, step
