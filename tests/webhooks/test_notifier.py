import math
from contextlib import closing
from itertools import pairwise

import pytest

from baserate.config.time import DAY
from baserate.config.webhooks import Webhook
from baserate.outputs.webhooks import notifier
from baserate.outputs.webhooks.notifier import Notifier
from baserate.runtime.process import wall_time
from tests.support.receiver import Receiver, wait_until
from tests.webhooks.lines import LINK, alert


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(notifier, "FIRST_RETRY_SECONDS", 0.05)


def notifier_with(receiver, ids, queued_at=None, **options):
    made = Notifier({"hook": Webhook(url=receiver.url, **options)}, LINK, None)
    made.add(map(alert, ids), queued_at or wall_time())
    return made


def ids(deliveries):
    return "".join(sent.json["data"]["id"] for sent in deliveries)


def test_failures_are_retried_in_order_with_growing_pauses(receiver):
    receiver.answers.extend([(500, {})] * 4)
    made = notifier_with(receiver, "ab")
    with made.running():
        wait_until(lambda: made.deliveries["hook", "delivered"] == 2)
    assert ids(receiver.attempts) == "aaaaab" and made.deliveries["hook", "retried"] == 4
    pauses = [later.at - one.at for one, later in pairwise(receiver.attempts[:5])]
    assert all(pause >= 0.025 * 2**index for index, pause in enumerate(pauses))


def test_retry_after_is_waited_out(receiver):
    receiver.answers.append((429, {"Retry-After": "1"}))
    with notifier_with(receiver, "a").running():
        assert receiver.wait_for(1)[0].at - receiver.attempts[0].at >= 1


def test_slack_gets_one_message_a_second(receiver):
    with notifier_with(receiver, "ab", format="slack").running():
        first, second = receiver.wait_for(2)
    assert second.at - first.at >= 1


@pytest.mark.parametrize(("status", "age"), [(400, 0), (500, 4 * DAY)])
def test_a_hopeless_message_is_dropped_and_counted_and_the_next_is_sent(receiver, status, age):
    receiver.answers.append((status, {}))
    made = notifier_with(receiver, "ab", wall_time() - age)
    with made.running():
        assert ids(receiver.wait_for(1)) == "b"
    assert made.deliveries["hook", "dropped"] == 1


def test_a_receiver_that_is_gone_is_left_alone_and_its_messages_are_kept(receiver, caplog):
    receiver.status, made = 410, notifier_with(receiver, "ab")
    with made.running():
        wait_until(lambda: "is gone" in caplog.text)
    assert len(receiver.attempts) == 1 and made.depths == {"hook": 2}


def test_a_slow_receiver_does_not_hold_up_another(receiver):
    with closing(Receiver()) as slow:
        slow.awake.clear()
        made = Notifier({"slow": Webhook(url=slow.url), "b": Webhook(url=receiver.url)}, LINK, None)
        with made.running():
            made.add(map(alert, "ab"), wall_time())
            assert ids(receiver.wait_for(2)) == "ab" and slow.attempts == []
            slow.awake.set()


def test_lines_can_be_saved_before_they_are_queued(receiver):
    made = notifier_with(receiver, "a")
    saved = made.saved([alert("b", evidence={"odds": math.inf})], wall_time())
    assert made.depths == {"hook": 1}
    with Notifier({"hook": Webhook(url=receiver.url)}, LINK, saved).running():
        assert ids(receiver.wait_for(2)) == "ab"
