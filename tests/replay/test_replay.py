import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from baserate.demo.simulation import CovariateShift, simulate
from baserate.errors import BaserateError
from baserate.runtime import sorter
from baserate.runtime.replay import replay

OUTPUTS = {"metrics.parquet", "alerts.jsonl", "triggers.jsonl", "rejected.jsonl", "report.html"}


@pytest.fixture(scope="module")
def stream():
    return simulate(
        16, 1_500, shifts=[CovariateShift(13, deviations=2)], horizon_days=2, reference_days=9
    )


def results(stream, decisions, labels, out):
    replay(stream.config, [str(decisions)], [str(labels)], out)
    return pd.read_parquet(out / "metrics.parquet"), (out / "alerts.jsonl").read_text()


@pytest.fixture(scope="module")
def plain(stream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    stream.write(folder)
    rows, alerts = results(
        stream, folder / "decisions.parquet", folder / "labels.parquet", folder / "out"
    )
    assert "covariate_shift" in alerts
    return rows, alerts


def save(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=2_000)
    elif path.suffix == ".csv":
        table.flatten().to_pandas().to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))
    return path


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_shuffled_and_repeated_records_in_any_format_give_the_same_result(
    stream, plain, suffix, tmp_path, monkeypatch
):
    monkeypatch.setattr(sorter, "STEP_ROWS", 3_000)
    random = np.random.default_rng(0)

    def messy(table):
        return table.take(random.permutation([*range(len(table)), *range(0, len(table), 9)]))

    files = (
        save(messy(getattr(stream, name)), tmp_path / f"{name}{suffix}")
        for name in ("decisions", "labels")
    )
    rows, alerts = results(stream, *files, tmp_path / "out")
    pd.testing.assert_frame_equal(rows, plain[0])
    assert alerts == plain[1]


def test_the_command_writes_every_output_and_sets_bad_records_aside(stream, tmp_path):
    stream.write(tmp_path)
    decisions = save(stream.decisions[:500], tmp_path / "decisions.jsonl")
    with decisions.open("a") as file:
        file.write(
            '{"id": "x", "ts": "2026-01-05", "score": 7, "action": "allow"}\n[/bold]{broken\n'
        )
    options = [
        "--config",
        "baserate.yaml",
        "--decisions",
        decisions,
        "--labels",
        "labels.parquet",
        "--out",
        "out",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "baserate", "replay", *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "500 decisions" in done.stdout
    assert {path.name for path in (tmp_path / "out").iterdir()} >= OUTPUTS
    rejected = pd.read_json(tmp_path / "out" / "rejected.jsonl", lines=True)
    assert sorted(rejected["position"]) == [501, 502]
    assert rejected["reason"].nunique() == 2


def test_a_run_in_which_no_label_joins_fails_loudly(stream, tmp_path):
    labels = save(stream.labels[-50:], tmp_path / "labels.jsonl")
    with pytest.raises(BaserateError, match="no label found its decision"):
        results(stream, save(stream.decisions[:50], tmp_path / "decisions.jsonl"), labels, tmp_path)


def test_a_run_that_refuses_most_of_an_input_fails_loudly_and_says_why(stream, tmp_path):
    percent = stream.decisions[:200].to_pandas().assign(score=lambda rows: rows["score"] * 1e5)
    percent.to_parquet(tmp_path / "decisions.parquet")
    with pytest.raises(BaserateError, match=r"of 200 decisions were refused.*score"):
        results(
            stream,
            tmp_path / "decisions.parquet",
            save(stream.labels[:5], tmp_path / "labels.csv"),
            tmp_path,
        )
    assert not (tmp_path / "metrics.parquet").exists()
