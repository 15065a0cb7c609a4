"""`Monitor` takes tables as people hold them, and says what is wrong with the rest."""

import duckdb
import pandas as pd
import polars
import pyarrow as pa
import pytest

from baserate import BaserateError, Monitor
from baserate.config import Config

SETTINGS = {"models": {"fraud": {"labels": {"horizon": "14d", "missing": "unknown"}}}}
DECISIONS = pd.DataFrame(
    {"id": [1, 2], "ts": "2026-03-02", "score": [0.9, 0.1], "action": ["block", "allow"]}
)
LABELS = pd.DataFrame({"id": [1, 2], "ts": "2026-03-03", "label": 1})
FORMS = {
    "indexed by id": lambda table: table.set_index("id"),
    "the id as index and column": lambda table: table.set_index(["id", "ts"], drop=False),
    "ids past 64 bits": lambda table: table.assign(id=[2**70, 2**70 + 1]),
    "categories": lambda table: table.astype("category"),
    "a sparse column": lambda table: table.astype({"id": "Sparse[int]"}),
    "other columns that Arrow lacks": lambda table: table.assign(wave=1j, thing=object()),
    "a record batch": pa.RecordBatch.from_pandas,
    "a reader": lambda table: pa.Table.from_pandas(table).to_reader(max_chunksize=1),
    "polars": lambda table: polars.from_pandas(table).cast({"ts": polars.Categorical}),
    "DuckDB": lambda table: duckdb.connect().from_df(table),
}


def outcomes(monitor):
    return monitor.daily()[["decisions", "tp", "fn"]].to_numpy().tolist()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_of_a_table_gives_the_same_counts(form):
    with Monitor(SETTINGS) as monitor:
        assert outcomes(monitor.add(form(DECISIONS), form(LABELS))) == [[2, 1, 1]]


def test_a_long_stream_with_nested_columns_keeps_its_positions(monkeypatch):
    monkeypatch.setattr("baserate.api.STEP_ROWS", 3)
    outputs = [{"scores": [0.5, 7.0 if id == 8 else 0.5], "by": "model"} for id in range(10)]
    table = polars.DataFrame(
        {"id": range(10), "ts": "2026-03-02", "action": "allow", "out": outputs}
    )
    fields = {"score": "out.scores.1", "decided_by": "out.by"}
    with Monitor(SETTINGS | {"inputs": {"decisions": {"fields": fields}}}) as monitor:
        assert outcomes(monitor.add(table)) == [[9, 0, 0]]
        assert monitor.rejected()["position"].tolist() == [9]


def test_one_loaded_configuration_serves_any_number_of_monitors():
    config = Config.model_validate(SETTINGS)
    for _ in range(2):
        with Monitor(config) as monitor:
            assert outcomes(monitor.add(DECISIONS, LABELS)) == [[2, 1, 1]]


def test_a_wrong_setting_is_named_without_its_value():
    sasl = {"mechanism": "PLAIN", "username": "monitor", "password": "correct-horse"}
    with pytest.raises(BaserateError, match=r"kafka\.sasl\.password") as refusal:
        Monitor(SETTINGS | {"kafka": {"bootstrap_servers": "localhost:9092", "sasl": sasl}})
    assert "horse" not in str(refusal.value)


@pytest.mark.parametrize(
    ("decisions", "message"),
    [
        ("decisions.csv", "is a str"),
        (DECISIONS.to_dict("records"), "is a list"),
        (polars.Series([0.9, 0.1]), "cannot read the Series"),
        (pd.concat([DECISIONS, DECISIONS[["score"]] / 2], axis=1), "score"),
    ],
)
def test_what_is_no_table_or_is_ambiguous_is_refused(decisions, message):
    with Monitor(SETTINGS) as monitor, pytest.raises(BaserateError, match=message):
        monitor.add(decisions)


def test_a_closed_monitor_can_be_read_but_takes_no_more():
    with Monitor(SETTINGS) as monitor:
        monitor.add(DECISIONS, LABELS)
    assert outcomes(monitor) == [[2, 1, 1]]
    with pytest.raises(BaserateError, match="closed"):
        monitor.add(DECISIONS)
