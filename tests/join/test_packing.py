import numpy as np
import pyarrow as pa
import pytest

from baserate.events.rows import TEXT
from baserate.join.lookup import Probe
from baserate.join.run import PackedRows, Run
from baserate.join.store import Store

ROWS = 5_000


def table_with_texts(values, names="abc", first_key=0, seed=0):
    random = np.random.default_rng(seed)
    words = pa.array([None, *map(str, random.permutation(values))])
    texts = {name: words.take(random.integers(values + 1, size=ROWS)).cast(TEXT) for name in names}
    keys = np.arange(first_key, first_key + ROWS, dtype=np.uint64)
    return pa.table({"key": keys, "ts": np.arange(ROWS), **texts})


@pytest.mark.parametrize(
    ("values", "names", "text_bytes"),
    [(2, "abc", 1), (5, "abc", 2), (1_000, "abc", 4), (1_000, "abcdefg", 10)],
)
def test_saved_rows_come_back_the_same_and_their_texts_take_few_bytes(
    tmp_path, values, names, text_bytes
):
    table = table_with_texts(values, names)

    rows = Run.open(tmp_path, Run.of([PackedRows.of(table)]).save(tmp_path)).rows

    some = np.array([7, 3, 4_999])
    assert rows.table().to_pylist() == table.to_pylist()
    assert rows.take(some).table().to_pylist() == table.take(some).to_pylist()
    assert rows.take(some).table().schema == table.schema
    assert rows.packed.itemsize == table["ts"].type.byte_width + text_bytes


def test_runs_with_other_texts_and_columns_merge_without_mixing_them_up():
    shapes = [(2, "ab"), (2, "ab"), (9, "ab"), (2, "bc"), (300, "a"), (2, "ab"), (2, "ab")]
    store, expected = Store(), []
    for index, (values, names) in enumerate(shapes):
        table = table_with_texts(values, names, first_key=index * ROWS, seed=index)
        store.add(table)
        expected += table.to_pylist()

    found = store.find(Probe(np.arange(len(expected), dtype=np.uint64)))

    def present(rows):
        return {row["key"]: {k: v for k, v in row.items() if v is not None} for row in rows}

    assert len(store.runs) == 2
    assert present(row for table in found for row in table.to_pylist()) == present(expected)
