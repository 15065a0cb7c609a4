import pytest

from baserate.config.webhooks import Webhook
from baserate.outputs.webhooks import outbox
from baserate.outputs.webhooks.outbox import Outbox
from baserate.runtime.process import wall_time
from tests.webhooks.lines import alert, then, trigger


def queued(*lines, release=False, **options):
    box, webhooks = Outbox(), {"hook": Webhook(url="http://127.0.0.1", **options)}
    box.add(lines, webhooks, wall_time())
    if release:
        box.release(webhooks, wall_time())
    messages = box.queue("hook").messages
    return [f"{one.line.id} {one.alert.status if one.alert else 'trigger'}" for one in messages]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["page", "notice", "class", "t-page"]),
        ({"severities": "page"}, ["page", "class"]),
        ({"kinds": ["covariate_shift", "recalibrate"]}, ["notice", "t-page"]),
        ({"models": "fraudsters"}, ["class"]),
        ({"models": "fraud", "severities": "page"}, ["page"]),
        ({"format": "pagerduty", "routing_key": {"env": "KEY"}}, ["page", "class"]),
    ],
)
def test_lines_are_routed_by_model_kind_and_severity(options, expected):
    page, notice = alert("page"), alert("notice", kind="covariate_shift", severity="notice")
    lines = page, notice, alert("class", model="fraudsters/bots"), trigger(page)
    assert [one.split()[0] for one in queued(*lines, **options)] == expected


def test_a_receiver_follows_an_incident_from_when_it_matches_to_its_end():
    notice = alert(severity="notice")
    page = then(notice, "updated", severity="page")
    eased = then(page, "updated", severity="notice")
    lines = notice, page, eased, then(eased, "resolved")
    assert queued(*lines, severities="page") == ["a1 firing", "a1 updated", "a1 resolved"]


def test_nobody_hears_the_end_of_an_incident_that_they_were_not_told_of():
    notice = alert(severity="notice")
    assert queued(notice, then(notice, "resolved"), severities="page") == []


def test_a_backfill_keeps_back_what_ended_and_sends_what_is_open_once_it_is_over():
    ended, still_open = alert("ended", days_ago=90), alert("open", days_ago=9)
    lines = [ended, trigger(ended), then(ended, "resolved")]
    lines += [still_open, then(still_open, "updated"), trigger(still_open)]
    assert queued(*lines) == []
    assert queued(*lines, release=True) == ["open firing", "t-open trigger"]
    assert len(queued(*lines, history=True)) == len(lines)


def test_an_end_is_sent_however_late_it_is_found():
    opening = alert()
    late = then(opening, "resolved", at=alert(days_ago=5).at)
    assert queued(opening, late) == ["a1 firing", "a1 resolved"]


def test_a_full_queue_drops_its_oldest(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_QUEUED", 2)
    assert queued(*map(alert, "abc")) == ["b firing", "c firing"]
