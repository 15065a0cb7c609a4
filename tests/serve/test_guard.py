import pytest

from baserate.config.http import Http
from baserate.errors import BaserateError
from baserate.runtime.http.server import listen
from tests.serve.driving import PLAIN, decision
from tests.support.serve import serving

GUARDED = ["/", "/metrics", "/v1/daily", "/v1/status", "/v1/incidents", "/nowhere"]


def test_any_address_but_loopback_needs_a_token(monkeypatch):
    monkeypatch.delenv("BASERATE_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", None)
    for host in ("0.0.0.0", "::", "", "monitor.test"):
        with pytest.raises(BaserateError, match="BASERATE_TOKEN"):
            listen(host, 0, Http())


def test_an_empty_token_file_is_not_a_token(tmp_path):
    (tmp_path / "token").write_text("\n")
    with pytest.raises(BaserateError, match="not empty"):
        Http(token={"file": tmp_path / "token"}).rights()


def test_a_port_in_use_is_named():
    with listen("127.0.0.1", 0, Http()) as taken, pytest.raises(BaserateError, match="in use"):
        listen("127.0.0.1", taken.getsockname()[1], Http())


def test_the_token_guards_all_but_the_probes(tmp_path, monkeypatch):
    monkeypatch.setenv("BASERATE_TOKEN", "s3cret")
    with serving(PLAIN, tmp_path) as api:
        for offered in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": b"Basic \xff"}):
            assert {api.get(path, headers=offered).status_code for path in GUARDED} == {401}
            assert api.post("/v1/decisions", json=decision("a"), headers=offered).status_code == 401
        assert api.get("/healthz").is_success and api.get("/readyz").is_success
        assert api.get("/v1/daily", auth=("anyone", "s3cret")).json() == []
        api.headers["Authorization"] = "Bearer s3cret"
        assert api.ingest("decisions", [decision("a")])["accepted"] == 1
        assert "s3cret" not in "".join(api.get(path).text for path in GUARDED)


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://page.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_a_web_page_cannot_post(tmp_path, headers):
    with serving(PLAIN, tmp_path) as api:
        for path in ("/v1/decisions", "/v1/labels", "/v1/reference"):
            assert api.post(path, json=decision("a"), headers=headers).status_code == 403
        read = api.get("/v1/daily", headers=headers)
        assert read.json() == [] and "access-control-allow-origin" not in read.headers


def test_without_a_token_only_known_host_names_are_answered(tmp_path):
    with serving(PLAIN | {"http": {"public_url": "https://monitor.test/"}}, tmp_path) as api:
        answers = {
            host: api.get("/v1/daily", headers={"Host": host}).status_code
            for host in ("localhost:1", "[::1]:1", "monitor.test", "page.test:8000", "[")
        }
    assert list(answers.values()) == [200, 200, 200, 403, 403]


def test_a_new_data_folder_is_private(tmp_path):
    with serving(PLAIN, tmp_path / "data"):
        assert (tmp_path / "data").stat().st_mode & 0o077 == 0


def test_each_token_has_only_its_own_rights(tmp_path, monkeypatch):
    for right in ("read", "send", "act"):
        monkeypatch.setenv(f"BASERATE_{right.upper()}_TOKEN", right)
    monkeypatch.setenv("BASERATE_TOKEN", "whole")
    with serving(PLAIN, tmp_path) as api:

        def answers(token):
            api.headers["Authorization"] = f"Bearer {token}"
            reading, totals = api.get("/metrics"), api.get("/v1/models")
            sending = api.post("/v1/decisions", json=decision("a"))
            acting = api.post("/v1/notes", json={"note": "deploy"})
            return [one.status_code for one in (reading, totals, sending, acting)]

        assert answers("read") == [200, 200, 403, 403]
        assert answers("send") == [403, 200, 200, 403]
        assert answers("act") == [200, 200, 403, 200]
        assert answers("whole") == [200] * 4
        assert answers("other") == [401] * 4


def test_a_command_that_makes_no_sense_is_refused_and_not_logged(tmp_path):
    silences = [
        {"for": "1h"},
        {"model": "fraud"},
        {"model": "fraud", "for": "soon"},
        {"model": "fraud", "for": "99w"},
        {"model": "fraud", "until": "2001-01-01"},
        {"model": "fraud", "for": "1h", "who": "ana"},
        *({name: "typo", "for": "1h"} for name in ("kind", "feature", "segment")),
    ]
    notes = [{}, [], {"note": 3}, {"note": "x" * 1001}, {"note": "x", "id": "a/b"}]
    with serving(PLAIN, tmp_path) as api:
        for path, bodies in (("/v1/silences", silences), ("/v1/notes", notes)):
            assert [api.post(path, json=one).status_code for one in bodies] == [400] * len(bodies)
        for path in ("/v1/incidents/none/accept", "/v1/commands/none/undo"):
            assert api.post(path).status_code == 404
        assert api.read("commands") == []
