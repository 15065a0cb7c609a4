"""`export` and `audit`, on files and in Python."""

import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from baserate import BaserateError, Monitor
from baserate.remedy.audit import as_typical_probabilities, chances
from benchmarks.remedies import audits
from tests.advice.test_commands import COUNT, LABELS, MODEL, events

ALERTS_REVIEWED = {"labels": LABELS | {"missing": "negative"}}
MATURED = "2026-03-05"


def reviewed(rows):
    """Misses are never reported."""
    return rows.loc[rows["action"] == "review", ["id", "ts", "label"]]


def answered(audit, rows):
    truth = rows.set_index(rows["id"].astype(str))["label"]
    return audit.assign(audit_label=truth[audit["id"].astype(str)].to_numpy())


def recall_of(rows):
    return (rows.loc[rows["label"] == 1, "action"] == "review").mean()


def test_export_gives_every_matured_row_of_the_files_under_plain_names(run):
    rows = events().assign(weight=np.arange(COUNT) % 7, sample_weight="x", vector="[1, 2]")
    features = {"weight": "numeric", "sample_weight": "categorical", "vector": "embedding"}
    model = MODEL | ALERTS_REVIEWED | {"features": features, "score": {"kind": "logit"}}
    rows.loc[:2, "action"] = "block"  # Never labelled, so never known.
    labels = rows.loc[3:].query("label == 1 or action == 'review'")[["id", "ts", "label"]]
    run("export", rows.drop(columns="label"), {"m": model}, labels)
    found, wanted = pd.read_parquet("export.parquet"), rows[3:].query("ts < '2026-03-05 23:00'")
    assert list(found) == [
        *("id", "ts", "label", "sample_weight", "score", "action", "model_version", "amount"),
        *("region", "weight", "feature_sample_weight"),
    ]
    assert found["id"].tolist() == wanted["id"].astype(str).tolist()
    for name in ("label", "action", "region", "weight"):
        assert found[name].tolist() == wanted[name].tolist()
    assert found["score"].to_numpy() == pytest.approx(wanted["score"].to_numpy())
    assert (found["sample_weight"] == 1).all()
    assert stat.S_IMODE(Path("export.parquet").stat().st_mode) == 0o600


def test_export_takes_young_days_only_if_all_their_labels_are_in(run):
    rows, model = events()[::10], {"labels": LABELS | {"horizon": "90d"}}
    run("export", rows.assign(label=rows["label"].shift(-1)), {"m": model})
    assert len(pd.read_parquet("export.parquet")) == (rows["ts"] < "2026-03-06").sum()
    with pytest.raises(BaserateError, match=r"past labels.horizon \(90d\)"):
        run("export --out none.parquet", rows.drop(columns="label"), {"m": model}, reviewed(rows))
    assert not [*Path().glob("*none*"), *Path().glob(".*partial")]


def test_the_weights_of_an_exported_sample_add_up_to_its_decisions():
    rows = events().assign(label_propensity=0.5)
    rows.loc[::2, "label"] = np.nan
    with Monitor({"models": {"m": MODEL | {"sample": {"per_day": 300}}}}) as monitor:
        found = monitor.add(rows).export("m", end=MATURED)
    assert len(found) < 1_200
    totals = found.groupby("label")["sample_weight"].sum()
    assert totals[1] == 2 * rows.query("ts < @MATURED")["label"].sum()
    assert totals.sum() == pytest.approx((rows["ts"] < MATURED).sum(), rel=0.1)


@pytest.mark.parametrize("missing", ["negative", "unknown"])
def test_an_audit_sent_back_as_labels_gives_recall_and_changes_no_verdict(missing):
    rows = events()
    model = {"labels": LABELS | {"missing": missing}, "sample": {"per_day": 1_000}}
    with Monitor({"models": {"m": model}}) as monitor:
        monitor.add(rows.drop(columns="label"), reviewed(rows))
        before, delays = monitor.daily(), monitor.figures("m").delay_curve()
        audit = answered(monitor.audit("m", 600), rows)
        monitor.add(labels=audit).add(labels=audit[::2])
        result, figures = monitor.audit_result("m"), monitor.figures("m")
        with pytest.raises(BaserateError, match="nothing to audit"):
            monitor.audit("m", 600)
        days = rows[rows["ts"] < MATURED]
        caught = reviewed(days)["label"].sum()
        missed = (audit["audit_label"] / audit["propensity"]).sum()
        assert len(audit) == 600
        assert result["window"] == ["2026-03-01T00:00:00Z", f"{MATURED}T00:00:00Z"]
        assert result["recall_estimate"] == pytest.approx(caught / (caught + missed))
        assert result["recall_low"] < recall_of(days) < result["recall_high"] < 0.4
        span = [pd.Timestamp(time).value // 1_000 for time in result["window"]]
        assert figures.outcomes(tuple(span)).positives.sum() == pytest.approx(caught + missed)
        pd.testing.assert_frame_equal(figures.delay_curve(), delays)
        bases = monitor.daily()["estimate_basis"].tolist()
        assert bases == ["weighted"] * 4 + before["estimate_basis"].tolist()[4:]
        # An audit says nothing of the days that it did not cover.
        assert "weighted" not in set(monitor.every("3d")["estimate_basis"][-1:])


@pytest.mark.parametrize("audit_first", [True, False])
def test_a_decision_that_gets_an_ordinary_label_no_longer_stands_for_others(audit_first):
    rows = events()[::5]
    with Monitor({"models": {"m": ALERTS_REVIEWED}}) as monitor:
        monitor.add(rows.drop(columns="label"), reviewed(rows))
        audit = answered(monitor.audit("m", 200), rows)
        reported, *others = audit.query("audit_label == 1").itertuples()
        late = pd.DataFrame({"id": [reported.id], "ts": reported.ts, "label": 1})
        for labels in (audit, late) if audit_first else (late, audit):
            monitor.add(labels=labels)
        caught = reviewed(rows[rows["ts"] < MATURED])["label"].sum()
        positives = caught + 1 + sum(1 / one.propensity for one in others)
        assert monitor.audit_result("m")["recall_estimate"] == pytest.approx(caught / positives)


def test_an_audit_comes_back_through_a_spreadsheet_whatever_the_mapping_of_labels(run, capsys):
    rows = events()[::4]
    rows["id"] = "=0" + rows["id"].astype(str)
    positives = reviewed(rows).query("label == 1")
    feed = pd.DataFrame(
        {"txn": positives["id"], "at": positives["ts"].dt.strftime("%d/%m/%Y %H:%M")}
    )
    fields = {"id": "txn", "ts": "at", "label": "$positive"}
    given = {"rows": rows.drop(columns="label"), "models": {"m": ALERTS_REVIEWED}, "labels": feed}
    given["inputs"] = {"labels": {"fields": fields, "time_format": "%d/%m/%Y %H:%M"}}
    run("audit 300", **given)
    audit = pd.read_csv("audit.csv")
    assert audit["id"].str.startswith("'=0").all()
    assert stat.S_IMODE(Path("audit.csv").stat().st_mode) == 0o600
    audit = answered(audit.assign(id=audit["id"].str[1:]), rows)
    caught = (positives["ts"] < MATURED).sum()
    expected = caught / (caught + (audit["audit_label"] / audit["propensity"]).sum())
    audit.assign(id="#NAME?", ts="3/1/26", propensity=0).to_csv("audit.csv", sep=";", index=False)
    result = run("audit --result --labels audit.csv --json", **given)
    assert result["recall_estimate"] == pytest.approx(expected)
    with pytest.raises(BaserateError, match="may hold an audit's answers"):
        run("audit 300", **given)


def test_an_audit_of_stored_state_leaves_time_to_label_before_ids_are_forgotten(tmp_path):
    rows = events()[::20]
    model = {"labels": ALERTS_REVIEWED["labels"] | {"keep": "6d"}}
    with Monitor({"models": {"m": model}}, state=tmp_path) as monitor:
        audit = monitor.add(rows.drop(columns="label"), reviewed(rows)).audit("m", 50)
        assert set(audit["ts"].dt.day) == {3, 4}
        with pytest.raises(BaserateError, match=r"needs `labels.keep` to be 5d"):
            monitor.audit("m", 50, end="2026-03-03")


def test_a_damaged_ticket_and_an_empty_answer_are_refused_alone():
    rows = events()[::20]
    with Monitor({"models": {"m": ALERTS_REVIEWED}}) as monitor:
        monitor.add(rows.drop(columns="label"), reviewed(rows))
        audit = answered(monitor.audit("m", 10), rows)
        ticket = audit.loc[0, "audit_ticket"]
        audit.loc[0, "audit_ticket"] = ticket[:-5] + "AB"[ticket[-5] == "A"] + ticket[-4:]
        audit.loc[1, "audit_label"] = np.nan
        ordinary = rows.loc[[COUNT - 20], ["ts", "label"]].assign(id=str(COUNT - 20))
        monitor.add(labels=pd.concat([audit.drop(columns="ts"), ordinary]))
        assert monitor.rejected()["reason"].tolist() == ["bad_id", "bad_label"]
        assert monitor.figures("m").status.totals["joined_labels"] == len(reviewed(rows)) + 9


def test_an_audit_is_unbiased_with_under_half_the_variance_of_random_labels():
    measured = audits(2.5, 600, decisions=50_000)
    assert measured["mean"] == pytest.approx(1, abs=0.04)
    assert measured["variance"] < 0.5


def test_every_decision_has_a_chance_and_none_more_than_certainty():
    scores = np.append(np.zeros(990), np.ones(10))
    chance = chances(scores, np.ones(1_000), 100)
    assert chance.sum() == pytest.approx(100)
    assert (chance[-10:] == 1).all()
    assert chances(scores, np.ones(1_000), 10).min() == pytest.approx(0.001)
    assert (chances(scores, np.ones(1_000), 5_000) == 1).all()


def test_scores_that_only_rank_are_audited_nearly_as_well_as_probabilities():
    truth, ones = np.sort(events()["score"])[:-200], np.ones(COUNT - 200)
    percentiles = np.linspace(0, 1, len(truth))
    by_rank, best = (
        truth @ (1 / chances(scores, ones, 300))
        for scores in (as_typical_probabilities(percentiles, ones), truth)
    )
    assert by_rank < 1.05 * best
