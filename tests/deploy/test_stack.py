import json
from contextlib import ExitStack

import httpx

from baserate.demo.story import SHIFTS
from tests.deploy.compose import SECRETS, Stack, compose_config
from tests.support.prometheus import Prometheus, answers, queries_without_data
from tests.support.receiver import wait_until

PLANTED = {(shift.kind, shift.segment) for shift in SHIFTS}
WORKERS = ("worker-1:8001", "worker-2:8002")


def is_planted(labels):
    return (labels.get("kind"), labels.get("segment")) in PLANTED


def test_a_planted_shift_reaches_the_receiver_by_both_routes(tmp_path):
    stack = Stack(compose_config(DEMO_SPEED="10000"), tmp_path)

    def received(path):
        lines = stack.log("receiver").split("\n")[:-1]
        return [json.loads(line.split(" ", 1)[1]) for line in lines if line.startswith(path)]

    def from_workers():
        return [body["data"] for body in received("/baserate")]

    def from_alertmanager():
        alerts = [alert for body in received("/alertmanager") for alert in body["alerts"]]
        return [one for one in alerts if is_planted(one["labels"])]

    with ExitStack() as started:
        started.enter_context(stack.broker())
        for name in ("receiver", "alertmanager", "prometheus", "worker-1", "worker-2", "traffic"):
            started.enter_context(stack.service(name))
        started.callback(lambda: print(*map(stack.log, ("worker-1", "worker-2"))))  # On a failure.
        prometheus = started.enter_context(Prometheus(stack.url("prometheus:9090")))

        alert = wait_until(from_alertmanager, 240)[0]
        incident, description = alert["labels"]["id"], alert["annotations"]["description"]
        wait_until(
            lambda: any(
                line["id"] == incident and description.startswith(line["summary"])
                for line in from_workers()
            )
        )

        assert queries_without_data(prometheus, for_workers=True) == []
        at_work = "sum by (instance) (baserate_assigned_partitions) > 0"
        wait_until(lambda: len(prometheus.now(at_work)) == 2, 90)  # A busy one may miss a scrape.
        assert len(prometheus.now("baserate_decisions_total")) == 1
        urls, sign_in = [*map(stack.url, WORKERS)], ("anyone", SECRETS["BASERATE_TOKEN"])
        assert all(answers(f"{url}/healthz") and not answers(f"{url}/metrics") for url in urls)
        for url in urls:
            page = httpx.get(f"{url}/?model=fraud", auth=sign_in, trust_env=False, timeout=60)
            assert f"incident={incident}" in page.text
