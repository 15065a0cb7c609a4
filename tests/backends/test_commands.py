"""Answering incidents, on `serve` and on a worker."""

import re
import shlex
import time
from pathlib import Path

import httpx
from typer.testing import CliRunner

from baserate.cli import commands
from tests.backends.running import DAY, MODEL, events
from tests.kafka.fleet import eventually

RECIPE = Path(__file__).parents[2] / "docs/recipes/on-call.md"


def run(line):
    result = CliRunner().invoke(commands, shlex.split(line)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_night_on_call_survives_a_kill(monitor, receiver):
    settings = {
        "models": {"ours": MODEL, "quiet": MODEL},
        "webhooks": {"to": {"url": receiver.url}},
    }
    monitor.start(settings)

    def baserate(line):
        return run(f"baserate {line} --url {monitor.url}")

    def titles(model):
        told = [one.json for one in receiver.delivered]
        return [one["title"].split(":")[0] for one in told if one["data"]["model"] == model]

    def open_ids():
        return {one["model"]: one["id"] for one in monitor.read("incidents")}

    silence = baserate("incident silence --model quiet --feature x --for 1h").split()[0]
    start = int(time.time()) // DAY * DAY - 10 * DAY
    for model in settings["models"]:
        decisions, labels = events(model, start, 7, shift_from=6)
        monitor.send("decisions", decisions)
        monitor.send("labels", labels)
    eventually(lambda: titles("ours") and len(open_ids()) == 2, "both incidents")
    ids = open_ids()

    recipe = "".join(re.findall(r"```sh\n(.*?)```", RECIPE.read_text(), re.DOTALL))
    recipe = recipe.replace("$URL", monitor.url).replace("$INCIDENT", ids["ours"])
    listed, shown, *answers = recipe.splitlines()
    assert ids["ours"] in run(listed) and "Silenced by" in run(listed)
    assert "baserate incident accept" in run(shown)
    run(answers[0])
    assert "Acknowledged by ana." in httpx.get(monitor.url + "/?model=ours", timeout=60).text
    eventually(lambda: titles("ours")[1:] == ["Acknowledged"], "the acknowledgement")
    *_, accepted, log = map(run, answers[1:])
    eventually(lambda: titles("ours")[-1] == "Accepted", "the resolution")

    monitor.kill()
    monitor.start(settings)
    assert baserate("log") == log and open_ids() == {"quiet": ids["quiet"]}
    assert 'note="Payments 4.2 deployed"' in httpx.get(f"{monitor.url}/metrics", timeout=60).text
    assert "Payments 4.2 deployed" in httpx.get(f"{monitor.url}/?model=ours", timeout=60).text
    assert titles("quiet") == []
    baserate(f"undo {silence}")
    eventually(lambda: titles("quiet"), "what outlasted the silence")
    baserate(f"undo {accepted.split()[0]}")
    assert open_ids() == ids

    assert ids["ours"] in baserate("reference reset --model ours --dry-run")
    assert open_ids() == ids
    reset = re.search(r"undo \w+", baserate("reference reset --model ours"))[0]
    dismiss = f"{monitor.url}/v1/incidents/{ids['quiet']}/dismiss"
    statuses = [httpx.post(dismiss, json={"id": id}, timeout=60).status_code for id in "aab"]
    assert statuses == [200, 200, 409] and open_ids() == {}
    assert list(monitor.read("record", model="quiet")[0]["dismissed"]) == [ids["quiet"]]
    baserate(reset)
    assert open_ids() == {"ours": ids["ours"]}

    def sequences():
        return [line["sequence"] for line in monitor.lines("alerts") if line["id"] == ids["ours"]]

    last = monitor.read("incidents")[0]["sequence"]
    eventually(lambda: sequences() == list(range(last + 1)), "each line once")
