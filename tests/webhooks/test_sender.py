import base64
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import standardwebhooks
import yaml
from pydantic import ValidationError
from typer.testing import CliRunner

from baserate.cli import commands
from baserate.config import Config
from baserate.errors import BaserateError
from tests.serve.driving import PLAIN
from tests.support.certificates import serve_privately
from tests.support.receiver import Receiver
from tests.webhooks.lines import LINK, alert, sender_to, then, trigger

OLD, NEW, OTHER = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in range(3))


def test_the_standard_library_verifies_a_delivery_under_either_secret(receiver, monkeypatch):
    monkeypatch.setenv("OLD", OLD)
    monkeypatch.setenv("NEW", NEW)
    sender_to(receiver.url, secret=[{"env": "OLD"}, {"env": "NEW"}]).send(alert(segment="市=東京"))
    [sent] = receiver.delivered
    for secret in (OLD, NEW):
        body = standardwebhooks.Webhook(secret).verify(sent.body, sent.headers)
    assert (body["type"], body["data"]["segment"]) == ("incident.firing", "市=東京")
    assert body["link"] == f"{LINK}/?model=fraud&incident={body['data']['id']}"
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(OTHER).verify(sent.body, sent.headers)


def test_each_line_has_its_own_id_and_keeps_it_when_sent_again(receiver):
    opening, sender = alert("v1.2"), sender_to(receiver.url)
    for line in (opening, then(opening, "resolved"), trigger(opening), opening):
        sender.send(line)
    ids = [sent.headers["webhook-id"] for sent in receiver.delivered]
    assert len(set(ids)) == 3 and ids[0] == ids[3] and "." not in "".join(ids)
    assert receiver.delivered[2].json["data"]["calibrator"]["method"] == "prior"


def test_slack_is_told_what_where_since_when_how_bad_and_what_to_do(receiver):
    sender_to(receiver.url, format="slack").send(alert())
    body = receiver.delivered[0].json
    assert [block["text"]["text"] for block in body["blocks"][:-1]] == [
        "Page: prior shift in fraud, region=eu",
        "Fraud has tripled.",
        "Since: 02 Mar 2026 10:00 UTC",
        "Impact: About 40 more misses a day.",
        "Advice: Lower the threshold.",
    ]
    assert LINK in body["blocks"][-1]["elements"][0]["text"]


def test_users_text_can_neither_notify_nor_overflow_in_slack(receiver):
    line = alert(model="a|b>", segment="shop=<!channel>", summary="<@U1> & *" * 1_000)
    sender_to(receiver.url, format="slack").send(line)
    [sent] = receiver.delivered
    assert sent.body.count(b"<") == sent.body.count(b">") == 1  # The link back.
    sections = [block["text"] for block in sent.json["blocks"][:-1]]
    assert all(one["type"] == "plain_text" and len(one["text"]) <= 3_000 for one in sections)


def test_pagerduty_is_triggered_and_resolved_under_one_key(receiver, monkeypatch):
    monkeypatch.setenv("KEY", "routing")
    sender = sender_to(receiver.url, format="pagerduty", routing_key={"env": "KEY"})
    opening = alert(summary="long " * 500)
    sender.send(opening)
    sender.send(then(opening, "resolved"))
    opened, resolved = (sent.json for sent in receiver.delivered)
    keys = {"routing_key": "routing", "dedup_key": "a1"}
    assert opened.items() >= (keys | {"event_action": "trigger"}).items()
    assert resolved == keys | {"event_action": "resolve"}
    payload = opened["payload"]
    assert (payload["severity"], payload["source"]) == ("critical", "fraud")
    assert len(payload["summary"]) == 1_024


def test_pagerduty_pages_anew_for_each_escalation_alone(receiver, monkeypatch):
    monkeypatch.setenv("KEY", "routing")
    sender = sender_to(receiver.url, format="pagerduty", routing_key={"env": "KEY"})
    worse = then(opening := alert(), "updated", escalations=1)
    receiver.answers.append((500, {}))
    assert sender.send(worse, opening).result == "failed"
    sender.send(worse, opening)
    sender.send(later := then(worse, "updated"), worse)
    sender.send(then(later, "resolved"), later)
    events = [sent.json for sent in receiver.delivered]
    assert [one["event_action"] for one in events] == ["resolve", "trigger", "trigger", "resolve"]
    assert {one["dedup_key"] for one in events} == {opening.id}
    assert events[1]["payload"]["summary"].startswith("Page, much worse: prior shift")


def test_the_headline_says_much_worse_once(receiver):
    sender, worse = sender_to(receiver.url, format="slack"), then(alert(), "updated", escalations=1)
    sender.send(worse, alert())
    sender.send(then(worse, "updated"), worse)
    headlines = [sent.json["text"].split(":")[0] for sent in receiver.delivered]
    assert headlines == ["Page, much worse", "Page, updated"]


@pytest.mark.parametrize(
    ("status", "result"),
    [(204, "delivered"), (400, "refused"), (410, "gone"), (404, "failed"), (500, "failed")],
)
def test_an_answer_is_judged_by_its_status(receiver, status, result):
    receiver.status = status
    assert sender_to(receiver.url).send(alert()).result == result


def test_a_redirect_is_a_failure_and_is_not_followed(receiver):
    receiver.answers.append((307, {"Location": f"{receiver.url}/elsewhere"}))
    assert sender_to(receiver.url).send(alert()).result == "failed"
    assert len(receiver.attempts) == 1


def test_retry_after_is_read_as_seconds_or_as_a_date(receiver):
    later = format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)
    receiver.answers.extend((429, {"Retry-After": text}) for text in ("7", later, "soon", "²"))
    sender = sender_to(receiver.url)
    asked = [sender.send(alert()).retry_after_seconds for _ in range(4)]
    assert asked == [7, pytest.approx(600, abs=60), 0, 0]


def test_a_failure_never_shows_the_url(monkeypatch):
    closed = Receiver()
    closed.close()
    attempt = sender_to(f"{closed.url}/s3cret").send(alert())
    assert (attempt.result, attempt.detail) == ("failed", "ConnectError")
    monkeypatch.setenv("URL", "hooks/s3cret")
    with pytest.raises(BaserateError, match=r"^webhooks\.hook\.url is not an http or https URL$"):
        sender_to({"env": "URL"})


def test_a_missing_or_unusable_secret_is_found_before_anything_is_sent(receiver, monkeypatch):
    with pytest.raises(BaserateError, match="UNSET_SECRET"):
        sender_to(receiver.url, secret={"env": "UNSET_SECRET"})
    monkeypatch.setenv("SECRET", "x")
    with pytest.raises(BaserateError, match="base64"):
        sender_to(receiver.url, secret={"env": "SECRET"})


@pytest.mark.parametrize(
    ("webhook", "hint"),
    [
        ({}, "`url`"),
        ({"url": "http://127.0.0.1", "format": "pagerduty"}, "routing_key"),
        ({"url": "http://127.0.0.1", "format": "slack", "secret": {"env": "A"}}, "signed"),
        ({"url": "http://127.0.0.1", "models": "frod"}, "among"),
    ],
)
def test_a_webhook_that_could_not_work_is_refused(webhook, hint):
    with pytest.raises(ValidationError, match=hint):
        Config.model_validate(PLAIN | {"webhooks": {"hook": webhook}})


def test_the_test_command_opens_and_resolves_and_reports_failures(receiver, tmp_path):
    hooks = {name: {"url": f"{receiver.url}/{name}"} for name in ("broken", "sound")}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(PLAIN | {"webhooks": hooks}))
    receiver.answers.append((403, {}))
    result = CliRunner().invoke(commands, ["webhooks", "test", f"--config={tmp_path}/c.yaml"])
    assert result.exit_code == 1
    assert result.output == "broken: failed (HTTP 403)\nsound: delivered (HTTP 200)\n"
    types = [sent.json["type"] for sent in receiver.delivered]
    assert types == ["incident.firing", "incident.resolved"]


def test_a_receiver_is_trusted_once_the_system_trusts_it(receiver, tmp_path, monkeypatch):
    install = serve_privately(receiver.server, tmp_path, monkeypatch)
    url = receiver.url.replace("http", "https")
    assert sender_to(url).send(alert()).result == "failed"
    install()
    assert sender_to(url).send(alert()).result == "delivered"
