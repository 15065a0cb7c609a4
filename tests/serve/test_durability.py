import copy
import json
import random
import resource
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest
from pandas.testing import assert_frame_equal

from baserate.errors import BaserateError
from baserate.join.join import Join
from baserate.runtime.embedded import store
from baserate.runtime.embedded.backup import back_up
from baserate.runtime.embedded.journal import Journal
from baserate.runtime.embedded.line_files import LineFile
from tests.serve.driving import PLAIN, Driver, decision, observed, outline
from tests.support.receiver import wait_until
from tests.support.serve import json_lines, read_lines, serving


def assert_finishes_like_replay(past, folder, posts, now=None):
    with Driver(past.settings, folder, now) as driver:
        driver.play(posts)
        driver.wait()
        assert_frame_equal(observed(driver.figures().daily()), past.daily)
        assert outline(driver.lines("alerts")) == outline(past.alerts)
        assert outline(driver.lines("triggers")) == outline(past.triggers)


def test_whatever_was_acknowledged_survives_kill_9(past, serve):
    running, unsent, chance = serve(past.settings), list(past.posts), random.Random(0)
    for acknowledged in (15, 12):
        with suppress(httpx.TransportError):
            for count in range(len(unsent) - 1):
                if count == acknowledged:
                    killer = threading.Timer(chance.uniform(0, 0.02), running.process.kill)
                    killer.start()
                running.api.ingest(*unsent[0])
                del unsent[0]
                if count % 5 == 0:
                    running.api.read("models")
        killer.join()
        running.process.wait()
        running.start()
    assert running.stop() == 0
    assert all({"time", "level", "message"} <= set(json.loads(line)) for line in running.log)
    assert_finishes_like_replay(past, running.data, unsent)


@pytest.mark.parametrize(
    ("owner", "method"),
    [(Join, "checkpoint"), (Journal, "cut"), (LineFile, "write"), (Join, "sweep")],
)
def test_a_crash_at_each_stage_of_a_commit_loses_and_doubles_nothing(
    past, tmp_path, monkeypatch, owner, method
):
    original, image = getattr(owner, method), tmp_path / "image"

    def crash_here(*arguments):
        if not image.exists():
            driver.crash_image(image)
        return original(*arguments)

    with Driver(past.settings, tmp_path / "data") as driver:
        driver.play(past.posts[:4])
        for post in past.posts[4:-4]:
            driver.post(*post)
        with monkeypatch.context() as patch:
            patch.setattr(owner, method, crash_here)
            patch.setattr(store, "CHECKPOINT_EVERY", -1)
            driver.wait(1)
        assert driver.lines("alerts")
    assert_finishes_like_replay(past, image, past.posts[-4:], driver.now)


def test_a_full_disk_refuses_posts_until_there_is_room(serve):
    running = serve(PLAIN)
    running.api.ingest("decisions", [decision("before")])
    _, unlimited = resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (1, unlimited))

    refused = running.api.post("/v1/decisions", content=json_lines([decision("during")]))
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert running.api.decisions_counted() == 1
    assert running.api.get("/readyz").status_code == 503
    assert running.api.get("/healthz").status_code == 200
    wait_until(lambda: "".join(running.log).count("cannot be written") > 1)
    assert list(running.data.glob("join/*")) == []

    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_until(lambda: running.api.get("/readyz").is_success)
    running.api.ingest("decisions", [decision("after")])
    running.kill()
    with serving(PLAIN, running.data) as api:
        assert api.decisions_counted() == 2


def test_what_a_failed_commit_found_is_committed_later(past, tmp_path, monkeypatch):
    def refuse(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with Driver(past.settings, tmp_path) as driver:
        for post in past.posts:
            driver.post(*post)
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "save", refuse)
            driver.wait()
        assert not driver.monitor.ready and driver.lines("alerts") == []
        driver.wait()
        assert driver.monitor.ready
        assert outline(driver.lines("alerts")) == outline(past.alerts)


def test_sigterm_answers_the_posts_under_way_and_exits_0(serve):
    running, acknowledged = serve(PLAIN), []

    def post_until_closed(client):
        with suppress(httpx.TransportError):
            for id in range(100_000):
                running.api.ingest("decisions", [decision(f"{client}-{id}")])
                acknowledged.append(id)

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(post_until_closed, client) for client in range(4)]
        wait_until(lambda: len(acknowledged) > 40)
        assert running.stop() == 0
    assert not any(client.exception() for client in clients)
    with closing(Journal(running.data)) as journal:
        assert journal.posts(0) == []
    with serving(PLAIN, running.data) as api:
        assert api.decisions_counted() == len(acknowledged)


def test_a_backup_of_a_running_monitor_carries_on_where_it_was(past, tmp_path, monkeypatch):
    copy_to, overtaken = Journal.copy_to, []

    def overtake_once(live, other):
        copy_to(live, other)
        while len(overtaken) < 12:  # Each of these checkpoints may sweep what the copy names.
            overtaken.append(driver.play([past.posts[10 + len(overtaken)]]))

    monkeypatch.setattr(store, "CHECKPOINT_EVERY", -1)
    monkeypatch.setattr(Journal, "copy_to", overtake_once)
    with Driver(past.settings, tmp_path / "data") as driver:
        driver.play(past.posts[:10])
        back_up(driver.folder, tmp_path / "backup")
    monkeypatch.undo()
    assert_finishes_like_replay(past, tmp_path / "backup", past.posts[22:])
    with pytest.raises(BaserateError, match="not empty"):
        back_up(driver.folder, tmp_path / "backup")


def test_a_second_process_on_the_folder_is_refused(tmp_path):
    with (
        serving(PLAIN, tmp_path),
        pytest.raises(BaserateError, match="another baserate process"),
        serving(PLAIN, tmp_path),
    ):
        pass


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def mark_as_later(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("join/*.arrow", cut_short, "cut short"),
        ("join/*.arrow", lambda path: path.unlink(), "missing"),
        ("state.sqlite", cut_short, "backup"),
        ("state.sqlite", lambda path: path.unlink(), "no state.sqlite"),
        ("state.sqlite", mark_as_later, "later baserate"),
    ],
)
def test_damaged_state_is_refused_and_left_as_it_is(tmp_path, file, damage, message):
    with Driver(PLAIN, tmp_path) as driver:
        driver.post("decisions", [decision("a")])
    damage(next(tmp_path.glob(file)))
    join_files = list(tmp_path.glob("join/*"))
    with pytest.raises(BaserateError, match=message), serving(PLAIN, tmp_path):
        pass
    assert list(tmp_path.glob("join/*")) == join_files


def test_an_output_file_that_was_cut_is_written_again(tmp_path):
    with Driver(PLAIN, tmp_path) as driver:
        driver.post("decisions", [{"id": 1}, {"id": 2}])
    cut_short(tmp_path / "rejected.jsonl")
    with Driver(PLAIN, tmp_path):
        assert len(read_lines(tmp_path / "rejected.jsonl")) == 2


def changed(settings, **fields):
    settings = copy.deepcopy(settings)
    settings["models"]["fraud"] |= fields
    return settings


def test_a_new_segment_feature_and_model_keep_the_history(tmp_path):
    with Driver(PLAIN, tmp_path / "data") as driver:
        driver.play([("decisions", [decision("a")])])
        driver.post("decisions", [decision("b")])
        image = driver.crash_image(tmp_path / "image")
    grown = changed(PLAIN, segments=["region"], features={"amount": "numeric"})
    grown["models"]["other"] = PLAIN["models"]["fraud"]
    for folder in (driver.folder, image):
        with serving(grown, folder) as api:
            more = {"model": "fraud", "segments": {"region": "eu"}, "features": {"amount": 3}}
            api.ingest("decisions", [decision("c", **more)])
            api.ingest("labels", [{"id": "a", "ts": "2026-03-02T11:00:00Z", "label": 1}])
            rows = {row["segment"]: row for row in api.read("daily", model="fraud")}
        assert (rows["all"]["decisions"], rows["all"]["fn"]) == (3, 1)
        assert rows["region=eu"]["decisions"] == 1


def test_a_change_that_would_make_old_counts_wrong_is_refused_once_there_are_any(tmp_path):
    finer = changed(PLAIN, bucket="30m")
    Driver(PLAIN, tmp_path / "data").close()
    with Driver(finer, tmp_path / "data") as driver:
        driver.post("decisions", [decision("a")])
        image = driver.crash_image(tmp_path / "image")
    with pytest.raises(BaserateError, match=r"fraud\.bucket was 30m"), serving(PLAIN, image):
        pass


def test_features_may_be_removed_before_they_have_scales_and_be_added_again(tmp_path):
    with_x = changed(PLAIN, features={"x": "numeric"})
    for day, settings in ((2, with_x), (6, PLAIN), (10, with_x), (14, with_x)):
        with Driver(settings, tmp_path) as driver:
            at = f"2026-03-{day:02}T10:00:00Z"
            driver.play([("decisions", [decision(f"{day}-{x}", ts=at, x=x) for x in range(200)])])
            driver.wait()
            status = driver.figures().status
    assert status.totals["decisions"] == 800 and status.always_null_features == []
    assert status.judged_until.day == 14
