"""A changed file is taken without a restart, by `serve` and by workers."""

import asyncio
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import yaml

from baserate.config import Config
from baserate.runtime.embedded.serve import started
from baserate.runtime.http.reloading import ReloadingApp
from tests.backends.running import DAY, MODEL, events
from tests.kafka.fleet import Fleet, eventually
from tests.support.serve import BASERATE, Api, json_lines, serving

START = int(time.time()) // DAY * DAY - 10 * DAY
RETYPED = MODEL | {"features": {"x": "categorical"}}


def reload(url):
    return subprocess.run([*BASERATE, "reload", f"--url={url}"], capture_output=True, text=True)


def test_a_change_is_taken_or_refused_and_outlives_a_kill(monitor, receiver):
    monitor.start({"models": {"old": MODEL}})
    decisions, labels = events("old", START, 7, shift_from=6)
    monitor.send("decisions", decisions[:1000])
    monitor.await_totals("old", decisions=1000)

    for models, reason in (({"old": RETYPED}, "counts wrong"), ({"old": {"lables": 1}}, "line")):
        monitor.rewrite({"models": models})
        refused = httpx.post(f"{monitor.url}/v1/reload", timeout=60)
        assert (refused.status_code, reason in refused.text) == (400, True), refused.text
    monitor.process.send_signal(signal.SIGHUP)
    monitor.send("decisions", decisions[1000:2000])
    monitor.await_totals("old", decisions=2000)

    changed = {"models": {"old": MODEL, "new": MODEL}, "webhooks": {"hook": {"url": receiver.url}}}
    monitor.rewrite(changed)
    monitor.process.send_signal(signal.SIGHUP)
    eventually(lambda: len(monitor.read("models")) == 2, "the new model")
    monitor.send("decisions", decisions[2000:] + events("new", START + 6 * DAY, 1)[0])
    monitor.send("labels", labels)
    assert receiver.wait_for(1, 60)[0].json["data"]["model"] == "old"

    def has_settled():
        depths = httpx.get(f"{monitor.url}/v1/status").json()["outbox_depth"]
        return monitor.read("models") and not any(depths.values())

    eventually(has_settled, "the delivery to be noted")
    monitor.kill()
    monitor.start(changed)
    monitor.await_totals("old", decisions=3500, joined_labels=3500)
    monitor.await_totals("new", decisions=500)
    assert monitor.lines("rejected") == []

    monitor.rewrite({"models": {"new": MODEL}})
    assert reload(monitor.url).stdout == "Reloaded. The models are new.\n"
    eventually(lambda: receiver.delivered[-1].json["type"] == "incident.resolved", "a resolution")


def test_one_command_reloads_every_worker(kafka_servers, tmp_path):
    with Fleet(kafka_servers, tmp_path, {"models": {"old": MODEL}}) as fleet:
        workers = [fleet.add(), fleet.add()]
        for worker in workers:
            eventually(lambda one=worker: one.get("/v1/status").json()["partitions"], "its share")
        eventually(lambda: all(one.get("/readyz") for one in workers), "both to settle")

        def post(**changes):
            fleet.config.write_text(yaml.safe_dump(fleet.settings | changes))
            return httpx.post(f"{workers[0].url}/v1/reload", timeout=60)

        assert "takes a restart" in post(kafka=fleet.settings["kafka"] | {"shards": 5}).text
        assert post(models={"old": MODEL, "new": MODEL}).json()["processes"] == 2
        decisions, _ = events("new", START, 1)
        fleet.send([(0, "decisions", one["id"], json_lines([one])) for one in decisions])
        for worker in workers:

            def counted(one=worker):
                return one.get("/v1/models?model=new").json()[0]["totals"].get("decisions") == 500

            eventually(counted, "the new model's decisions")


def test_a_worker_that_has_yet_to_meet_its_peers_does_not_reload_alone():
    joining = SimpleNamespace(
        config=Config.model_validate({"models": {"old": MODEL}}),
        ready=False,
        **dict.fromkeys(("lock", "figures", "vitals", "own_incidents")),
    )
    transport = httpx.ASGITransport(ReloadingApp(joining, None, "127.0.0.1"))
    answer = transport.handle_async_request(httpx.Request("POST", "http://localhost/v1/reload"))
    assert asyncio.run(answer).status_code == 503


def test_posts_during_reloads_are_each_counted_once(tmp_path):
    decisions, _ = events("fraud", START, 4)
    shapes = [MODEL, MODEL | {"features": {"y": "numeric"}, "segments": ["action"]}]
    with serving({"models": {"fraud": MODEL}}, tmp_path) as api, ThreadPoolExecutor(3) as clients:
        for turn, first in enumerate(range(0, len(decisions), 400)):
            parts = (decisions[at : at + 20] for at in range(first, first + 400, 20))
            posts = [clients.submit(api.ingest, "decisions", part) for part in parts]
            api.monitor.reconfigure(Config.model_validate({"models": {"fraud": shapes[turn % 2]}}))
            assert sum(post.result()["accepted"] for post in posts) == 400
        assert api.decisions_counted() == len(decisions)


def test_a_reload_takes_the_token_to_act_and_reads_it_again(tmp_path):
    token, file = tmp_path / "token", tmp_path / "baserate.yaml"
    (tmp_path / "reader").write_text("reader")
    tokens = {"act": {"file": str(token)}, "read": {"file": str(tmp_path / "reader")}}
    settings = {"models": {"fraud": MODEL}, "http": {"tokens": tokens}}
    file.write_text(yaml.safe_dump(settings))
    token.write_text("first")
    config = Config.model_validate(settings)
    with started(config, tmp_path / "data", file=file) as (_, url), Api(url) as api:

        def status(offered):
            return api.post(
                "/v1/reload", headers={"Authorization": f"Bearer {offered}"}
            ).status_code

        token.unlink()
        assert [status("other"), status("reader"), status("first")] == [401, 403, 400]
        token.write_text("second")
        assert [status("first"), status("first"), status("second")] == [200, 401, 200]
