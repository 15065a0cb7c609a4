import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from baserate.config import Config
from baserate.config.time import DAY, HOUR
from baserate.errors import BaserateError
from baserate.events.batches import decode, encode, merge, split
from baserate.events.rows import TEXT, Batch
from baserate.join import ledger
from baserate.join.changes import decode_changes, encode_changes, merge_changes
from baserate.join.join import Join

KEEP = 4 * DAY
CONFIG = Config.model_validate(
    {"models": {"m": {"labels": {"horizon": "2d", "missing": "unknown"}}}}
)


def rows(ids, times, **columns):
    ids = np.array(ids, np.uint64)
    return pa.table(
        {
            # Neighbouring ids share a key, so that only `check` tells them apart.
            "key": ids // np.uint64(2) * np.uint64(0x9E3779B97F4A7C15),
            "check": ids.astype(np.uint32),
            "ts": np.array(times, np.int64),
            "source": pa.array(["test"] * len(ids)).cast(TEXT),
            "position": np.arange(len(ids)),
        }
        | columns
    )


def decided(*records):
    ids, times, scores, actions = zip(*records, strict=True)
    table = rows(
        ids, times, score=pa.array(scores, pa.float64()), action=pa.array(actions).cast(TEXT)
    )
    return Batch(decisions={"m": table})


def labelled(*records):
    ids, times, values = zip(*records, strict=True)
    table = rows(ids, times, label=pa.array(values, pa.int8()), id=list(map(str, ids)))
    return Batch(labels={"m": table})


def net(parts):
    """What the signed rows add up to: decisions, and standing labels with their decisions."""
    changes = decode_changes(encode_changes(merge_changes(parts)))["m"]
    totals = Counter()
    for table in (changes.decisions, changes.labels):
        for row in table.to_pylist() if table else ():
            totals[row["ts"], row["score"], row["action"], row.get("label")] += row["sign"]
    return {key: count for key, count in totals.items() if count}


def by_the_contract(decisions, labels):
    totals = Counter()
    for id in {record[0] for record in decisions}:
        own = [record[1:] for record in decisions if record[0] == id]
        standing = min(own, key=lambda one: (one[0], -one[1], one[2]))
        totals[*standing, None] += 1
        usable = [one[1:] for one in labels if one[0] == id and abs(one[1] - standing[0]) <= KEEP]
        if usable:
            totals[*standing, max(usable)[1]] += 1
    return dict(totals)


ids, times = st.integers(0, 7), st.integers(0, 4).map(lambda day: (100 + day) * DAY)
decision_lists = st.lists(
    st.tuples(ids, times, st.sampled_from([0.1, 0.9]), st.sampled_from(["allow", "block"])),
    min_size=1,
    max_size=14,
)
label_lists = st.lists(st.tuples(ids, times, st.integers(0, 1)), min_size=1, max_size=20)


@given(decision_lists, label_lists, st.randoms(use_true_random=False), st.integers(1, 3))
def test_any_order_batching_and_sharding_gives_what_the_contract_says(
    tmp_path_factory, decisions, labels, random, shards
):
    events = [*map(decided, decisions), *map(labelled, labels)]
    random.shuffle(events)
    joins = [Join(CONFIG, tmp_path_factory.mktemp("shard")) for _ in range(shards)]
    parts = []
    while events:
        size = random.randint(1, 6)
        batch, events = merge(events[:size]), events[size:]
        for join, part in zip(joins, split(batch, shards), strict=True):
            parts.append(join.apply(decode(encode(part)), 0).changes)
    assert net(parts) == by_the_contract(decisions, labels)


def test_each_oddity_is_counted(tmp_path):
    join = Join(CONFIG, tmp_path)
    steps = [
        labelled((1, 9 * DAY, 1), (9, 10 * DAY, 1)),
        decided(
            (1, 10 * DAY, 0.5, "allow"), (2, 10 * DAY, 0.5, "allow"), (2, 11 * DAY, 0.7, "allow")
        ),
        labelled((2, 11 * DAY, 0), (2, 11 * DAY, 0), (2, 13 * DAY, 1)),
    ]
    changes = merge_changes(join.apply(step, 0).changes for step in steps)["m"]
    assert +changes.notes == {
        "labels": 5,
        "joined_labels": 3,
        "early_labels": 1,
        "duplicate_decisions": 1,
        "duplicate_labels": 1,
        "revised_labels": 1,
        "labels_after_horizon": 1,
    }
    assert +changes.unmatched == {10: 1}


def test_a_label_past_keep_is_refused_even_once_its_decision_is_forgotten(tmp_path):
    join = Join(CONFIG, tmp_path, is_finite=True)
    join.apply(decided((1, 10 * DAY, 0.5, "allow"), (2, 10 * DAY, 0.5, "allow")), 0)
    on_time = join.apply(labelled((1, 14 * DAY, 1), (2, 14 * DAY + 1, 1)), 14 * DAY)
    forgotten = join.apply(labelled((1, 16 * DAY, 0)), 16 * DAY)
    assert len(on_time.changes["m"].labels) == 1
    assert [(one.reason, one.record) for one in on_time.rejected + forgotten.rejected] == [
        ("too_late", "2"),
        ("too_late", "1"),
    ]
    assert forgotten.changes["m"].labels is None


@pytest.mark.parametrize("stored_format", [1, 2])
def test_history_is_refused_only_where_it_could_be_a_repeat(tmp_path, stored_format):
    join = Join(CONFIG, tmp_path)
    join.apply(merge([decided((1, 50 * DAY, 0.5, "allow")), labelled((1, 50 * DAY, 1))]), 0, 1)
    manifest = json.loads(join.checkpoint())
    if stored_format == 1:
        del manifest["m"]["retention"]
    join = Join(CONFIG, tmp_path, json.dumps(manifest).encode())
    for now in (90 * DAY, 91 * DAY, 92 * DAY):
        live = merge([decided((now, now, 0.5, "allow")), labelled((now, now, 1))])
        join.apply(live, now, now)
    history = decided((1, 50 * DAY, 0.5, "allow"), (2, 40 * DAY, 0.5, "allow"))
    refused = [(one.reason, one.position) for one in join.apply(history, now, now).rejected]
    assert refused == [("too_late", 0), ("too_late", 1)][: 3 - stored_format]


def test_labels_without_decisions_are_refused_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_WAITING_LABELS", 2)
    join = Join(CONFIG, tmp_path)
    join.apply(merge([labelled((1, DAY, 1), (2, DAY, 1)), decided((4, DAY, 0.5, "allow"))]), 0)
    joined = join.apply(labelled((3, DAY, 1), (4, DAY, 1)), 0)
    assert [(one.reason, one.record) for one in joined.rejected] == [("too_many_waiting", "3")]
    assert len(joined.changes["m"].labels) == 1


def test_rows_are_found_after_merges_and_reopening_and_leave_the_disk_when_expired(tmp_path):
    join, sizes = Join(CONFIG, tmp_path), []
    for day in range(10, 50):
        times = day * DAY, day * DAY + HOUR
        fresh = range(day * 500, (day + 1) * 500)
        join.apply(decided(*((id, day * DAY + HOUR, 0.5, "allow") for id in fresh)), *times)
        manifest = join.checkpoint()
        join.sweep()
        join = Join(CONFIG, tmp_path, manifest)
        joined = join.apply(labelled(*((id - 1500, day * DAY, 1) for id in fresh[:50])), *times)
        assert joined.changes["m"].notes["joined_labels"] == (50 if day >= 13 else 0)
        sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert max(sizes[28:]) < 1.2 * max(sizes[:20])


def test_a_truncated_file_is_named(tmp_path):
    join = Join(CONFIG, tmp_path)
    join.apply(decided((1, DAY, 0.5, "allow")), 0)
    manifest = join.checkpoint()
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BaserateError, match=path.name):
        Join(CONFIG, tmp_path, manifest)
