from collections import Counter

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from kafka import TopicPartition

from baserate.errors import BaserateError
from baserate.events.batches import decode, merge
from baserate.events.rows import Batch
from baserate.join.changes import Changes, decode_changes, merge_changes
from baserate.runtime.kafka.state.messages import (
    FORMAT,
    Header,
    Passed,
    RowsOnly,
    batch_messages,
    change_messages,
    dump,
    load,
)

BROKER_LIMIT = 1_000_000
TO = TopicPartition("topic", 0)
HEADER = Passed(0, 1, 2, 3, quiet=False)


@pytest.fixture(scope="module")
def table():
    """Large, and with a dictionary that is too large for a message by itself."""
    texts = pa.array([f"{index:0200}" for index in range(20_000)]).dictionary_encode()
    return pa.table({"ts": np.arange(len(texts)), "segment:user": texts})


def assert_sendable(messages):
    assert max(len(one.value) for one in messages) < BROKER_LIMIT
    headers = [load(one.key, Header) for one in messages]
    assert headers == [RowsOnly()] * (len(messages) - 1) + [HEADER]


def test_a_large_batch_is_cut_to_fit_and_loses_nothing(table):
    batch = Batch({"fraud": table}, {"fraud": table}, notes={"fraud": Counter(odd=3)})
    messages = batch_messages(TO, batch, HEADER)
    assert_sendable(messages)
    merged = merge(decode(one.value) for one in messages)
    assert merged.decisions["fraud"].to_pydict() == table.to_pydict()
    assert merged.labels["fraud"].to_pydict() == table.to_pydict()
    assert merged.notes == batch.notes


def test_large_changes_are_cut_to_fit_and_lose_nothing(table):
    changes = Changes(table, table, 7, Counter({3: -1}), Counter(odd=3))
    messages = change_messages(TO, {"fraud": changes}, HEADER)
    assert_sendable(messages)
    merged = merge_changes(decode_changes(one.value) for one in messages)["fraud"]
    assert merged.decisions.to_pydict() == merged.labels.to_pydict() == table.to_pydict()
    assert (merged.latest_label, merged.unmatched, merged.notes) == (7, {3: -1}, {"odd": 3})


def test_headers_of_format_1_are_still_read():
    report = ["decisions", 0, False, [["decisions", 9, 8]]]
    stored = [
        {"type": "Rows"},
        {"type": "Progress", "at": 1, "partitions": {"decisions": 1}, "reports": [report]},
        {
            "type": "Passed",
            "shard": 0,
            "judge_until": 1,
            "forget_before": 2,
            "latest": 3,
            "quiet": False,
        },
        {"type": "Reset", "classifier": "fraud", "start": 1, "end": 2},
        {"type": "Gap", "topic": "labels", "partition": 0, "expected": 1, "found": 2, "at": 3},
    ]
    for header in stored:
        data = msgspec.msgpack.encode(header | {"format": 1})
        written = msgspec.msgpack.decode(dump(load(data, Header)))
        assert written.items() >= (header | {"format": FORMAT}).items()


def test_state_of_another_format_is_refused():
    with pytest.raises(BaserateError, match="format 99"):
        load(msgspec.msgpack.encode({"format": 99, "type": "Rows"}), Header)
