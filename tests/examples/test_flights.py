import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from baserate import Monitor

EXAMPLE = Path(__file__).parents[2] / "examples" / "flights"


def test_the_example_builds_a_scored_stream_in_which_the_february_blizzard_shows(tmp_path):
    command = [sys.executable, EXAMPLE / "build.py", "--out", tmp_path, "--until", "2013-02-14"]
    subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    decisions, labels = (
        pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("decisions", "labels")
    )
    joined = decisions.merge(labels, on="id", suffixes=("", "_known"))
    assert (joined["ts_known"] > joined["ts"]).all()
    assert roc_auc_score(joined["label"], joined["score"]) > 0.65

    with Monitor(EXAMPLE / "baserate.yaml") as monitor:
        daily = monitor.add(decisions, labels).daily().query("segment == 'all'")
        assert monitor.rejected().empty
    assert daily["decisions"].sum() == len(decisions)
    worst = daily.nlargest(2, "positive_rate")
    assert sorted(worst["start"].dt.day) == [8, 9]
    assert worst["positive_rate"].tolist() == pytest.approx([0.6, 0.6], abs=0.1)
