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
        Http(token={"file": tmp_path / "token"}).read_token()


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
