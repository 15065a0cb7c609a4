"""Against the real Alertmanager, which passes alerts on to a local receiver."""

import shutil
import subprocess
from contextlib import suppress

import httpx
import pytest
import yaml

from baserate.config.webhooks import Webhook
from baserate.outputs.webhooks import notifier
from baserate.outputs.webhooks.notifier import Notifier
from baserate.runtime.process import wall_time
from tests.support.kafka import free_port
from tests.support.receiver import wait_until
from tests.webhooks.lines import LINK, alert, sender_to, then, trigger


@pytest.fixture
def alertmanager(tmp_path, receiver):
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    if not program:
        pytest.skip("this test needs Alertmanager")
    route = {"receiver": "local", "group_by": ["id"], "group_wait": "0s", "group_interval": "1s"}
    receivers = [{"name": "local", "webhook_configs": [{"url": receiver.url}]}]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"route": route, "receivers": receivers}))
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=config.yaml", "--storage.path=data", "--cluster.listen-address="]
    command = [program, *options, f"--web.listen-address={address}"]
    with (
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://{address}", trust_env=False) as client,
    ):

        def is_ready():
            with suppress(httpx.TransportError):
                return client.get("/-/ready").is_success

        try:
            wait_until(is_ready)
            yield client
        finally:
            process.kill()


def test_an_incident_fires_is_kept_alive_sharpens_and_resolves(alertmanager, receiver, monkeypatch):
    def active():
        return {one["labels"]["kind"]: one for one in alertmanager.get("/api/v2/alerts").json()}

    monkeypatch.setattr(notifier, "REMIND_EVERY_SECONDS", 0.2)
    webhook = Webhook(format="alertmanager", url=str(alertmanager.base_url))
    made = Notifier({"hook": webhook}, LINK, None)
    opening = alert(days_ago=30, segment='shop="{{ .A }}"\\')
    sharper = then(opening, "updated", kind="concept_shift", at=alert().at)
    with made.running():
        made.add([opening], wall_time())
        made.release(wall_time())
        made.follow(wall_time(), {}, heard=True)  # As after the commit.
        first = wait_until(active)["prior_shift"]
        [passed_on] = receiver.wait_for(1)[0].json["alerts"]
        assert passed_on["labels"]["segment"] == opening.segment
        assert passed_on["annotations"]["advice"] == opening.advice
        assert passed_on["generatorURL"].startswith(LINK)
        wait_until(lambda: active()["prior_shift"]["endsAt"] > first["endsAt"])

        made.add([sharper, trigger(sharper)], wall_time())
        wait_until(lambda: set(active()) == {"concept_shift", "recalibrate"})

        made.add([then(sharper, "resolved")], wall_time())
        wait_until(lambda: set(active()) == {"recalibrate"})
        wait_until(lambda: any(sent.json["status"] == "resolved" for sent in receiver.delivered))
    assert made.deliveries["hook", "delivered"] == 4


def test_an_escalation_is_passed_on_anew_and_leaves_no_alert_behind(alertmanager, receiver):
    def active():
        return [
            one["labels"].get("escalation") for one in alertmanager.get("/api/v2/alerts").json()
        ]

    def firing():
        alerts = (one for sent in receiver.delivered for one in sent.json["alerts"])
        return {one["annotations"]["summary"] for one in alerts if one["status"] == "firing"}

    sender = sender_to(str(alertmanager.base_url), format="alertmanager")
    sender.send(opening := alert())
    wait_until(firing)
    sender.send(worse := then(opening, "updated", escalations=1), opening)
    wait_until(lambda: active() == ["1"])
    wait_until(lambda: "Page, much worse: prior shift in fraud, region=eu" in firing())
    sender.send(then(worse, "resolved"), worse)
    wait_until(lambda: not active())
