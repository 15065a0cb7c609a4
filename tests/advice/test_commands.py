import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, log_loss

from baserate import BaserateError, Calibrator
from baserate.advice.compare import compare
from baserate.advice.selection import Period
from baserate.advice.sources import open_source
from tests.support.outcomes import scored_rows

LABELS = {"horizon": "1d", "missing": "unknown"}
MODEL = {"labels": LABELS, "segments": ["region"], "costs": {"false_negative": 9}}
COUNT = 20_000


def events(seed=0, first_day="2026-03-01", days=6, **options):
    """Decisions with the label as a column."""
    scores, labels = scored_rows(seed, COUNT, **options)
    return pd.DataFrame(
        {
            "id": np.arange(COUNT) + seed * COUNT,
            "ts": pd.Timestamp(first_day) + pd.to_timedelta(np.arange(COUNT) * days / COUNT, "D"),
            "score": scores,
            "action": np.where(scores >= 0.3, "review", "allow"),
            "region": np.resize(["eu", "[/us]"], COUNT),
            "label": labels.astype(float),
        }
    )


def blurred(rows, where):
    noise = np.random.default_rng(9).normal(0, 2.5, len(rows)) * where
    return rows.assign(score=expit(logit(rows["score"]) + noise))


def test_calibrate_gives_a_calibrator_that_serving_code_can_load(run):
    rows = events(truth=lambda odds: odds + 1)
    result = run("calibrate --json", rows)
    calibrator = Calibrator.from_trigger(result)
    assert result["calibrator"]["odds_factor"] == pytest.approx(np.e, rel=0.1)
    assert result["judged_on"] == ["2026-03-04T00:00:00Z", "2026-03-07T00:00:00Z"]
    later = rows[COUNT // 2 :]
    after = log_loss(later["label"], calibrator(later["score"].to_numpy()))
    assert result["evidence"]["log_loss_after"] == pytest.approx(after, rel=0.002)
    assert result["threshold"] == pytest.approx(calibrator(0.3))
    assert "Use the prior calibrator" in run("calibrate", rows)


def test_calibrate_looks_only_at_the_scores_now_being_served(run):
    broken = events(truth=lambda odds: odds + 1, days=12).assign(calibrator_version="none")
    mended = events(1, "2026-03-13").assign(calibrator_version="c1")
    output = run("calibrate", pd.concat([broken, mended]))
    assert "Fitted from 2026-03-13" in output
    assert "No calibrator gains" in output


def test_calibrate_turns_a_ranking_score_into_probabilities(run):
    rows = events()
    points = np.round(999 * rows["score"] ** 0.3)
    model = MODEL | {"score": {"kind": "ranking", "range": [0, 999]}}
    result = run("calibrate --json", rows.assign(score=points), {"m": model})
    calibrated = Calibrator.from_trigger(result)(points.to_numpy())
    assert log_loss(rows["label"], calibrated) < 1.02 * log_loss(rows["label"], rows["score"])
    assert "log_loss_before" not in result["evidence"]


def test_threshold_gives_the_choice_the_current_point_and_the_curve(run):
    rows = events()
    result = run(
        "threshold --goal best_precision --min-recall 0.8 --segment region=eu --no-confirm --json",
        rows,
    )
    eu = rows[rows["region"] == "eu"]
    positives = eu.loc[eu["label"] == 1, "score"]
    assert result["chosen"]["recall"] == pytest.approx((positives >= result["threshold"]).mean())
    assert 0.8 <= result["chosen"]["recall"] < 0.82
    assert result["current"]["recall"] == pytest.approx((positives >= 0.3).mean())
    assert result["curve"][0]["alerts_per_day"] == pytest.approx(len(eu) / 6, rel=0.01)
    assert result["curve"][-1]["threshold"] is None


def test_threshold_confirms_its_choice_on_later_decisions(run):
    rows = events()
    result = run("threshold --goal best_precision --min-recall 0.8 --json", rows)
    later = rows[COUNT // 2 :].query("label == 1")
    assert result["window"][1] == result["confirmation"]["window"][0] == "2026-03-04T00:00:00Z"
    assert result["confirmation"]["holds"]
    recall = (later["score"] >= result["threshold"]).mean()
    assert result["confirmation"]["chosen"]["recall"] == pytest.approx(recall)


def test_capacity_that_is_left_over_later_does_not_fail_a_threshold(run):
    rows = pd.concat([events()[: COUNT // 2 : 2], events()[COUNT // 2 :: 4]])
    later = run("threshold --goal top_k --capacity 200 --json", rows)["confirmation"]
    assert later["holds"]
    assert later["chosen"]["alerts_per_day"] < 120


def test_a_threshold_that_fails_on_later_decisions_exits_with_one(run):
    rows = events()[::2]
    rows.loc[COUNT // 2 :, "score"] /= 4
    output = run("threshold --goal best_precision --min-recall 0.8", rows, code=1)
    assert "It fails later" in output
    assert "against the policy's limit of 0.8" in output
    assert "not confirmed" in run("threshold", rows[::20])


def test_threshold_speaks_in_logits_for_a_model_that_logs_them(run):
    rows = events()
    model = MODEL | {"score": {"kind": "logit"}}
    result = run("threshold --json", rows.assign(score=logit(rows["score"])), {"m": model})
    assert result["threshold"] == pytest.approx(logit(0.1), abs=0.4)


def test_threshold_counts_alerts_that_never_get_a_label(run):
    rows = events()
    labels = rows.loc[rows["action"] == "allow", ["id", "ts", "label"]]
    result = run(
        "threshold --goal top_k --capacity 200 --to 2026-03-05 --split 2026-03-04 --json",
        rows.drop(columns="label"),
        labels=labels,
    )
    alerts = (rows.loc[rows["ts"] < "2026-03-04", "score"] >= result["threshold"]).sum()
    assert 0.95 * 600 <= alerts <= 600


def test_threshold_lists_the_actions_of_a_cost_matrix(run):
    actions = {
        "allow": {"positive": 20},
        "review": {"fee": 1, "capacity": 100},
        "block": {"negative": 4},
    }
    model = MODEL | {"policy": {"goal": "cost_matrix", "actions": actions}}
    lines = [line.split() for line in run("threshold", events(), {"m": model}).splitlines()]
    review = next(line for line in lines if line[0] == "review")
    assert 90 < float(review[2]) <= 100


def test_an_impossible_policy_exits_with_one(run):
    assert "no feasible threshold" in run(
        "threshold --min-recall 0.9 --capacity 5", events(), code=1
    )


def test_compare_fails_a_version_that_is_worse_in_one_segment(run):
    new = events(1, "2026-03-07")
    new = blurred(new, new["region"] != "eu").assign(model_version="v2")
    rows = pd.concat([events().assign(model_version="v1"), new])
    output = run("compare v1 m@v2", rows, code=1)
    assert "credibly worse in: all; region=[/us]." in output
    assert "different times" in output
    assert "not paired" in output


def shadowed(shadow_labels):
    live = events()
    models = {"live": MODEL | {"labels": LABELS | {"missing": "negative"}}}
    models["shadow"] = MODEL | {"labels": LABELS | {"from": "live"} | shadow_labels}
    shadow = live[COUNT // 2 :].assign(
        action=np.where(live["score"][COUNT // 2 :] >= 0.1, "review", "allow")
    )
    rows = pd.concat([live.assign(model="live"), shadow.assign(model="shadow")])
    labels = live.loc[(live["label"] == 1) | (live["action"] == "review"), ["id", "ts", "label"]]
    return rows.drop(columns="label"), models, labels.assign(model="live")


def test_compare_judges_a_shadow_model_on_the_time_in_which_both_ran(run):
    rows, models, labels = shadowed({"missing": {"allow": "negative", "review": "negative"}})
    result = run("compare live shadow --json", rows, models, labels)
    assert result["baseline"]["window"] == result["candidate"]["window"]
    assert result["baseline"]["window"][0] == "2026-03-04T00:00:00Z"
    verdicts = {
        one["metric"]: one["verdict"] for one in result["differences"] if one["segment"] == "all"
    }
    assert (verdicts["recall"], verdicts["roc_auc"]) == ("better", "no credible difference")


def test_compare_takes_outcomes_from_the_baseline_and_counts_who_changes_sides(run):
    rows, models, labels = shadowed({"missing": "negative"})
    result = run("compare live shadow --json", rows, models, labels)
    shared = events()[COUNT // 2 :]
    moved = shared[shared["score"].between(0.1, 0.3)]
    assert result["changed_sides"] == [
        {
            "segment": "all",
            "sampled": False,
            "decisions": len(shared),
            "newly_alerted": len(moved),
            "newly_caught": moved["label"].sum(),
            "no_longer_alerted": 0,
            "newly_missed": 0,
        }
    ]
    matured = shared[shared["ts"] < "2026-03-05 23:00"]
    precision = next(one for one in result["differences"] if one["metric"] == "precision")
    alerted = matured.loc[matured["score"] >= 0.1, "label"]
    assert precision["candidate"]["value"] == pytest.approx(alerted.mean())
    backwards = run("compare shadow live --json --gate roc_auc", rows, models, labels, code=2)
    assert "alerts never get a label" in backwards["doubts"][-1]


def test_compare_refuses_unpaired_sides_of_which_one_hides_its_false_alerts(run):
    rows, models, labels = shadowed({"missing": "negative"})
    rows = rows[(rows["model"] == "shadow") == (rows["id"] % 2 == 0)]
    with pytest.raises(BaserateError, match="would hide false alerts"):
        run("compare live shadow", rows, models, labels)


@pytest.mark.parametrize(("noise", "code"), [(0.0, 0), (0.1, 2), (1.0, 1)])
def test_compare_passes_only_what_is_shown_to_be_no_worse(run, noise, code):
    live = events()[::8]
    shadow = blurred(live, noise).assign(model="shadow")
    ranking = MODEL | {"score": {"kind": "ranking"}}
    rows = pd.concat([live.assign(model="live"), shadow])
    result = run("compare live shadow --json", rows, {"live": MODEL, "shadow": ranking}, code=code)
    assert all(one["paired"] and one["metric"] != "log_loss" for one in result["differences"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("calibrate --segment region=ue", "try region=eu"),
        ("calibrate --from 2027-01-01", "no decisions in that period"),
        ("calibrate --from yesterday", "cannot read the period"),
        ("calibrate --split 2020-01-01", "cannot be split"),
        ("threshold --goal best_precision", "min_recall"),
        ("threshold --model other", "no model 'other'"),
        ("threshold --url 127.0.0.1:1", "either event files"),
        ("compare v1 v1", "the same decisions"),
        ("compare v1 v2", "insufficient data"),
        ("compare v1 v2 --gate auc", "roc_auc"),
    ],
)
def test_a_request_that_cannot_be_answered_says_why(run, arguments, complaint):
    rows = events()[::40]
    with pytest.raises(BaserateError, match=complaint):
        run(arguments, rows.assign(model_version=np.resize(["v1"] * 20 + ["v2"], len(rows))))


def test_where_a_sample_is_thin_the_counts_of_all_decisions_are_compared(tmp_path):
    live = events(days=2)
    rows = pd.concat([live.assign(model="live"), blurred(live, 0.4).assign(model="shadow")])
    rows.to_parquet(tmp_path / "rows.parquet")
    model = MODEL | {"sample": {"per_day": 40}}
    (tmp_path / "b.yaml").write_text(yaml.safe_dump({"models": {"live": model, "shadow": model}}))
    # No row is kept beyond the sample, as on a monitor.
    with open_source(tmp_path / "b.yaml", [str(tmp_path / "rows.parquet")], None, None) as source:
        result = compare(source, "live", "shadow", Period(), [], 0.05)
    assert result["changed_sides"][0]["sampled"]
    precision = next(one for one in result["differences"] if one["metric"] == "average_precision")
    assert not precision["paired"]
    truth = average_precision_score(live["label"], live["score"])
    assert precision["baseline"]["value"] == pytest.approx(truth, rel=0.01)
