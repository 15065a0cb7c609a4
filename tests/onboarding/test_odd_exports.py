"""Exports whose names or words mislead, and what `init` must read from them all the same."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from baserate.errors import BaserateError
from baserate.events.batches import merge
from baserate.events.files import read_files
from baserate.onboarding.guess import guess
from tests.support.parsing import column


@pytest.fixture
def table(payments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return payments[["id", "ts", "score", "size", "label"]][::5]


def drafted(*exports):
    """Each is a table, or a list of records."""
    paths = [f"export-{number}" for number in range(len(exports))]
    for path, export in zip(paths, exports, strict=True):
        if isinstance(export, pd.DataFrame):
            export.to_csv(path, index=False)
        else:
            Path(path).write_text("\n".join(json.dumps(one, default=str) for one in export))
    return guess(paths, "utf-8", now=0)


def assert_understood(export, table):
    _, inputs, survey = drafted(export)
    batch = merge(read_files(survey.parser, "decisions", inputs["decisions"]))
    assert column(batch, "score", "model") == table["score"].tolist()
    assert column(batch, "ts", "model") == [time.value // 1000 for time in table["ts"]]
    assert column(batch, "label", "model", "labels") == table["label"].tolist()
    assert survey.config.models["model"].features == {"size": "numeric"}


@pytest.mark.parametrize(
    "words",
    [
        ("unconfirmed", "confirmed"),
        ("ok", "not ok"),
        ("show", "no-show"),
        ("compliant", "non-compliant"),
        ("not fraud", "fraud"),
        ("-", "+"),
    ],
)
def test_a_word_and_its_denial_or_two_marks_take_opposite_sides(table, words):
    assert_understood(table.assign(label=np.take(words, table["label"])), table)


@pytest.mark.parametrize("names", [("prob_0", "prob_1"), ("p_legit", "p_fraud")])
def test_of_both_classes_chances_the_rarer_is_the_score(table, names):
    chances = dict(zip(names, (1 - table["score"], table["score"]), strict=True))
    assert_understood(table.drop(columns="score").assign(**chances), table)


@pytest.mark.parametrize("other", ["account_created_at", "ingest_timestamp", "updated_ts"])
def test_the_time_of_something_else_is_not_the_decisions(table, other):
    export = table.assign(**{other: table["ts"] + pd.Timedelta(hours=5)})
    assert_understood(export.rename(columns={"ts": "txn_time"}), table)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S +0000 UTC",
        "%Y-%m-%d %H:%M:%S.0 +0000 UTC",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%a %b %d %H:%M:%S UTC %Y",
        "%d-%b-%y %I.%M.%S.000000 %p",
        "%d%b%Y:%H:%M:%S",
        "%Y-%m-%d-%H.%M.%S.000000",
        "%Y%m%d%H%M%S",
    ],
)
def test_other_programs_times_get_their_format(table, form):
    assert_understood(table.assign(ts=table["ts"].dt.strftime(form).str.upper()), table)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda row: {"Item": {name: {"S": str(value)} for name, value in row.items()}},
        lambda row: {"offset": row["id"], "ts": 1_790_000_000_000 + row["id"], "payload": row},
    ],
    ids=["tagged with types", "dumped from a topic"],
)
def test_a_wrapping_is_seen_through(table, wrap):
    assert_understood(list(map(wrap, table.to_dict("records"))), table)


def test_a_time_of_day_in_its_own_column_is_pointed_out(table):
    draft, *_ = drafted(table.assign(ts=table["ts"].dt.date, clock=table["ts"].dt.time))
    assert "CHECK THIS: clock is a time of day" in draft.as_yaml()


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [({"label": None}, "has no value"), ({"_change_type": "update_preimage"}, "change feed")],
)
def test_labels_that_would_count_wrongly_are_refused(table, columns, complaint):
    with pytest.raises(BaserateError, match=complaint):
        drafted(table.drop(columns="label"), table[["id", "ts", "label"]].assign(**columns))


@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_a_whole_table_in_one_object_is_refused(table, orient):
    export = table.assign(id=table["id"].astype(str)).reset_index(drop=True)
    with pytest.raises(BaserateError, match="a record on each line"):
        drafted([json.loads(export.to_json(orient=orient, date_format="iso"))])


def test_a_list_of_positives_may_have_an_empty_column_about_them(table):
    positives = table.loc[table["label"] == 1, ["id", "ts"]].assign(chargeback_reason=None)
    *_, survey = drafted(table.drop(columns="label"), positives)
    assert survey.config.inputs.labels.fields.label == "$positive"
