import gzip
import io
import socket
from concurrent.futures import ThreadPoolExecutor

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from baserate.config import Config
from baserate.config.time import DAY, WEEK
from baserate.demo.simulation import simulate
from baserate.errors import BaserateError
from baserate.events import parser
from baserate.runtime.embedded import intake, line_files
from baserate.runtime.http import ingest
from baserate.runtime.process import folder_bytes
from tests.serve.driving import PLAIN, Driver, decision, in_turns
from tests.support.serve import json_lines, serving


def post_head(api, length):
    """A connection that has sent a post's headers and one record, and no more."""
    connection = socket.create_connection((api.base_url.host, api.base_url.port), timeout=20)
    head = f"POST /v1/decisions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + json_lines([decision("partial")]))
    return connection


def test_a_post_that_is_too_large_is_refused_before_it_is_read(tmp_path):
    with serving(PLAIN, tmp_path) as api, post_head(api, 1 << 30) as connection:
        assert b" 413 " in connection.recv(100)


def test_the_size_limit_holds_for_chunked_and_for_gzip_bodies(tmp_path, monkeypatch):
    for module in (ingest, parser):
        monkeypatch.setattr(module, "MAX_UPLOAD_BYTES", 2_000)
    lines = [json_lines([decision(id)]) for id in range(100)]
    with serving(PLAIN, tmp_path) as api:
        assert api.post("/v1/decisions", content=iter(lines)).status_code == 413
        packed = api.post("/v1/decisions", content=gzip.compress(b"".join(lines)))
        assert packed.is_client_error and "unpacks to over" in packed.json()["error"]
        assert api.decisions_counted() == 0


def test_a_post_that_stalls_or_breaks_off_counts_for_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "STALLED_AFTER_SECONDS", 0.2)
    with serving(PLAIN, tmp_path) as api:
        post_head(api, 1_000).close()
        with post_head(api, 1_000) as connection:
            assert b" 408 " in connection.recv(100)
        assert api.decisions_counted() == 0


def test_bodies_in_an_unknown_wrapping_are_refused(tmp_path):
    with serving(PLAIN, tmp_path) as api:
        assert api.post("/v1/labels", files={"file": b"id,label"}).status_code == 415
        assert api.post("/v1/labels", headers={"Content-Encoding": "br"}).status_code == 415


def test_posts_get_429_while_counting_is_behind_and_the_probes_still_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "MAX_BACKLOG_ROWS", 2)
    monkeypatch.setattr(intake, "ROOM_WAIT_SECONDS", 0.1)
    with serving(PLAIN, tmp_path) as api:
        with api.monitor.lock:
            api.ingest("decisions", [decision(1), decision(2)])
            refused = api.post("/v1/decisions", json=decision(3))
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
            assert api.get("/readyz").is_success and api.read("status")["throttled"] == 1
        assert api.decisions_counted() == 2
        assert api.ingest("decisions", [decision(3)])["accepted"] == 1


def test_the_memory_that_open_posts_hold_is_bounded_and_given_back(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "MAX_HELD_BYTES", 2_000)
    with serving(PLAIN, tmp_path) as api:
        many = json_lines([decision(id) for id in range(100)])
        assert api.post("/v1/decisions", content=many).status_code == 429
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda id: api.ingest("decisions", [decision(id)]), range(100)))
        assert api.decisions_counted() == 100


def test_the_rejects_file_keeps_the_newest_and_the_count_keeps_all(tmp_path, monkeypatch):
    monkeypatch.setattr(line_files, "MAX_FILE_BYTES", 8_000)
    with Driver(PLAIN, tmp_path) as driver:
        for size in [5] * 30 + [500]:
            driver.play([("decisions", [{"id": id} for id in range(size)])])
            assert (tmp_path / "rejected.jsonl").stat().st_size <= 8_000
        assert driver.lines("rejected")[-1]["position"] == 500
        assert sum(driver.monitor.vitals().rejected.values()) == 650


def test_the_data_folder_levels_off_under_a_steady_stream(tmp_path):
    stream = simulate(20 * 7, 100, horizon_days=1, reference_days=7)
    short = {"detail": "7d", "history": "28d", "segments": [], "features": {"amount": "numeric"}}
    stream.settings["models"]["fraud"] |= short
    posts, sizes = list(in_turns(stream, WEEK)), []
    for first in (0, 20):
        with Driver(stream.settings, tmp_path, stream.start + (first // 2 * 7 + 8) * DAY) as driver:
            for post in posts[first : first + 20]:
                driver.post(*post)
                driver.wait(WEEK // 2)
        sizes.append(folder_bytes(tmp_path))
    assert sizes[1] < 1.2 * sizes[0]


def parquet(columns, **options):
    pq.write_table(pa.table(columns), body := io.BytesIO(), compression="zstd", **options)
    return body.getvalue()


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def avro(records):
    fields = [{"name": "id", "type": "string"}]
    schema = {"type": "record", "name": "Decision", "fields": fields}
    fastavro.writer(body := io.BytesIO(), schema, records, codec="deflate")
    return body.getvalue()


TEXT, HEAD = "x" * 10_000, {"id": np.arange(500), "ts": ["2026-03-02"] * 500, "score": [0.1] * 500}
PREFIXED = {"use_dictionary": False, "column_encoding": {"action": "DELTA_BYTE_ARRAY"}}
PACKED = {
    "dictionary": lambda: parquet(HEAD | {"action": repeated(TEXT, 500)}, store_schema=False),
    "plain": lambda: parquet(HEAD | {"action": [TEXT] * 500}, use_dictionary=False),
    "prefixes": lambda: parquet(HEAD | {"action": [TEXT] * 500}, **PREFIXED),
    "nested": lambda: parquet(HEAD | {"features": [{"device": TEXT}] * 500}),
    "lists": lambda: parquet(HEAD | {"action": [[0.0] * 1_000] * 500}),
    "avro": lambda: avro([{"id": TEXT}] * 500),
}


@pytest.mark.parametrize("form", PACKED)
def test_a_small_body_that_unpacks_past_the_limit_is_refused(form, monkeypatch):
    model = PLAIN["models"]["fraud"] | {"features": {"device": "categorical"}, "threshold": 0.5}
    reader, body = parser.Parser(Config.model_validate({"models": {"m": model}})), PACKED[form]()
    monkeypatch.setattr(parser, "MAX_UPLOAD_BYTES", 1_000_000)
    assert len(body) < 100_000
    with pytest.raises(BaserateError, match="unpacks to over"):
        reader.upload("decisions", body, "", "post")
    unread = parquet(HEAD | {"notes": repeated(TEXT, 500)})
    assert len(reader.upload("decisions", unread, "", "post").decisions["m"]) == 500


@pytest.mark.parametrize("write", [parquet, lambda columns: json_lines(pa.table(columns))])
def test_a_post_is_bounded_by_its_cells(write, tmp_path, monkeypatch):
    monkeypatch.setattr(parser, "MAX_CELLS", 30_000)
    features = {f"f{number}": "numeric" for number in range(100)}
    wide = {"models": {"fraud": PLAIN["models"]["fraud"] | {"features": features}}}
    body = write(HEAD | {"action": ["allow"] * 500})
    for settings, status in ((PLAIN, 200), (wide, 400)):
        with serving(settings, tmp_path / str(status)) as api:
            assert api.post("/v1/decisions", content=body).status_code == status


def test_posts_that_queue_up_are_unpacked_only_as_counting_makes_room(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "MAX_BACKLOG_BYTES", 1_000)
    bodies = [
        parquet(HEAD | {"id": HEAD["id"] + 500 * post, "action": ["allow"] * 500})
        for post in range(4)
    ]
    with Driver(PLAIN, tmp_path) as driver:
        answers = [driver.monitor.submit(ingest.Upload("decisions", one, "")) for one in bodies]
        for done, answer in enumerate(answers, 1):
            assert answer.result().accepted == 500
            assert sum(one.done() for one in answers) == done
            driver.wait(1)
        assert driver.figures().status.totals["decisions"] == 2_000
