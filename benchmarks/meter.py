"""CPU time of whole processes, threads and garbage collection included, from Linux's /proc."""

import os
import subprocess
import time
from dataclasses import astuple, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    events: int
    cpu_seconds: float
    wall_seconds: float
    broker_cpu_seconds: float | None = None

    @classmethod
    def total(cls, costs):
        each = zip(*map(astuple, costs), strict=True)
        return cls(*(None if None in values else sum(values) for values in each))

    @property
    def rate(self):
        return self.events / self.cpu_seconds

    def summary(self):
        spent = {name: round(one, 2) for name, one in vars(self).items() if one is not None}
        return {"events_per_cpu_second": round(self.rate), **spent}


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    # Its own user and system time, and those of the children that it has waited for.
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def heap_bytes(pid="self"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return int(dict(line.split(":", 1) for line in lines)["RssAnon"].split()[0]) * 1024


def cpu_seconds_at_exit(process):
    """Waits for the process, which must succeed."""
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    spent = cpu_seconds(process.pid)
    if process.wait():
        raise SystemExit(f"{' '.join(map(str, process.args))} failed")
    return spent


def run(command, events, **options):
    """A whole command's cost, start-up included, and what it printed."""
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        printed = process.stdout.read()
        return Cost(events, cpu_seconds_at_exit(process), time.monotonic() - began), printed


def timed(work, events):
    """The cost of a call in this process."""
    cpu, wall = time.process_time(), time.monotonic()
    work()
    return Cost(events, time.process_time() - cpu, time.monotonic() - wall)
