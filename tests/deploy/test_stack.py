import json
from contextlib import ExitStack

import httpx

from tests.deploy.compose import SECRETS, Stack, compose_config
from tests.support.prometheus import Prometheus, answers, queries_without_data
from tests.support.receiver import wait_until

PLANTED = {"model": "fraud", "kind": "prior_shift", "segment": "region=eu"}
WORKERS = ("worker-1:8001", "worker-2:8002")


def test_a_planted_shift_reaches_the_receiver_by_both_routes(tmp_path):
    stack = Stack(compose_config(DEMO_SPEED="10000"), tmp_path)

    def received(path):
        lines = stack.log("receiver").split("\n")[:-1]
        return [json.loads(line.split(" ", 1)[1]) for line in lines if line.startswith(path)]

    def from_workers():
        lines = [body["data"] for body in received("/baserate")]
        return {line["id"] for line in lines if PLANTED.items() <= line.items()}

    def from_alertmanager():
        alerts = [alert for body in received("/alertmanager") for alert in body["alerts"]]
        return [alert for alert in alerts if PLANTED.items() <= alert["labels"].items()]

    with ExitStack() as started:
        started.enter_context(stack.broker())
        for name in ("receiver", "alertmanager", "prometheus", "worker-1", "worker-2", "traffic"):
            started.enter_context(stack.service(name))
        prometheus = started.enter_context(Prometheus(stack.url("prometheus:9090")))

        alert = wait_until(from_alertmanager, 240)[0]
        wait_until(lambda: alert["labels"]["id"] in from_workers())
        assert "region=eu" in alert["annotations"]["description"]

        assert queries_without_data(prometheus, for_workers=True) == []
        assert len(prometheus.now("sum by (instance) (baserate_assigned_partitions) > 0")) == 2
        assert len(prometheus.now("baserate_decisions_total")) == 1
        for url in map(stack.url, WORKERS):
            assert answers(f"{url}/healthz") and not answers(f"{url}/metrics")
            bearer = {"Authorization": f"Bearer {SECRETS['BASERATE_TOKEN']}"}
            page = httpx.get(url, headers=bearer, trust_env=False, timeout=60)
            assert page.is_redirect or "Prior shift" in page.text
