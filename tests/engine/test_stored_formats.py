import pandas as pd
import pytest

from baserate.counts.timeline import HOURLY
from baserate.engine import snapshot
from baserate.engine.evaluator import Evaluator
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from tests.engine.stored_formats import ENDS_ON, SAMPLES, SAVED_ON, play, stream_and_config


@pytest.mark.parametrize("version", range(1, snapshot.FORMAT + 1))
def test_a_snapshot_of_each_format_keeps_its_history_reference_and_incidents(version):
    stream, config = stream_and_config()
    classifier = config.classifiers["fraud"]
    evaluator = Evaluator(classifier, (SAMPLES / f"{version}.snapshot").read_bytes())
    reference_end = evaluator.figures.status.reference_end.timestamp() // 3600
    assert evaluator.counts.timeline.volumes.next_time(HOURLY, 0) > reference_end
    was_open = {one.kind: one.id for one in evaluator.figures.incidents}
    assert list(was_open) == ["concept_shift", "covariate_shift"]

    evaluator = Evaluator(classifier, evaluator.snapshot())
    lines = play(evaluator, stream, config, SAVED_ON, ENDS_ON)
    events = [one for one in lines if isinstance(one, IncidentEvent) and one.status != "updated"]
    assert [(one.status, one.features, one.id in was_open.values()) for one in events] == [
        ("resolved", ["distance_km"], True),
        ("firing", ["amount"], False),
    ]
    assert evaluator.figures.incidents[0].id == was_open["concept_shift"]

    fresh = Evaluator(classifier)
    play(fresh, stream, config, 0, ENDS_ON)
    counted = ["start", "decisions", "tp", "fp", "fn", "tn", "cost"]
    pd.testing.assert_frame_equal(*(one.figures.daily()[counted] for one in (evaluator, fresh)))
    if version == 1:
        kept, whole = (
            one.figures.vintages().groupby("vintage").last() for one in (evaluator, fresh)
        )
        pd.testing.assert_series_equal(kept["bads"], whole["bads"][kept.index])
    hourly = [one.counts.timeline.scores.between(HOURLY, 0, 1 << 20) for one in (evaluator, fresh)]
    carried, exact = (one.sums.sum() / one.sums[:, 0].sum() for one in hourly)
    assert carried == pytest.approx(exact, rel=0.15)


def test_a_snapshot_from_a_later_release_is_refused():
    _, config = stream_and_config()
    with pytest.raises(BaserateError, match="later version"):
        Evaluator(config.classifiers["fraud"], bytes([snapshot.FORMAT + 1]))
