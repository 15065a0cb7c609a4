"""What workers learn of each other's configurations, and what a removed model keeps."""

import threading
import uuid

import pytest

from baserate.config import Config
from baserate.config.kafka import Kafka
from baserate.config.time import DAY
from baserate.events.parser import Parser
from baserate.join.changes import encode_changes
from baserate.join.join import Join
from baserate.runtime.kafka.client.clients import open_admin
from baserate.runtime.kafka.client.topics import Topics
from baserate.runtime.kafka.stages.verdicts import Verdicts
from baserate.runtime.kafka.state import configurations
from baserate.runtime.kafka.state.configurations import Configurations
from baserate.runtime.kafka.state.messages import Message, RowsOnly

PLAIN = {"labels": {"horizon": "1d", "missing": "negative"}}
ELABORATE = {
    "labels": {"horizon": "90m", "keep": "3d", "missing": {"allow": "negative"}, "from": "plain"},
    "segments": ["region", ["region", "product"]],
    "features": {"size": "numeric", "device": "categorical"},
    "classes": ["spam", "scam"],
    "threshold": {"spam": 0.5, "scam": 0.25},
    "score": {"kind": "ranking", "range": [0, 1000]},
    "reference": {"from": "2026-01-01", "to": "2026-02-01T06:00:00+01:00"},
    "policy": {"goal": "best_precision", "min_recall": 0.8},
    "windows": ["2h", "2w"],
    "rules": ["recall < 0.5 for 6h", {"when": "alerts > 9", "window": "3h"}],
    "detectors": [{"river": "ADWIN", "series": "alert_rate", "parameters": {"delta": 0.01}}],
}
ONE = Config.model_validate({"models": {"plain": PLAIN}})
BOTH = Config.model_validate(
    {"models": {"plain": PLAIN, "elaborate": ELABORATE}, "inputs": {"load_pause": "7s"}}
)


@pytest.fixture
def kafka(kafka_servers):
    kafka = Kafka(bootstrap_servers=kafka_servers, name=f"m{uuid.uuid4().hex[:8]}", shards=1)
    with open_admin(kafka) as admin:
        Topics(kafka).prepare(admin)
    return kafka


def test_a_removed_model_is_known_in_full_until_its_rows_have_expired(kafka, tmp_path, monkeypatch):
    earlier, later = (Configurations(config, kafka, tmp_path) for config in (BOTH, ONE))
    earlier.declare()
    later.declare()
    assert later.named(earlier.fingerprint) == BOTH
    now = configurations.wall_time()
    for days, names in ((5.9, ["elaborate/spam", "elaborate/scam"]), (6.1, [])):
        monkeypatch.setattr(configurations, "wall_time", lambda days=days: now + days * DAY)
        assert [one.name for one in later.absent_classifiers(for_keeps=2)] == names


def test_addresses_and_the_order_of_keys_do_not_make_another_configuration(tmp_path):
    def fingerprint(models, url, **webhook):
        kafka = {"bootstrap_servers": url.removeprefix("http://")}
        webhooks = {"log": {"url": url} | webhook}
        config = Config.model_validate({"models": models, "kafka": kafka, "webhooks": webhooks})
        return Configurations(config, config.kafka, tmp_path).fingerprint

    models, first, second = {"a": PLAIN, "b": PLAIN}, "http://127.0.0.1:1", "http://127.0.0.1:2"
    assert fingerprint(models, first) == fingerprint(dict(reversed(models.items())), second)
    assert fingerprint(models, first) != fingerprint(models, first, history=True)
    assert fingerprint(models, first) != fingerprint({"a": PLAIN}, first)


def test_changes_that_reach_a_removed_model_are_counted_once_when_it_is_back(tmp_path):
    def opened(classifiers, saved):
        return Verdicts(ONE, classifiers, saved, 1, threading.RLock())

    decision = b'{"id": "a", "ts": "2026-01-01T00:00:00Z", "score": 0.5, "action": "allow"}'
    batch = Parser(ONE).json_lines("decisions", decision, "test")
    without = opened([], b"")
    without.hear(
        Message(0, RowsOnly(), encode_changes(Join(ONE, tmp_path).apply(batch, 0).changes))
    )
    saved = without.snapshot()
    for _ in range(2):
        back = opened(ONE.classifiers.values(), saved)
        saved = back.snapshot()
        assert back.evaluators.figures["plain"].status.totals["decisions"] == 1
