"""A pocket's explanation, on `serve` and on a worker with two shards."""

import time

import httpx
import pandas as pd

from baserate import Monitor
from tests.kafka.fleet import eventually
from tests.support.flow import START, steady
from tests.support.pockets import configuration, stream, tables


def test_a_running_monitor_explains_as_a_replay_does_and_after_a_kill(monitor):
    settings = configuration(horizon="3d", reference="4d", sample={"per_day": 600})
    ago = pd.Timestamp(time.time(), unit="s", tz="UTC").floor("D") - pd.Timedelta(days=12) - START
    rows = stream(steady(7, 1_500), onset=4, chance=0.6)
    decisions, labels = (one.assign(ts=one["ts"] + ago) for one in tables(rows))
    with Monitor(settings) as replayed:
        id = replayed.add(decisions, labels).alerts()["id"][0]
        expected = replayed.explain(id)
    assert expected["slices"] and len(expected["examples"]) == 20

    def explained(path=f"incidents/{id}/explanation"):
        return httpx.get(f"{monitor.url}/v1/{path}", timeout=60)

    monitor.start(settings)
    for input, table in (("decisions", decisions), ("labels", labels)):
        monitor.send(input, table.assign(ts=table["ts"].astype(str)).to_dict("records"))
    monitor.await_totals("m", joined_labels=len(labels))
    eventually(lambda: explained().json() == expected, "the explanation")
    monitor.kill()
    monitor.start(settings)
    eventually(lambda: explained().json() == expected, "the same explanation")
    assert explained("explanation").json()["slices"][0]["where"][0]["in"] == ["tv"]
    assert explained("incidents/none/explanation").status_code == 404
    assert explained("explanation?start=2001-01-01&end=2001-02-01").status_code == 400
    told = httpx.get(f"{monitor.url}/metrics").text + str(monitor.lines("alerts"))
    assert not any(f"{one}'" in told or f'{one}"' in told for one in expected["examples"])
