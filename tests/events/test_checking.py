import pytest

from baserate.config.time import parse_instant
from baserate.events.rows import TEXT
from tests.support.parsing import LABELS, column, decision, label, parse, parser, reasons

PLAIN = {"labels": LABELS}
CLASSES = {"classes": ["spam", "abuse", "fine"], "labels": LABELS}


def test_a_full_decision_becomes_its_row():
    record = decision(
        model="fraud",
        model_version="1.0",
        decided_by="velocity",
        degraded="queue full",
        feature_ts="2026-03-02T09:58:30Z",
        amount=12.5,
        label_propensity=0.5,
        segments={"region": "eu"},
        features={"size": 3, "device": "ios"},
    )
    table = parse([record]).decisions["fraud"]
    assert table.drop(["key", "check"]).to_pylist() == [
        {
            "ts": parse_instant(record["ts"]),
            "source": "test",
            "position": 1,
            "id": "a",
            "score": 0.25,
            "action": "allow",
            "model_version": "1.0",
            "decided_by": "velocity",
            "degraded": "queue full",
            "feature_age": 90,
            "amount": 12.5,
            "label_propensity": 0.5,
            "segment:region": "eu",
            "feature:size": 3,
            "feature:device": "ios",
        }
    ]
    assert {table[name].type for name in ("source", "action", "segment:region")} == {TEXT}


@pytest.mark.parametrize("score", [None, -0.1, 1.01, "high", True, [0.5]])
def test_a_score_must_be_a_number_in_range(score):
    assert reasons(parse([decision(score="0.5"), decision(score=score)])) == [(2, "bad_score")]


def test_a_ranking_score_is_checked_and_thresholded_as_logged():
    using = parser(score={"kind": "ranking", "range": [0, 1000]}, threshold=800)
    batch = parse([decision(score=one, action=None) for one in (799, 800, 1001)], using=using)
    assert column(batch, "score") == [0.799, 0.8]
    assert column(batch, "action") == ["allow", "review"]
    assert reasons(batch) == [(3, "bad_score")]


def test_a_logged_action_stands_over_the_threshold_in_any_letter_case():
    records = [decision(action="BLOCK", score=0), decision(action="", score=1), decision(score=1)]
    batch = parse(records, using=parser(threshold=0.5))
    assert column(batch, "action") == ["block", "review", "allow"]
    assert reasons(parse(records)) == [(2, "bad_action")]


def test_segment_values_of_any_type_and_script_are_text():
    values = [True, "TRUE", 3, 3.0, "a,b=c", "\u6771\u4eac", "NA", None, "", "x" * 257]
    batch = parse([decision(segments={"region": one}) for one in values])
    expected = ["true", "true", "3", "3", "a,b=c", "\u6771\u4eac", "NA", None, None, None]
    assert column(batch, "segment:region") == expected
    assert batch.notes == {"fraud": {"bad values of segment:region": 1}}


def test_degraded_false_is_not_a_reason():
    batch = parse([decision(degraded=one) for one in (False, True, "timeout")])
    assert column(batch, "degraded") == [None, "true", "timeout"]


def test_three_spellings_of_a_positive_and_one_reject():
    batch = parse([label(label=one) for one in (1, 1.0, True, "maybe")], "labels")
    assert column(batch, "label", input="labels") == [1, 1, 1]
    assert reasons(batch) == [(4, "bad_label")]
    assert "'maybe'" in batch.rejected[0].detail


def test_a_labels_words_are_configured():
    words = {"positive": ["fraud", "chargeback"], "negative": ["legit", -1], "unlabelled": "open"}
    values = ["Fraud", "chargeback", "LEGIT", -1, "0.00", "open", 0.5, None]
    batch = parse([label(label=one) for one in values], "labels", parser({"labels": words}))
    assert column(batch, "label", input="labels") == [1, 1, 0, 0, 0]
    assert reasons(batch) == [(7, "bad_label"), (8, "bad_label")]
    assert batch.notes == {"fraud": {"undecided_labels": 1}}


def test_with_several_models_a_decision_must_name_one():
    records = [decision(model=one) for one in ("b", "a", None, "c")] + [
        decision(model="a", score=2)
    ]
    batch = parse(records, using=parser(models={"a": PLAIN, "b": PLAIN}))
    assert [column(batch, "position", name) for name in "ab"] == [[2], [1]]
    assert reasons(batch) == [(3, "unknown_model"), (4, "unknown_model"), (5, "bad_score")]


def test_a_label_goes_to_its_model_its_sharers_or_everyone():
    models = {"live": PLAIN, "shadow": {"labels": LABELS | {"from": "live"}}, "other": PLAIN}
    records = [label(model=one) for one in ("live", None, "other", "typo")]
    batch = parse(records, "labels", parser(models=models))
    found = {name: column(batch, "position", name, "labels") for name in models}
    assert found == {"live": [1, 2], "shadow": [1, 2], "other": [2, 3]}
    assert reasons(batch) == [(4, "unknown_model")]


@pytest.mark.parametrize(
    ("settings", "alerts"),
    [
        ({}, [False, True, False]),
        ({"multilabel": True}, [True, True, False]),
        ({"threshold": {"spam": 0.5, "abuse": 0.9, "fine": 0.1}}, [True, False, True]),
    ],
)
def test_each_class_is_its_own_classifier(settings, alerts):
    scores = {"spam": 0.5, "abuse": 0.7, "fine": 0.1}
    records = [decision(scores=scores), decision(scores={"spam": 1})]
    batch = parse(records, using=parser(models={"m": CLASSES | settings}))
    rows = [batch.decisions[f"m/{name}"].to_pylist()[0] for name in scores]
    assert [row["score"] for row in rows] == list(scores.values())
    assert [row["action"] == "review" for row in rows] == alerts
    assert rows[0].get("predicted") == (None if "multilabel" in settings else "abuse")
    assert reasons(batch) == [(2, "bad_score")]


def test_a_label_is_positive_for_the_classes_that_it_names():
    records = [label(label=one) for one in ("spam", ["abuse", "spam"], "abuse|fine", [], "scam")]
    batch = parse(records, "labels", parser(models={"m": CLASSES | {"multilabel": True}}))
    assert column(batch, "label", "m/spam", "labels") == [1, 1, 0, 0]
    assert column(batch, "label", "m/abuse", "labels") == [0, 1, 1, 0]
    assert reasons(batch) == [(5, "bad_label")]
    assert len(parse(records, "labels", parser(models={"m": CLASSES})).rejected) == 4
