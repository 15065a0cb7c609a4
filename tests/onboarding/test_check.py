import json
from pathlib import Path

import pytest
from kafka import KafkaProducer

from baserate.errors import BaserateError
from tests.support.kafka import create_topics
from tests.support.parsing import decision, label, lines

CONFIG = """\
models:
  fraud:
    segments: [region]
    features: {size: numeric}
    labels: {horizon: 14d, missing: unknown}
"""


@pytest.fixture
def labels(payments):
    return payments[["id", "label"]].assign(ts=payments["label_ts"])


@pytest.fixture
def check(run):
    def on(decisions, labels, config=CONFIG):
        Path("baserate.yaml").write_text(config)
        decisions.to_csv("d.csv", index=False)
        labels.to_csv("l.csv", index=False)
        return run("check", "--decisions", "d.csv", "--labels", "l.csv")

    return on


def test_sound_samples_pass_without_a_warning(check, payments, labels):
    result = check(payments, labels, CONFIG + "    rules: [{when: fn > 9, segment: region=eu}]")
    assert result.exit_code == 0 and "warning" not in result.output
    assert "3,000 of 3,000 (100%) labels find their decision" in result.output


def test_mostly_rejected_input_fails_with_the_first_reason(check, payments, labels):
    result = check(payments.assign(score=payments["score"] + 2), labels)
    assert result.exit_code == 1
    assert "3,000 rejected as bad_score, first at d.csv:2" in result.output


def test_ids_in_another_form_fail_with_an_example(check, payments, labels):
    result = check(payments, labels.assign(id="TX-00" + labels["id"].astype(str)))
    assert result.exit_code == 1
    assert "'TX-001700000000' in a label, '1700000000' in a decision" in result.output


def test_labels_with_the_transactions_date_are_spotted(check, payments, labels):
    output = check(payments, labels.assign(ts=payments["ts"].dt.date)).output
    assert "the delay looks like zero" in output and "$arrival" in output


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("size", "sise", "feature `sise` is in no decision"),
        ("size", "region", "feature `region` is unreadable"),
        ("14d", "3d", "come after `keep`"),
        ("segments: [region]", "alert_actions: [hold]", "no decision alerts"),
        ("[region]", "[id]\n    max_segments: 100", "is it an id?"),
        (
            "[region]",
            "[region]\n    rules: [{when: fn > 9, segment: region=EU}]",
            "no decision is in",
        ),
        ("models:", "inputs: {decisions: {fields: {id: customer}}}\nmodels:", "repeat an id"),
    ],
)
def test_a_configuration_that_does_not_fit_is_told_how(check, payments, labels, old, new, warning):
    assert warning in check(payments, labels, CONFIG.replace(old, new)).output


@pytest.mark.parametrize(
    ("label", "warning"),
    [
        (lambda rows: 1 - rows["label"], "positives have lower scores"),
        (lambda rows: rows["score"] > 0.3, "is `label` the prediction?"),
        (lambda rows: rows["customer"] % 2, "labels hardly go with the score"),
    ],
)
def test_labels_that_do_not_fit_the_scores_are_pointed_out(check, payments, labels, label, warning):
    assert warning in check(payments, labels.assign(label=label(payments))).output


def test_live_topics_are_sampled_from_their_ends(run, kafka_servers):
    topics = create_topics(kafka_servers, decisions=2, labels=1)
    producer = KafkaProducer(bootstrap_servers=kafka_servers)
    for number in range(40):
        record = decision(id=number, score=0.5 if number >= 20 else 7)
        producer.send(topics["decisions"], lines([record]), partition=number % 2)
    for number in (30, 31, 32, 99):
        producer.send(topics["labels"], lines([label(id=number)]))
    producer.close()
    kafka = json.dumps({"bootstrap_servers": kafka_servers, **topics})
    Path("baserate.yaml").write_text(f"{CONFIG}kafka: {kafka}\n")
    output = run("check", "--topics", "--limit", "20").output
    assert "20 of 20 (100%) records parse; the rest of the input was not read" in output
    assert "3 of 4 (75%) labels find their decision" in output

    Path("baserate.yaml").write_text(f"{CONFIG}kafka: {kafka.replace('labels-', 'absent-')}")
    with pytest.raises(BaserateError, match="no topic 'absent-"):
        run("check", "--topics")
