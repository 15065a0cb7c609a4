"""Parsing in several processes. Each test forks from a script of its own, as the command does."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.parsing import decision, lines

PRELUDE = """
import json, multiprocessing, os, signal, sys, time
from baserate.events.files import read_pieces
from baserate.events.formats import streams
from baserate.runtime import parsers
from tests.support.parsing import parser

streams.BLOCK_BYTES = parsers.ALONE_BYTES = 20_000
parsers.LEAST_HANDED_BYTES = 10_000
using, read = parser(), []

def batches(cores):
    read.clear()
    pieces = read_pieces(using, "decisions", [sys.argv[1]])
    return parsers.parse_in_order(using, (read.append(1) or one for one in pieces), cores)

def children():
    return [one.pid for one in multiprocessing.active_children()]

def under_way():
    parsing = batches(2)
    next(one for one in parsing if children())
    return parsing
"""


@pytest.fixture
def script(tmp_path):
    records = [decision(id=str(row), score=0.5 if row % 700 else 9) for row in range(6_000)]
    (tmp_path / "log").mkdir()
    for name, part in {
        "a": records[:3_000],
        "b": records[3_000:3_009],
        "c": records[3_009:],
    }.items():
        (tmp_path / "log" / f"{name}.jsonl").write_bytes(lines(part))

    def run(body):
        command = [sys.executable, "-c", PRELUDE + body, tmp_path / "log"]
        options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"TMPDIR": str(tmp_path)}}
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)

    return run


def test_the_batches_are_the_same_and_few_are_read_ahead(script, tmp_path):
    ended = script("""
alone, shared, ahead, started = list(batches(1)), [], [], []
for batch in batches(3):
    shared.append(batch)
    ahead.append(len(read) - len(shared))
    started.append(len(children()))
refused = sum(len(one.rejected) for one in shared)
print(json.dumps([shared == alone, refused, max(ahead), started[0], max(started), children()]))
""")
    assert json.loads(ended.stdout) == [True, 9, 6, 0, 3, []], ended.stderr
    assert not list(tmp_path.glob("baserate-*"))


def test_a_killed_parser_fails_the_run_and_a_killed_run_leaves_no_parser(script):
    ended = script("""
parsing = under_way()
os.kill(children()[0], signal.SIGKILL)
while children():
    time.sleep(0.01)
try:
    list(parsing)
except parsers.BaserateError as error:
    print(error, file=sys.stderr)
parsing = under_way()
print(children(), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
""")
    # The parsers share its pipes, so `run` has returned only because they are gone too.
    assert ended.returncode == -signal.SIGKILL
    assert len(json.loads(ended.stdout)) == 2
    assert "use --cores 1" in ended.stderr
