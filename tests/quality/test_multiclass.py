import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score

from baserate import Monitor
from baserate.config import Config
from baserate.runtime.replay import replay

CLASSES = ["fine", "hate", "spam"]
COUNT = 3_000
RANDOM = np.random.default_rng(0)
ACTUAL = RANDOM.choice(3, COUNT, p=[0.8, 0.05, 0.15])
SCORES = softmax(RANDOM.normal(2 * np.eye(3)[ACTUAL]), axis=1)
DECISIONS = pd.DataFrame(
    {
        "id": np.arange(COUNT),
        "ts": "2026-03-02T10:00:00Z",
        "scores": [dict(zip(CLASSES, row, strict=True)) for row in SCORES],
        "language": np.resize(["en", "de"], COUNT),
    }
)
LABELS = DECISIONS[["id", "ts"]].assign(label=np.array(CLASSES)[ACTUAL])


def settings(**more):
    labels = {"horizon": "1d", "missing": "unknown"}
    return {
        "models": {"posts": {"classes": CLASSES, "segments": ["language"], "labels": labels} | more}
    }


def overall(averages):
    return averages[averages["segment"] == "all"].set_index("average")


def assert_agrees(averages, actual, predicted, beta=1.0):
    for average, row in overall(averages).iterrows():
        expected = precision_recall_fscore_support(actual, predicted, average=average, beta=beta)
        assert row[["precision", "recall", "f_beta"]].tolist() == pytest.approx(expected[:3])
    assert sorted(overall(averages).index) == ["macro", "micro", "weighted"]


def test_a_replay_writes_averages_and_a_matrix_that_agree_with_scikit_learn(tmp_path):
    DECISIONS.to_parquet(tmp_path / "d.parquet")
    LABELS.to_parquet(tmp_path / "l.parquet")
    files = [str(tmp_path / "d.parquet")], [str(tmp_path / "l.parquet")]
    replay(Config.model_validate(settings(beta=2)), *files, tmp_path)

    averages = pd.read_parquet(tmp_path / "averages.parquet")
    assert_agrees(averages, ACTUAL, SCORES.argmax(axis=1), beta=2)
    for average in ("macro", "weighted"):
        expected = roc_auc_score(ACTUAL, SCORES, multi_class="ovr", average=average)
        assert overall(averages).loc[average, "roc_auc"] == pytest.approx(expected, abs=0.002)
    cells = pd.read_parquet(tmp_path / "confusion.parquet")
    cells = cells.query("window == 'kept' and segment == 'language=en'")
    matrix = cells.pivot(index="actual", columns="predicted", values="decisions").fillna(0)
    assert np.array_equal(matrix, confusion_matrix(ACTUAL[::2], SCORES.argmax(axis=1)[::2]))


def test_a_multilabel_model_is_averaged_at_its_own_thresholds_and_has_no_matrix():
    thresholds = {"fine": 0.5, "hate": 0.2, "spam": 0.3}
    actual = np.random.default_rng(1).random(SCORES.shape) < SCORES
    labels = LABELS.assign(label=[np.array(CLASSES)[row].tolist() for row in actual])
    with Monitor(settings(multilabel=True, threshold=thresholds)) as monitor:
        monitor.add(DECISIONS, labels)
        assert_agrees(monitor.averages(), actual, list(thresholds.values()) <= SCORES)
        assert set(monitor.averages(monitor.windows())["window"]) == {"1h", "24h", "7d"}
        assert monitor.confusion().empty


def test_a_class_with_no_positives_is_left_out_of_the_macro_recall():
    seen = ACTUAL != 1
    with Monitor(settings()) as monitor:
        monitor.add(DECISIONS[seen], LABELS[seen])
        recall = precision_recall_fscore_support(
            ACTUAL[seen], SCORES.argmax(axis=1)[seen], labels=[0, 2], average="macro"
        )[1]
        assert overall(monitor.averages()).loc["macro", "recall"] == pytest.approx(recall)


def test_a_revised_label_moves_to_its_new_row_of_the_matrix():
    with Monitor(settings()) as monitor:
        monitor.add(DECISIONS[:1], LABELS[:1].assign(label="spam"))
        monitor.add(labels=LABELS[:1].assign(label="hate", ts="2026-03-02T11:00:00Z"))
        cells = monitor.confusion().query("window == 'kept' and segment == 'all'")
        assert cells[["actual", "decisions"]].to_numpy().tolist() == [["hate", 1]]
