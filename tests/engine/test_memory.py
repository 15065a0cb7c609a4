"""What is held at once follows neither the length of a stream nor its width."""

import gc

import pyarrow as pa

from baserate.events.rows import Batch
from baserate.runtime import sorter
from baserate.shift.span import Span
from tests.support.traffic import traffic


def test_judged_spans_are_freed_without_the_garbage_collector():
    def spans():
        return sum(type(one) is Span for one in gc.get_objects())

    stream = traffic(days=30, per_day=200, reference_days=7)
    gc.disable()
    try:
        before, monitor = spans(), stream.watch()
        assert spans() - before <= 1  # The outcome detector keeps its last evidence.
    finally:
        gc.enable()
    assert len(monitor.daily())


def test_wide_rows_are_played_in_shorter_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(sorter, "_STEP_BYTES", 2_000 * 8 * 10)

    def steps(columns):
        table = pa.table(dict.fromkeys(["ts", *map(str, range(1, columns))], range(1, 6_001)))
        rows = sorter.Sorter(tmp_path)
        rows.add(Batch({"fraud": table}))
        return [sorter.count_rows(batch) for batch, _ in rows.steps()]

    assert steps(columns=1) == [6_000]
    assert steps(columns=10) == [2_000] * 3
