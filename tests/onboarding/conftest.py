import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from baserate.cli import commands


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(commands, words, catch_exceptions=False)


@pytest.fixture
def payments():
    """Sixty days of decisions, with outcomes that take up to nine days."""
    random, size = np.random.default_rng(1), 3000
    seconds = np.sort(random.integers(0, 60 * 86_400, size))
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, unit="s")
    scores = random.beta(0.5, 6, size).round(4)
    return pd.DataFrame(
        {
            "id": np.arange(size) + 1_700_000_000,
            "customer": random.integers(0, 500, size),
            "ts": times,
            "score": scores,
            "action": np.where(scores > 0.3, "review", "allow"),
            "region": random.choice(["eu", "us", "NA"], size),
            "size": random.lognormal(4, 1, size).round(2),
            "label": (random.random(size) < scores).astype(int),
            "label_ts": times + pd.to_timedelta(random.integers(86_400, 9 * 86_400, size), "s"),
        }
    )
