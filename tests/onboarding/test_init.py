from pathlib import Path

import pytest

from baserate.config import load_config
from baserate.config.time import DAY
from baserate.demo.simulation import simulate
from baserate.errors import BaserateError
from baserate.events.batches import merge
from baserate.events.files import read_files
from baserate.events.parser import Parser
from tests.support.parsing import column, decision, label, lines

THEIR_NAMES = {
    "id": "Txn Ref",
    "customer": "Customer ID",
    "ts": "Created At",
    "score": "Fraud Probability",
    "action": "Result",
    "region": "Country",
    "size": "Amount: EUR",
}


def written():
    config = load_config("baserate.yaml")
    return config, next(iter(config.models.values()))


def test_a_spreadsheet_export_and_a_list_of_chargebacks_are_understood(run, payments):
    export = payments[list(THEIR_NAMES)].replace({"review": "Held", "allow": "Approved"})
    export.rename(columns=THEIR_NAMES).to_csv(
        "export.csv", sep=";", decimal=",", date_format="%d/%m/%Y %H:%M", index=False
    )
    chargebacks = payments.loc[payments["label"] == 1, ["id", "ts", "label_ts"]]
    chargebacks.to_csv("chargebacks.csv", header=["payment", "paid", "received"], index=False)

    result = run("init", "chargebacks.csv", "export.csv")

    config, model = written()
    assert (model.segment_fields, model.features) == (("Country",), {"Amount: EUR": "numeric"})
    assert model.alert_actions == ("Held",)
    assert (model.labels.horizon, model.labels.missing) == (10 * DAY, "negative")
    assert config.inputs.labels.fields.ts == "received"
    batch = merge(read_files(Parser(config), "decisions", ["export.csv"]))
    assert column(batch, "score", "model") == payments["score"].tolist()
    assert column(batch, "ts", "model")[-1] == payments["ts"].iloc[-1].floor("min").value // 1000
    assert "--decisions export.csv --labels chargebacks.csv" in result.output
    assert "# 99% of the sample's labels came within" in Path("baserate.yaml").read_text()


def test_one_file_with_the_label_in_words_and_no_id_or_action(run, payments):
    table = payments[["ts", "score", "size"]].assign(
        outcome=payments["label"].map({0: "a", 1: "b"})
    )
    table.to_parquet("scored.parquet")
    run("init", "scored.parquet")
    config, model = written()
    batch = merge(read_files(Parser(config), "decisions", ["scored.parquet"]))
    assert column(batch, "label", "model", "labels") == payments["label"].tolist()
    assert model.threshold == 0.5


def test_an_envelope_with_a_ranking_score(run, payments):
    events = [
        {
            "before": {"id": 0, "score": 0.5},
            "after": {
                "txn": {"id": row.id},
                "scoredAt": row.ts.value // 10**6,
                "risk": int(row.score * 999),
                "inputs": {"size": row.size},
            },
        }
        for row in payments.itertuples()
    ]
    Path("changes.jsonl").write_bytes(lines(events))
    assert "3,000 of 3,000 (100%) records parse" in run("init", "changes.jsonl").output
    config, model = written()
    assert config.inputs.decisions.fields.id == "after.txn.id"
    assert (model.score.kind, model.score.range) == ("ranking", (0, 1000))
    assert model.features == {"size": "numeric"}


def test_a_handful_of_standard_events_need_no_mapping(run):
    decisions = [decision(id=id, model="fraud", segments={"region": "eu"}) for id in "abc"]
    Path("d.jsonl").write_bytes(lines(decisions))
    Path("l.jsonl").write_bytes(lines([label(), label(id="b", label=0)]))
    run("init", "d.jsonl", "l.jsonl")
    config, model = written()
    assert list(config.models) == ["fraud"] and "inputs" not in config.model_fields_set
    assert (model.labels.horizon, model.labels.missing) == (21 * DAY, "unknown")


def test_reviews_and_chargebacks_together_mean_that_no_label_is_a_negative(run):
    simulate(10, 1_000).write(Path("events"))
    run("init", "events/decisions.parquet", "events/labels.parquet")
    assert written()[1].labels.missing == "negative"


def test_class_scores_make_a_multiclass_model(run):
    record = {"ts": "2026-03-02", "scores": {"spam": 0.25, "fine": 0.75}}
    Path("d.jsonl").write_bytes(lines([record | {"id": id, "label": "fine"} for id in "abc"]))
    assert "3 of 3 (100%) labels find" in run("init", "d.jsonl").output
    assert (written()[1].classes, written()[1].multilabel) == (("spam", "fine"), False)


def test_day_and_month_that_could_be_swapped_are_pointed_out(run, payments):
    payments[:300].to_csv("d.csv", date_format="%m/%d/%Y", columns=["id", "ts", "score"])
    assert "CHECK THIS: '%d/%m/%Y' fits too" in run("init", "d.csv").output
    assert written()[0].inputs.decisions.time_format == "%m/%d/%Y"


def test_an_existing_configuration_is_kept(run, payments):
    payments.to_csv("d.csv")
    Path("baserate.yaml").write_text("mine")
    with pytest.raises(BaserateError, match="--force"):
        run("init", "d.csv")
    assert Path("baserate.yaml").read_text() == "mine"


def test_a_file_with_no_score_says_so(run, payments):
    payments.to_csv("l.csv", columns=["id", "ts", "label"], index=False)
    with pytest.raises(BaserateError, match="no column looks like a model's score"):
        run("init", "l.csv")


def test_labels_with_no_time_are_kept_for_a_running_monitor(run, payments):
    payments.to_csv("d.csv", columns=["id", "ts", "score", "action"], index=False)
    payments.to_csv("l.csv", columns=["id", "label"], index=False)
    output = run("init", "d.csv", "l.csv").output
    assert written()[0].inputs.labels.fields.ts == "$arrival"
    assert "--decisions d.csv --out out\nThat leaves out l.csv" in output
