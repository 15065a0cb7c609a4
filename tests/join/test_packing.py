import numpy as np
import pyarrow as pa
import pytest

from baserate.events.rows import TEXT
from baserate.join.run import Run

ROWS = 5_000


@pytest.mark.parametrize(("values", "text_bytes"), [(2, 1), (5, 2), (1_000, 6)])
def test_saved_rows_come_back_the_same_and_their_texts_take_few_bytes(tmp_path, values, text_bytes):
    random = np.random.default_rng(0)
    words = pa.array([None, *map(str, range(values))])
    texts = {name: words.take(random.integers(values + 1, size=ROWS)).cast(TEXT) for name in "abc"}
    table = pa.table({"key": np.arange(ROWS, dtype=np.uint64), "ts": np.arange(ROWS), **texts})

    run = Run.open(tmp_path, Run.of(table).save(tmp_path))

    some = np.array([7, 3, 4_999])
    assert run.rows().to_pylist() == table.to_pylist()
    assert run.rows(some).to_pylist() == table.take(some).to_pylist()
    assert run.rows(some).schema == table.schema
    assert sum(kind.bit_width for kind in run.table.schema.types[2:]) == 8 * text_bytes
