import gzip
import random

import httpx
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from baserate.config import Config
from baserate.config.time import HOUR, SECOND, to_datetime
from baserate.demo.simulation import simulate
from baserate.events.parser import Parser
from baserate.runtime.embedded.pipeline import Pipeline
from baserate.runtime.embedded.uploads import can_share, parse
from baserate.runtime.http.ingest import Upload
from baserate.runtime.process import wall_time
from tests.serve.driving import PLAIN, Driver, decision, in_turns, observed, outline
from tests.support.serve import json_lines, read_lines, serving


def test_inputs_sent_in_step_give_replays_rows_alerts_and_triggers(past, tmp_path):
    with Driver(past.settings, tmp_path) as driver:
        driver.play(past.posts)
        driver.wait()
        assert_frame_equal(observed(driver.figures().daily()), past.daily)
        assert outline(driver.lines("alerts")) == outline(past.alerts)
        assert outline(driver.lines("triggers")) == outline(past.triggers)


def test_a_slow_step_is_not_taken_for_an_inputs_silence(past, tmp_path, monkeypatch):
    take = Pipeline.take

    def slowly(*arguments):
        driver.now += 30 * SECOND
        return take(*arguments)

    with Driver(past.settings, tmp_path) as driver:
        monkeypatch.setattr(Pipeline, "take", slowly)
        driver.play(past.posts[:7])
        last_label = past.posts[5][1]["ts"][-1].as_py()
        assert driver.figures().status.judged_until <= last_label


@pytest.mark.parametrize("first", ["decisions", "labels"])
def test_one_input_long_before_the_other_loses_nothing(past, tmp_path, first):
    with Driver(past.settings, tmp_path) as driver:
        driver.play([(first, getattr(past.stream, first))])
        for _ in range(3):
            driver.wait(HOUR)
        driver.play(post for post in past.posts if post[0] != first)
        assert_frame_equal(observed(driver.figures().daily()), past.daily)
        assert driver.lines("rejected") == []


def test_shuffled_and_repeated_records_give_replays_rows(past, tmp_path):
    posts = [
        (input, table.take(rows))
        for input, table in (("decisions", past.stream.decisions), ("labels", past.stream.labels))
        for rows in np.array_split(np.random.default_rng(0).permutation(len(table)), 5)
    ]
    posts += posts[::3]
    random.Random(0).shuffle(posts)
    with serving(past.settings, tmp_path) as api:
        for input, records in posts:
            api.ingest(input, records)
            api.read("models")
        assert_frame_equal(observed(api.read("daily")), past.daily)


def test_silence_in_live_traffic_is_judged_by_the_wall_clock(tmp_path):
    stream = simulate(3, 300, start=wall_time() // HOUR * HOUR - 72 * HOUR)
    with Driver(stream.settings, tmp_path) as driver:
        driver.play(in_turns(stream))
        for id in range(12):
            driver.wait(HOUR // 4)
            driver.post("decisions", [decision(id, ts=to_datetime(driver.now))])
        driver.wait(SECOND)
        driver.wait(5 * HOUR)
        assert driver.figures().status.judged_until > to_datetime(driver.now - 2 * HOUR)


def test_after_downtime_clients_may_catch_up_before_their_silence_is_judged(tmp_path):
    stream = simulate(3, 300, start=wall_time() // HOUR * HOUR - 72 * HOUR)
    with Driver(stream.settings, tmp_path) as driver:
        driver.play(in_turns(stream))
        stopped_at = to_datetime(driver.now)
    with Driver(stream.settings, tmp_path, driver.now + 5 * HOUR) as driver:
        driver.wait(5 * SECOND)
        assert driver.figures().status.judged_until <= stopped_at


def test_a_read_sees_the_post_before_it(tmp_path):
    with serving(PLAIN, tmp_path) as api:
        for count in range(1, 4):
            api.ingest("decisions", [decision(count)])
            assert api.decisions_counted() == count
            assert f'decisions_total{{model="fraud"}} {count}.0' in api.get("/metrics").text


def test_a_bad_record_is_reported_and_kept_and_its_neighbours_count(tmp_path):
    body = (
        json_lines([decision("a"), decision("b", score=7)])
        + b"{oops\n"
        + json_lines([decision("c")])
    )
    with serving(PLAIN, tmp_path) as api:
        answer = api.post("/v1/decisions", content=body).raise_for_status().json()
        assert (answer["accepted"], answer["rejected"]) == (2, 2)
        assert sorted(one["position"] for one in answer["rejects"]) == [2, 3]
        assert api.decisions_counted() == 2
        assert len(read_lines(tmp_path / "rejected.jsonl")) == 2
    with serving(PLAIN, tmp_path) as api:
        assert sum(api.read("status")["rejected"].values()) == 2


def test_a_post_with_nothing_acceptable_fails_and_an_empty_one_does_not(tmp_path):
    with serving(PLAIN, tmp_path) as api:
        refused = api.post("/v1/decisions", json=decision("a", ts="2190-01-01T00:00:00Z"))
        assert (refused.status_code, refused.json()["rejected"]) == (422, 1)
        assert api.ingest("labels", []) == {"accepted": 0, "rejected": 0, "rejects": []}


def test_a_label_that_the_join_refuses_is_in_the_rejects(tmp_path):
    with Driver(PLAIN, tmp_path) as driver:
        label = {"id": "a", "ts": "2026-04-01T00:00:00Z", "label": 1}
        driver.play([("decisions", [decision("a")]), ("labels", [label])])
        assert [line["reason"] for line in driver.lines("rejected")] == ["too_late"]


LABEL = json_lines([{"id": "a", "ts": "2026-03-02T12:00:00Z", "label": 1}])
CSV = b"id,ts,label\r\na,2026-03-02 12:00:00,1\r\n"
CURL = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (LABEL, CURL),
        (CSV, CURL),
        (CSV, {"Content-Type": "text/csv"}),
        (gzip.compress(LABEL), {"Content-Encoding": "gzip"}),
        (gzip.compress(CSV), {"Content-Type": "application/gzip"}),
        (b"[%b]" % LABEL, {"Content-Type": "application/json"}),
    ],
    ids=["curl", "curl csv", "csv", "gzip", "gzip csv", "array"],
)
def test_labels_are_read_in_each_form(tmp_path, body, headers):
    with serving(PLAIN, tmp_path) as api:
        api.ingest("decisions", [decision("a")])
        assert httpx.post(f"{api.url}/v1/labels", content=body, headers=headers).json()["accepted"]
        assert api.read("daily")[0]["fn"] == 1


def test_a_file_that_lost_its_line_breaks_is_not_taken_for_an_empty_one(tmp_path):
    with serving(PLAIN, tmp_path) as api:
        for body in (CSV.replace(b"\r\n", b""), b"hello\n"):
            assert "--data-binary" in api.post("/v1/labels", content=body).json()["error"]
        assert api.post("/v1/labels", content=b"id,ts,label\n").is_success


def test_posts_that_share_a_parse_get_the_receipts_that_they_would_alone():
    classes = {"classes": ["spam", "abuse"], "threshold": 0.5}
    parser = Parser(Config.model_validate({"models": {"m": PLAIN["models"]["fraud"] | classes}}))
    good = json_lines([decision("a", scores={"spam": 0.1, "abuse": 0.9})]).strip()
    bodies = [good, good + b"\n\n{\n", b'{"id": 1}', good + b"\n" + good + b"\n", good]
    uploads = [Upload("decisions", body, "") for body in bodies]
    assert all(can_share(parser, upload) for upload in uploads)

    def brief(receipt):
        return receipt.accepted, [(one.position, one.reason) for one in receipt.rejected]

    together = list(map(brief, parse(parser, uploads, wall_time())[1]))
    assert together == [brief(parse(parser, [one], wall_time())[1][0]) for one in uploads]
    assert [accepted for accepted, _ in together] == [1, 1, 0, 2, 1]


def test_an_unreadable_post_fails_alone_among_those_of_its_commit(tmp_path):
    with Driver(PLAIN, tmp_path) as driver:
        bodies = [json_lines([decision(id)]) for id in range(20)]
        bodies[10] = gzip.compress(bodies[10])[:-12]
        answers = [driver.monitor.submit(Upload("decisions", body, "")) for body in bodies]
        assert [index for index, one in enumerate(answers) if one.exception()] == [10]
        assert driver.figures().status.totals["decisions"] == 19
