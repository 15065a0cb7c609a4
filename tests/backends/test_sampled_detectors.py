"""A running monitor reads its sample as a replay does."""

import time

import pandas as pd
import pytest

from baserate import Monitor
from tests.backends.running import DAY
from tests.kafka.fleet import eventually
from tests.support.sampled import MODEL, Rows

_COMPARED = ["id", "features", "summary", "evidence"]


# A worker runs the same evaluator, and is slow to start.
@pytest.mark.parametrize("monitor", ["serve"], indirect=True)
def test_a_wrong_join_and_a_new_topic_are_told_as_in_a_replay(monitor):
    rows = Rows(12, 250, width=16).misjoin("b", 8).new_topic(0.08, 8)
    model = MODEL | {"features": rows.features, "sample": {"per_day": 200}}
    start = int(time.time()) // DAY * DAY - 15 * DAY
    table = rows.table().drop(columns="label")
    table = table.assign(
        id=table["id"].astype(str),
        ts=(start + rows.day * DAY).astype(int),
        text=rows.columns["text"].tolist(),
    )
    with Monitor({"models": {"m": model}}) as replay:
        told = replay.add(table).alerts().query("kind == 'covariate_shift'")
    assert sorted(told["features"]) == [["b"], ["text"]]

    monitor.start({"models": {"m": model}})
    monitor.send("decisions", table.to_dict("records"))

    def shifts():
        return [one for one in monitor.lines("alerts") if one["kind"] == "covariate_shift"]

    eventually(lambda: len(shifts()) == len(told), "both incidents")
    assert pd.DataFrame(shifts())[_COMPARED].values.tolist() == told[_COMPARED].values.tolist()
