import base64
import json
from pathlib import Path

import numpy as np
import pandas as pd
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


def labels_read(*paths):
    config, _ = written()
    input = "labels" if len(paths) > 1 else "decisions"
    return column(merge(read_files(Parser(config), input, paths[-1:])), "label", "model", "labels")


@pytest.mark.parametrize(
    ("negative", "positive", "stray"),
    [
        (0, 1, "?"),
        (0, 1, -1),
        ("no", "yes", "#DIV/0!"),
        ("FALSE", "TRUE", "ask Sam"),
        (-1, 1, "?"),
        (1, 2, ""),
        ("cleared", "stolen", "-"),
    ],
)
def test_a_stray_among_the_labels_is_no_positive(run, payments, negative, positive, stray):
    payments.to_csv("d.csv", columns=["id", "ts", "score", "action"], index=False)
    strays = payments["score"] > 0.45  # Cases still under review have the highest scores.
    words = payments["label"].map({0: str(negative), 1: str(positive)}).mask(strays, str(stray))
    payments[["id", "label_ts"]].assign(label=words).to_csv("l.csv", index=False)
    run("init", "d.csv", "l.csv")
    assert labels_read("d.csv", "l.csv") == payments["label"][~strays].tolist()


def test_the_scores_tell_which_word_is_positive_where_that_is_the_commoner(run, payments):
    table = payments[["id", "ts", "score", "label"]]
    table = table[(table["label"] == 1) | (table.index % 30 == 0)]
    table.assign(label=table["label"].map({0: "b", 1: "a"})).to_csv("d.csv", index=False)
    run("init", "d.csv")
    assert labels_read("d.csv") == table["label"].tolist()


@pytest.mark.parametrize(
    ("name", "words", "decoy"),
    [
        ("result", ("negative", "positive"), lambda rows: {"patient_class": rows["region"]}),
        ("culture", ("negative", "positive"), lambda rows: {"class": rows["score"] > 0.1}),
        ("is_fraud", (0, 1), lambda rows: {"label": (rows["score"] > 0.3).astype(int)}),
        ("churn", (0, 1), lambda rows: {"default": rows["customer"] % 2}),
        ("fraud_flag", (0, 1), lambda rows: {"is_new": rows["customer"] % 2}),
    ],
)
def test_the_label_is_the_column_that_behaves_like_one(run, payments, name, words, decoy):
    truth = {name: payments["label"].map(dict(enumerate(words)))}
    payments[["id", "ts", "score"]].assign(**decoy(payments), **truth).to_csv("d.csv", index=False)
    run("init", "d.csv")
    assert labels_read("d.csv") == payments["label"].tolist()


def test_it_asks_which_of_two_is_the_label(run, payments):
    other = payments["label"] & (payments["customer"] % 2)
    table = payments[["id", "ts", "score"]].assign(is_fraud=payments["label"], chargeback=other)
    table.to_csv("d.csv", index=False)
    with pytest.raises(BaserateError, match=r"`is_fraud` or `chargeback`; name it with --label"):
        run("init", "d.csv")
    run("init", "d.csv", "--label", "chargeback")
    assert labels_read("d.csv") == other.tolist()


def test_a_change_stream_gives_the_rows_own_time_and_its_decimals(run, payments):
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "4"}}
    schema = {"fields": [{"field": "after", "fields": [decimal | {"field": "score"}]}]}
    events = [
        {
            "schema": schema,
            "payload": {
                "op": "r",
                "ts_ms": 1_790_000_000_000 + row.Index,
                "after": {
                    "id": row.id,
                    "created_at": row.ts.value // 1000,
                    "score": base64.b64encode(round(row.score * 10_000).to_bytes(2)).decode(),
                },
            },
        }
        for row in payments[:300].itertuples()
    ]
    Path("changes.jsonl").write_bytes(lines(events))
    run("init", "changes.jsonl")
    batch = merge(read_files(Parser(written()[0]), "decisions", ["changes.jsonl"]))
    assert column(batch, "ts", "model") == [one.value // 1000 for one in payments["ts"][:300]]
    assert column(batch, "score", "model") == payments["score"][:300].tolist()
    assert not written()[1].features


def test_a_model_servers_log_is_understood(run, payments):
    events = [
        {
            "request_id": row.id,
            "timestamp_ms": row.ts.value // 10**6,
            "request": json.dumps({"instances": [{"size": row.size}]}),
            "response": json.dumps({"predictions": [[1 - row.score, row.score]]}),
        }
        for row in payments[:300].itertuples()
    ]
    Path("log.jsonl").write_bytes(lines(events))
    run("init", "log.jsonl")
    batch = merge(read_files(Parser(written()[0]), "decisions", ["log.jsonl"]))
    assert column(batch, "score", "model") == payments["score"][:300].tolist()
    assert column(batch, "feature:size", "model") == pytest.approx(payments["size"][:300].tolist())
    assert list(written()[1].features) == ["size"]


@pytest.mark.parametrize(("first", "unit"), [(46023, "spreadsheet"), (20454, "days")])
def test_a_count_of_days_is_seen_to_be_one(run, payments, first, unit):
    payments[["id", "score"]].assign(date=first + payments.index // 50).to_csv("d.csv", index=False)
    assert "from 2026-01-01 00:00 to 2026-03-01" in run("init", "d.csv").output
    assert written()[0].inputs.decisions.time_unit == unit


def test_every_partition_is_sampled_and_what_is_left_out_is_named(run, payments, monkeypatch):
    monkeypatch.setattr("baserate.onboarding.sample.SAMPLE_RECORDS", 500)
    table = payments[["id", "ts", "score", "region"]].assign(
        note=payments["id"].map("see {}".format), currency="EUR", spare=None
    )
    table.to_parquet("events", partition_cols=["region"])
    run("init", "events")
    assert written()[1].segment_fields == ("region",)
    for remark in ("too many values: note.", "always the same: currency.", "plain value: spare."):
        assert remark in Path("baserate.yaml").read_text()


def test_customers_who_are_scored_each_month_get_an_id_of_two_fields(run, payments):
    month = pd.to_datetime(
        pd.DataFrame({"year": 2026, "month": payments.index // 500 + 1, "day": 1})
    )
    rows = payments.assign(id=payments.index % 500, ts=month, known=month + pd.DateOffset(months=1))
    rows[["id", "ts", "score"]].to_parquet("d.parquet")
    rows[["id", "ts", "known", "label"]].rename(columns={"ts": "month"}).to_csv(
        "l.csv", index=False
    )
    output = run("init", "d.parquet", "l.csv").output
    inputs = written()[0].inputs
    assert (inputs.decisions.fields.id, inputs.labels.fields.id) == (("id", "ts"), ("id", "month"))
    assert "3,000 of 3,000 (100%) labels find" in output and "repeat an id" not in output

    rows[["id", "ts", "score", "label"]].to_csv("both.csv", index=False)
    assert "repeat an id" not in run("init", "both.csv", "--force").output

    rows[["id", "known", "label"]].to_csv("l.csv", index=False)
    with pytest.raises(BaserateError, match=r"each `id` in d\.parquet is scored several times"):
        run("init", "d.parquet", "l.csv", "--force")


def test_a_status_is_the_label_only_if_it_goes_with_the_score(run, payments):
    payments.to_csv("d.csv", columns=["id", "ts", "score"], index=False)
    labels, words = payments[["id", "label_ts"]], {0: "lost", 1: "won"}
    labels.assign(status=(payments["customer"] % 2).map(words)).to_csv("l.csv", index=False)
    with pytest.raises(BaserateError, match="every row of the labels is a positive"):
        run("init", "d.csv", "l.csv")
    labels.assign(status=payments["label"].map(words)).to_csv("l.csv", index=False)
    run("init", "d.csv", "l.csv")
    assert labels_read("d.csv", "l.csv") == payments["label"].tolist()


WRITINGS = {
    "log.parquet": lambda vector: vector,
    "log.jsonl": list,
    "json.csv": lambda vector: json.dumps(vector.tolist()),
    "numpy.csv": str,
    "postgres.csv": lambda vector: "{" + ",".join(map(str, vector)) + "}",
}


@pytest.mark.parametrize(
    ("path", "length"),
    [*((path, length) for path in WRITINGS for length in (3, 96)), ("log.parquet", 4096)],
)
def test_lists_of_numbers_of_one_length_are_an_embedding(run, payments, path, length):
    table, random = payments[["id", "ts", "score", "size"]][::50], np.random.default_rng(0)
    table = table.assign(
        text=[WRITINGS[path](one) for one in random.normal(size=(len(table), length))],
        clicks=[WRITINGS[path](np.arange(one)) for one in random.integers(2, 9, len(table))],
    )
    if path.endswith("jsonl"):
        table.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(table, f"to_{path.partition('.')[2]}")(path, index=False)
    output = run("init", path).output
    features = written()[1].features
    assert (features["size"], features["text"]) == ("numeric", "embedding")
    assert features.get("clicks") != "embedding"
    assert "text." not in output and "`text`" not in output
