import sys

import pytest

from tests.chaos.run import Outcome, run
from tests.kafka.history import History
from tests.support.kafka import broker_or_skip

FAULTS = 10


@pytest.mark.skipif(sys.platform != "linux", reason="the full disk needs Linux's prlimit")
def test_a_short_run_loses_and_doubles_nothing(tmp_path):
    broker_or_skip(tmp_path)
    outcome = run(tmp_path, History(tmp_path / "history"), FAULTS, seed=0)
    assert outcome == Outcome(FAULTS, lost=0, doubled=0, problems=[])
