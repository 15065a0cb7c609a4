import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from baserate.events.values.ids import hash_ids
from tests.support.parsing import column, decision, label, parse, reasons


def plain_hash(text):
    def mix(state):
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    data, lanes = text.encode(), []
    for seed in (0x243F6A8885A308D3, 0x13198A2E03707344):
        state = mix(seed + len(data))
        for start in range(0, len(data), 8):
            state = mix(state ^ int.from_bytes(data[start : start + 8], "little"))
        lanes.append(state)
    return lanes[0], lanes[1] % 2**32


@given(st.lists(st.text(max_size=40), min_size=2))
def test_hash_is_the_stored_one_whatever_the_neighbours(ids):
    keys, checks = hash_ids(pa.array(ids, pa.string())[1:])
    assert list(zip(keys.tolist(), checks.tolist(), strict=True)) == list(map(plain_hash, ids[1:]))


def test_sequential_ids_spread_evenly_and_do_not_collide():
    keys, checks = hash_ids(pa.array(range(100_000)).cast(pa.string()))
    assert len(set(keys.tolist())) == 100_000
    assert all(24_000 < (checks % 4 == shard).sum() < 26_000 for shard in range(4))


@pytest.mark.parametrize("ids", [[17], [17.0], ["17"], ["17.0"], [" 17 "], [17, "17", 17.0]])
def test_a_number_is_one_id_however_it_is_written(ids):
    assert set(column(parse([decision(id=one) for one in ids]), "key")) == {plain_hash("17")[0]}


def test_long_numbers_keep_every_digit():
    ids = [2**53 + 1, 2**63 + 1, 10**30 + 1, 1.5]
    batch = parse([label(id=one) for one in ids], "labels")
    assert column(batch, "id", input="labels") == list(map(str, ids))


def test_composed_and_decomposed_accents_are_one_id():
    assert len(set(column(parse([decision(id="\u00e9"), decision(id="e\u0301")]), "key"))) == 1


@pytest.mark.parametrize("bad", [None, "", " ", True, {}, [1], "x" * 513, 1e20, "1.23457E+11"])
def test_what_cannot_identify_a_record_is_refused(bad):
    assert reasons(parse([decision(), decision(id=bad)])) == [(2, "bad_id")]
    assert reasons(parse([decision(id=bad)])) == [(1, "bad_id")]
