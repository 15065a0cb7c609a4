import json

import numpy as np
import pyarrow as pa
import pytest

from baserate.config import Config
from baserate.config.time import DAY, parse_instant
from baserate.errors import BaserateError
from baserate.events.parser import Parser
from tests.support.parsing import FRAUD, column, content, decision, lines, parse, parser, reasons

STANDARD = decision(segments={"region": "eu"}, features={"size": 2.0, "device": "ios"})
TEN = parse_instant(STANDARD["ts"])
EVENT = {
    "id": "the message's own",
    "time": STANDARD["ts"],
    "data": {
        "txn": {"id": "a", "geo": {"zone": "eu"}},
        "probabilities": [0.75, 0.25],
        "verdict": "allow",
        "inputs": {"size": 2.0, "device": "ios"},
    },
}
MAPPING = {
    "envelope": "data",
    "fields": {
        "id": "txn.id",
        "ts": "$.time",
        "score": "probabilities.1",
        "action": "verdict",
        "segments": {"region": "txn.geo.zone"},
        "features": "inputs",
    },
}


def test_an_envelope_reads_the_same_as_json_as_structs_and_as_json_in_a_cell():
    using = parser({"decisions": MAPPING})
    in_a_cell = EVENT | {"data": json.dumps(EVENT["data"])}
    assert content(parse([EVENT], using=using)) == content(parse([STANDARD]))
    for row in (EVENT, in_a_cell):
        batch = using.table("decisions", pa.Table.from_pylist([row]), "t")
        assert content(batch) == content(parse([STANDARD]))


def test_a_table_may_hold_maps_dictionaries_decimals_and_timestamps():
    table = pa.table(
        {
            "id": pa.array([b"a"]),
            "ts": pa.array([TEN * 1000], pa.timestamp("ns", "Asia/Tokyo")),
            "score": pa.array(["0.25"]).cast(pa.decimal128(5, 2)),
            "action": pa.array(["allow"], pa.large_string()).dictionary_encode(),
            "segments": pa.array([[("region", "eu")]], pa.map_(pa.string(), pa.string())),
            "size": pa.array([2], pa.int8()),
            "device": pa.array(["ios"], pa.string_view()),
        }
    )
    assert content(parser().table("decisions", table, "t")) == content(parse([STANDARD]))
    refused = parser().table("decisions", table.set_column(0, "id", [[b"\xff"]]), "t")
    assert reasons(refused) == [(1, "bad_id")]
    assert json.loads(refused.rejected[0].record)["features.device"] == "ios"


def test_a_missing_column_is_named_with_its_fix():
    table = pa.table({"id": ["a"], "ts": [TEN], "risk_score": [0.5], "action": ["allow"]})
    with pytest.raises(BaserateError, match=r"t has no column `score`.*score: risk_score"):
        parser().table("decisions", table, "t")


def test_the_id_and_time_may_come_from_kafka():
    using = parser({"decisions": {"fields": {"id": "$key", "ts": "$timestamp"}}})
    values = pa.array([lines([STANDARD | {"id": "x", "ts": 0}])] * 3)
    keys = pa.array([b"a", b'"a"', None])
    batch = using.records("decisions", values, "t", np.arange(3), keys, np.full(3, TEN))
    assert using.needs_keys("decisions") and not using.needs_keys("labels")
    assert content(batch) == content(parse([STANDARD] * 2))
    assert reasons(batch) == [(2, "bad_id")]
    assert content(parse([STANDARD], using=using)) == content(parse([STANDARD]))


def test_a_posted_list_of_chargebacks_is_dated_when_it_arrives():
    using = parser({"labels": {"fields": {"id": "txn", "ts": "$arrival", "label": "$positive"}}})
    export = b"txn,ts\na,2026-01-01\nb,2026-01-01\n"
    batch = using.upload("labels", export, "text/csv", "upload", now=TEN)
    assert column(batch, "ts", input="labels") == [TEN, TEN]
    assert column(batch, "label", input="labels") == [1, 1]
    with pytest.raises(BaserateError, match="only a running monitor"):
        using.upload("labels", export, "text/csv", "upload")


def test_a_label_column_gives_labels_and_never_costs_a_decision():
    records = [
        decision(y=1, label_ts=TEN + DAY),
        decision(y=0),
        decision(y=None),
        decision(y="maybe"),
        decision(y=1, label_ts="later"),
    ]
    batch = parse(records, using=parser({"decisions": {"fields": {"label": "y"}}}))
    assert len(batch.decisions["fraud"]) == 5
    assert column(batch, "ts", input="labels") == [TEN + DAY, TEN]
    assert reasons(batch) == [(4, "bad_label"), (5, "bad_ts")]
    assert {rejected.input for rejected in batch.rejected} == {"labels"}
    assert batch.notes == {"fraud": {"labels_dated_at_their_decision": 1}}


def test_a_decisions_label_is_read_only_when_asked_for():
    asked = Parser(Config.model_validate({"models": {"fraud": FRAUD}}), label_column=True)
    assert not parse([decision(label=1)]).labels
    assert column(parse([decision(label=1)], using=asked), "label", input="labels") == [1]


def test_rows_with_no_id_are_each_their_own_decision():
    using = parser({"decisions": {"fields": {"id": "$row", "label": "y"}}})
    batch = parse([decision(y=1), decision(y=0)], using=using)
    assert len(set(column(batch, "key"))) == 2
    assert column(batch, "key", input="labels") == column(batch, "key")


@pytest.mark.parametrize("declared", ["amount", "Amount"])
@pytest.mark.parametrize("written", ["amount", "Amount", "AMOUNT"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_feature_called_amount_scales_costs_only_if_mapped(declared, written, nested):
    record = decision(**{"features": {written: 500}} if nested else {written: 500})
    for mapped, expected in (({}, None), ({"amount": "amount"}, [500])):
        using = parser({"decisions": {"fields": mapped}}, features={declared: "numeric"})
        table = using.table("decisions", pa.Table.from_pylist([record]), "test")
        for batch in (parse([record], using=using), table):
            assert content(batch).get("amount") == expected
            assert column(batch, f"feature:{declared}") == [500]


def test_one_models_feature_leaves_anothers_costs_alone():
    models = {"fraud": FRAUD, "shadow": FRAUD | {"features": {"amount": "numeric"}}}
    batch = parse([decision(model=name, amount=5) for name in models], using=parser(models=models))
    assert [content(batch, name).get("amount") for name in models] == [[5], None]


def test_segments_and_features_may_be_in_one_object():
    using = parser({"decisions": {"fields": {"segments": "row", "features": "row"}}})
    batch = parse([decision(row={"region": "eu", "size": 2})] * 2, using=using)
    assert content(batch) == content(parse([decision(region="eu", size=2)] * 2))
