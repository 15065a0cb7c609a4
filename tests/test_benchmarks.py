"""The benchmarks time nothing here: these keep their events and their checks sound."""

import json
from dataclasses import replace

import pytest

from benchmarks.stream import make_stream, with_classes
from benchmarks.ways_in import through_api, through_river_loop


def test_the_events_json_says_what_their_table_does():
    stream = make_stream(20)
    for row, text in zip(stream.decisions.to_pylist(), stream.texts["decisions"], strict=True):
        assert json.loads(text.as_py()) == row | {"ts": f"{row['ts']:%Y-%m-%dT%H:%M:%S.%fZ}"}


def test_contenders_pass_on_the_truth_and_fail_on_any_other_counts(tmp_path):
    stream = make_stream(2_000, days=2)
    assert through_river_loop(stream, tmp_path).events == through_api(stream).events > 4_000

    with pytest.raises(SystemExit, match="the truth is"):
        through_api(replace(stream, labels=stream.labels[1:]))


def test_a_stream_with_classes_keeps_its_truth():
    stream = with_classes(make_stream(300, days=2), 4)
    assert through_api(stream).events == stream.events
