import time

import pytest

from tests.backends.running import DAY, MODEL, events
from tests.kafka.fleet import eventually


def test_a_share_of_the_ids_stands_for_all(monitor):
    monitor.start({"models": {"m": MODEL | {"monitored_share": 0.25}}})
    decisions, labels = events("m", int(time.time()) - 2 * DAY, 1, per_day=4_000)
    monitor.send("decisions", decisions)
    monitor.send("labels", labels)

    def is_all_in():
        totals = monitor.totals("m")
        kept = totals.get("joined_labels", 0), totals.get("decisions", 0)
        return set(kept) == {len(labels) - totals.get("unmonitored_labels", 0)}

    eventually(is_all_in, "each kept decision's label")
    counted = sum(row["decisions"] for row in monitor.read("daily") if row["segment"] == "all")
    assert counted == 4 * monitor.totals("m")["decisions"] == pytest.approx(4_000, rel=0.15)
