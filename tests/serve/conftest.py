from types import SimpleNamespace

import pandas as pd
import pytest

from baserate.demo.simulation import CovariateShift, PriorShift, simulate
from baserate.runtime.replay import replay
from tests.serve.driving import in_turns, observed
from tests.support.serve import read_lines


@pytest.fixture(scope="session")
def past(tmp_path_factory):
    """A stream with a blatant shift that ends and one that does not, and what replay finds."""
    shifts = [CovariateShift(8, 10, deviations=2.5), PriorShift(17, odds=6)]
    stream = simulate(20, 800, shifts=shifts, positive_rate=0.05, horizon_days=2, reference_days=7)
    folder = tmp_path_factory.mktemp("past")
    stream.write(folder)
    files = [[str(folder / f"{input}.parquet")] for input in ("decisions", "labels")]
    replay(stream.config, *files, folder / "out")
    alerts = read_lines(folder / "out/alerts.jsonl")
    ended = {line["id"] for line in alerts if line["status"] == "resolved"}
    still_open = {line["id"] for line in alerts} - ended
    assert ended and still_open
    return SimpleNamespace(
        stream=stream,
        settings=stream.settings,
        posts=list(in_turns(stream)),
        daily=observed(pd.read_parquet(folder / "out/metrics.parquet")),
        alerts=alerts,
        triggers=read_lines(folder / "out/triggers.jsonl"),
        ended=ended,
        still_open=still_open,
    )
