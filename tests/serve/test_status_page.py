"""The status page when things go wrong, and across processes."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from baserate.config import Config
from baserate.runtime.http import queries
from tests.serve.driving import PLAIN, decision
from tests.support.browser import REFRESH_MILLISECONDS, next_refresh
from tests.support.serve import serving

MODEL = PLAIN["models"]["fraud"]


@pytest.fixture
def api(tmp_path):
    with serving(PLAIN, tmp_path) as api:
        api.ingest("decisions", [decision(1)])
        yield api


def test_a_cut_answer_or_a_restore_leaves_the_figures_and_a_warning(api, visit):
    page, whole = visit(api.url), api.get("/view").text
    expect(page.get_by_text("verdicts begin when the decisions reach 5 Mar 2026")).to_be_visible()

    def warns(text):
        page.clock.fast_forward(REFRESH_MILLISECONDS)
        expect(page.get_by_role("alert")).to_contain_text(text)
        expect(page.get_by_role("heading", level=1)).to_contain_text("1 decision")

    page.route("**/view?*", lambda route: route.fulfill(body=whole[:-100]), times=1)
    warns("cut short")
    page.route("**/view?*", lambda route: route.abort(), times=1)
    warns("not answering")
    api.monitor.figures = dict
    warns("being restored")

    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("Not ready")
    del api.monitor.figures
    next_refresh(page)
    expect(page.get_by_role("heading", level=1)).to_contain_text("1 decision")

    page.route(
        re.compile(r"/\?"),
        lambda route: route.fulfill(body=api.get("/").text[:200_000], content_type="text/html"),
    )
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("has not loaded in full")


def test_a_reader_is_asked_for_the_token_to_act_and_told_what_a_reset_would_do(
    tmp_path, monkeypatch, visit
):
    for right in ("read", "send", "act"):
        monkeypatch.setenv(f"BASERATE_{right.upper()}_TOKEN", right)
    with serving(PLAIN, tmp_path) as api:
        for auth, status in ((None, 401), (("", "wrong"), 401), (("", "send"), 403)):
            refused = api.get("/", auth=auth)
            assert refused.status_code == status and "<h1>Not signed in" in refused.text
            assert ("www-authenticate" in refused.headers) == (status == 401)
        api.auth = "", "send"
        api.ingest("decisions", [decision(1)])
        page = visit(api.url, http_credentials={"username": "", "password": "read"})
        page.get_by_role("button", name="Reset the reference").click()
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text("Not done: this takes the token to act")
        dialog.get_by_label("The token to act").fill("act")
        dialog.get_by_label("From").fill("2026-03-04")
        expect(dialog).to_contain_text("Verdicts on shift would resume at 2026-03-07")
        api.auth = "", "read"
        assert api.read("commands") == []
        dialog.get_by_label("Your name").fill("ana")
        dialog.get_by_role("button", name="Confirm").click()
        expect(page.get_by_text("Reset by ana, 4 Mar 2026 to 1 Apr 2026")).to_be_visible()


def test_only_the_pages_own_origin_can_post(api, visit):
    # To a localhost and 127.0.0.1 are different sites.
    elsewhere = visit(api.url.replace("127.0.0.1", "localhost") + "/healthz")
    post = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{\"note\": \"x\"}'})"
    with elsewhere.expect_response("**/v1/notes") as answer:
        elsewhere.evaluate(post, f"{api.url}/v1/notes")
    assert answer.value.status == 403 and api.read("commands") == []
    # Over plain HTTP to another machine, a browser sends only this.
    origins = api.url, api.url + "1", api.url.rpartition(":")[0], "null"
    statuses = [
        api.post("/v1/notes?note=x", headers={"Origin": one}).status_code for one in origins
    ]
    assert statuses == [200, 403, 403, 403]
    assert api.get("/").headers["content-security-policy"] == "frame-ancestors 'self'"


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("model=<i>", "no model &#39;&lt;i&gt;&#39;; there is fraud"),
        ("incident=0", "no incident 0"),
    ],
)
def test_what_is_unknown_gets_a_page(api, query, told):
    answer = api.get(f"/?{query}")
    assert answer.status_code == 404 and told in answer.text and "<html" in answer.text


def test_one_process_shows_the_models_and_classes_of_all(tmp_path, visit, monkeypatch):
    models = {"fraud": MODEL, "mail": MODEL | {"classes": ["ham", "spam"], "threshold": 0.5}}
    with ExitStack() as running:
        first = running.enter_context(serving({"models": {"fraud": MODEL}}, tmp_path / "a"))
        with serving({"models": {"mail": models["mail"]}}, tmp_path / "b") as second:
            first.ingest("decisions", [decision(day, ts=f"2026-03-0{day}") for day in (1, 2, 3)])
            second.ingest("decisions", [decision(1, scores={"ham": 0.9, "spam": 0.1}), {}])
            second.ingest("labels", [{"id": 1, "ts": "2026-03-02T11:00", "label": "spam"}])
            first.monitor.config = Config.model_validate({"models": models})
            first.monitor.elsewhere = lambda: dict.fromkeys(("mail/ham", "mail/spam"), second.url)
            first.monitor.peers = lambda: [second.url]

            monkeypatch.setattr(queries, "ROWS_AT_ONCE", 2)
            days = [(row["model"], row["start"][8:10]) for row in first.read("daily")]
            assert days == [
                *(("fraud", f"0{day}") for day in (1, 2, 3)),
                ("mail/ham", "02"),
                ("mail/spam", "02"),
            ]
            assert first.read("daily", end="2026-03-02") == first.read("daily")[:1]

            page = visit(first.url)
            expect(page.locator("#refusals")).to_contain_text("1 decision")
            page.get_by_role("link", name="mail/ham").click()
            page.get_by_role("link", name="spam", exact=True).click()
            expect(page.get_by_role("heading", level=1)).to_contain_text("mail/spam")
            page.get_by_role("link", name="their matrix").click()
            matrix = page.get_by_role("region", name="Confusion matrix").locator("tbody tr")
            expect(matrix).to_have_text(["ham00", "spam10"])
            assert page.url == f"{first.url}/?model=mail"
        page.get_by_role("link", name="baserate").click()
        expect(page.locator("#bar")).to_contain_text("2 models unknown")
        expect(page.get_by_text("not answering")).to_have_count(2)
