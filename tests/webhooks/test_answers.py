from datetime import timedelta

import pytest

from baserate.config.time import HOUR, parse_instant
from baserate.config.webhooks import Webhook
from baserate.incidents.log import Entry
from baserate.outputs.webhooks.formats import as_pagerduty, as_slack
from baserate.outputs.webhooks.notifier import Notifier
from tests.webhooks.lines import LINK, alert, then, trigger


def test_a_silence_set_ahead_holds_what_matches_and_delivers_what_outlasts_it(receiver):
    lasting, brief, elsewhere = alert("lasting"), alert("brief"), alert("other", segment="all")
    start, end = (lasting.at + timedelta(hours=hours) for hours in (1, 3))
    silence = Entry(
        "s", "silence", "fraud", "ana", start, start=start, end=end, segment="region=eu"
    )
    now, hooks = parse_instant(lasting.at), {"hook": Webhook(url=receiver.url)}
    notifier = Notifier(hooks, LINK, None, silences=lambda _: [silence])
    notifier.add([alert("early")], now)
    lines = [lasting, trigger(lasting), brief, then(brief, "resolved"), elsewhere]
    notifier.add(lines, now + 2 * HOUR)

    notifier = Notifier(hooks, LINK, notifier.saved(), silences=lambda _: [silence])
    notifier.follow(now + 2 * HOUR, {"fraud": now + 2 * HOUR}, heard=True)
    assert (notifier.depths, notifier.version) == ({"hook": 2}, 0)
    notifier.follow(now + 3 * HOUR, {"fraud": now + 3 * HOUR}, heard=True)
    assert notifier.deliver_all() == {}
    told = [one.json["data"]["id"] for one in receiver.delivered]
    assert told == ["early", "other", "lasting", "t-lasting"]


@pytest.mark.parametrize(
    ("silenced", "segment", "covered"),
    [
        ("region=eu", "product=card,region=eu", True),
        ("region=eu,product=card", "product=card,region=eu", True),
        ("region=eu,product=card", "region=eu", False),
        ("region=eu", "region=eu, west", False),
        ("region=eu", r"shop=a\,region=eu", False),
        ("all", "region=eu", False),
    ],
)
def test_a_segments_silence_covers_the_segments_within_it(silenced, segment, covered):
    line = alert(segment=segment)
    end = line.at + timedelta(hours=1)
    silence = Entry("s", "silence", "fraud", "ana", line.at, end=end, segment=silenced)
    assert silence.silences(line, line.at) == covered


def test_an_acknowledgement_reaches_pagerduty_once_and_slack_as_plain_text():
    opening = alert()
    taken = then(opening, "updated", acknowledged_by="ana", note="<!channel> mine")

    def actions(line, previous):
        return [one["event_action"] for one in as_pagerduty(line, LINK, "key", previous)]

    assert actions(taken, opening) == ["trigger", "acknowledge"]
    assert actions(then(taken, "updated"), taken) == ["trigger"]
    message = as_slack(taken, LINK, opening)
    assert message["text"].startswith("Acknowledged: ")
    assert "by ana. &lt;!channel&gt; mine" in str(message)
