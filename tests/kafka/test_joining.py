"""A shard, fed its log directly, over months of wall time."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from kafka import TopicPartition

from baserate.config import Config
from baserate.config.time import DAY, parse_instant, to_datetime
from baserate.errors import BaserateError
from baserate.events.batches import merge
from baserate.events.parser import Parser
from baserate.join.changes import decode_changes
from baserate.join.join import FORGOTTEN_RECORDS
from baserate.runtime.kafka.client.records import Records
from baserate.runtime.kafka.stages.joining import ShardTask
from baserate.runtime.kafka.state.messages import (
    InputFrontier,
    InputProgress,
    PartitionReport,
    batch_messages,
)
from baserate.runtime.kafka.state.shard_cache import DamagedCacheError
from baserate.runtime.kafka.state.task import Start, Step
from baserate.runtime.kafka.state.worker_state import WorkerState
from baserate.runtime.process import folder_bytes

START = parse_instant("2025-01-01")
PER_DAY = 50
SHARD = TopicPartition("baserate-rows", 0)
CHANGES = "baserate-changes"
CONFIG = Config.model_validate(
    {
        "models": {"fraud": {"labels": {"horizon": "2d", "missing": "negative"}}},
        "kafka": {"bootstrap_servers": "unused", "shards": 1},
    }
)


def message_of(day, parser):
    """The day's decisions, labels for those two days old, and repeats of those three days old."""

    def lines(input, of_day, at_day, **fields):
        time = to_datetime(START + at_day * DAY).isoformat()
        events = [{"id": f"{of_day}-{n}", "ts": time} | fields for n in range(PER_DAY)]
        return parser.json_lines(input, "\n".join(map(json.dumps, events)).encode(), input)

    decision = {"score": 0.1, "action": "allow"}
    batch = merge(
        [
            lines("decisions", day, day, **decision),
            lines("decisions", day - 3, day - 3, **decision),
            lines("labels", day - 2, day, label=1),
        ]
    )
    now = START + day * DAY
    inputs = ("decisions", "labels")
    reports = [
        PartitionReport(one, 0, False, [InputFrontier(one, (day + 1) * PER_DAY, now)])
        for one in inputs
    ]
    (message,) = batch_messages(SHARD, batch, InputProgress(now, dict.fromkeys(inputs, 1), reports))
    return message


@pytest.fixture(scope="module")
def days():
    parser = Parser(CONFIG)
    return [message_of(day, parser) for day in range(120)]


@pytest.fixture
def log():
    return []


def open_shard(folder, committed=None, first=0, topic_id="the-log"):
    folder.mkdir(exist_ok=True)
    worker = WorkerState(CONFIG, CONFIG.kafka, folder, "", None)
    return ShardTask(Start(SHARD, topic_id, first, committed), worker)


def step_to(task, log, end=None):
    """What a session does with one fetch. What the shard writes to itself joins the log."""
    end = end or len(log)
    messages, step = log[task.offset : end], Step(START + end * DAY)
    keys, values = (pa.array([getattr(m, name) for m in messages]) for name in ("key", "value"))
    offsets = np.arange(task.offset, end)
    task.read(Records(offsets, offsets, keys, values, end, leader_epoch=0), step)
    task.offset = end
    task.before_commit(step)
    if not task.restoring:
        task.committed = task.position()
        task.after_commit(step)
        log += [record for record in step.records if record.to == SHARD]
    return step


def counted(step):
    total = Counter()
    for record in step.records:
        for changes in (
            decode_changes(record.value).values()
            if record.to.topic == CHANGES and record.value
            else ()
        ):
            total.update(changes.notes)
            total["decisions"] += sum(changes.decisions["sign"].to_pylist())
    return +total


def test_the_log_and_the_disk_level_off_and_what_is_left_restores_the_shard(days, log, tmp_path):
    task, kept, sizes = open_shard(tmp_path / "first"), [], []
    for message in days[:110]:
        log.append(message)
        first = step_to(task, log).trims.get(SHARD, 0)
        kept.append(sum(bool(one.value) for one in log[first:]))
        sizes.append(folder_bytes(tmp_path / "first"))
    assert max(kept[60:]) <= max(kept[:60]) < 20
    assert max(sizes[60:]) <= 1.1 * max(sizes[:60])

    successor = open_shard(tmp_path / "second", task.committed, first)
    assert successor.offset == first
    assert step_to(successor, log, len(log) - 5).records == []
    log += [*days[110:], days[30]]  # The last is a repeat of a day that the log has lost.
    steps = [step_to(one, log.copy()) for one in (task, successor)]
    expected = counted(steps[0])
    assert expected["decisions"] == expected["joined_labels"] == 10 * PER_DAY
    assert expected[FORGOTTEN_RECORDS] == 2 * PER_DAY
    assert counted(steps[1]) == expected


@pytest.mark.parametrize("change", [{"first": 3}, {"topic_id": "made-again"}])
def test_a_log_that_somebody_else_has_trimmed_or_replaced_is_refused(days, tmp_path, change):
    task = open_shard(tmp_path)
    step_to(task, days[:5])
    with pytest.raises(BaserateError, match="has lost records"):
        open_shard(tmp_path, task.committed, **change)


def test_a_file_cut_short_is_noticed_before_it_is_read_and_then_rebuilt(days, tmp_path):
    task, log = open_shard(tmp_path), days.copy()
    for day in (1, 2):
        step_to(task, log, day)
    assert open_shard(tmp_path, task.committed).offset == 2
    with next(tmp_path.rglob("*.arrow")).open("r+b") as file:
        file.truncate(100)
    with pytest.raises(DamagedCacheError):
        step_to(task, log, 3)
    assert open_shard(tmp_path, task.committed).offset == 0
