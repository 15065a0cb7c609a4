"""The status page in a on `serve` and on a worker."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect

from tests.backends.running import DAY, MODEL, OnServe, events
from tests.kafka.fleet import eventually
from tests.support.browser import (
    REFRESH_MILLISECONDS,
    drag_over,
    drawn,
    next_refresh,
    span_of,
)

SHOPS = 150


def test_an_incident_is_noticed_followed_and_answered(monitor, receiver, visit):
    models = {"calm": MODEL | {"segments": ["shop"]}, "ours": MODEL}
    monitor.start({"models": models, "webhooks": {"to": {"url": receiver.url}}})
    page = visit(monitor.url)
    expect(page.get_by_text("No decisions yet")).to_have_count(2)
    on_serve = isinstance(monitor, OnServe)
    expect(page.locator("#sending pre")).to_contain_text(
        f"{monitor.url}/v1/labels" if on_serve else "baserate produce"
    )

    start = int(time.time()) // DAY * DAY - 20 * DAY
    decisions, labels = events("calm", start, 7)
    decisions = [one | {"shop": index % SHOPS} for index, one in enumerate(decisions)]
    monitor.send("decisions", decisions[:-10])
    monitor.send("labels", labels[:-10])
    monitor.await_totals("calm", decisions=3_490)

    # Any segment is charted, and a refresh disturbs nothing that the reader has done.
    page.get_by_role("link", name="calm").click()
    page.get_by_placeholder("Filter").fill("shop=149")
    page.get_by_role("button", name="shop=149").click()
    expect(page.locator("[data-value='shop=149']")).to_be_visible()
    chart = drawn(page, "Decisions a day")
    assert sum(filter(None, chart.evaluate("plot => plot.data[0].y"))) in (20, 23)
    drag_over(page, chart)
    expect(page).to_have_url(re.compile("from="))
    page.get_by_placeholder("Filter").focus()
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.key'))")
    page.get_by_role("button", name="Recall", exact=True).focus()

    def disturbance():
        held = page.evaluate("[String(getSelection()), document.activeElement.textContent]")
        return *held, span_of(chart), page.url

    before, place = disturbance(), chart.bounding_box()
    assert "estimate" in before[0] and before[1] == "Recall"
    monitor.send("decisions", [*decisions[-10:], decisions[0] | {"id": "bad", "score": 7}])
    monitor.send("labels", labels[-10:])
    for input, records in zip(
        ("decisions", "labels"), events("ours", start, 7, shift_from=6), strict=True
    ):
        monitor.send(input, records)
    [told, *_] = eventually(lambda: receiver.delivered, "the webhook")
    monitor.await_totals("calm", decisions=3_500)
    answer = next_refresh(page)
    expect(page.get_by_role("heading", level=1)).to_contain_text("calm 3,500 decisions")
    assert disturbance() == before and len(answer.body()) < 100_000
    assert chart.bounding_box() == pytest.approx(place, abs=1)
    expect(page.locator("#bar")).to_contain_text("1 open incident in all models")
    expect(page.locator("#input")).to_contain_text("Its score is missing or unusable")
    assert re.match(r"\(1\) calm · \d\d:\d\d", page.title())

    # A monitor that hangs is noticed, though keys are being pressed.
    monitor.process.send_signal(signal.SIGSTOP)
    for _ in range(6):
        page.keyboard.press("Shift")
        page.clock.fast_forward(REFRESH_MILLISECONDS // 3)
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    assert "OUT OF DATE" in page.title()
    monitor.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()

    page.goto(told.json["link"])
    expect(page.get_by_role("heading", level=1)).to_contain_text("Covariate shift")
    low, high, typical = drawn(page, "The typical x").evaluate(
        "plot => plot.data.slice(0, 3).map(trace => trace.y)"
    )
    assert low[0] < 0 < high[0] < 1 and 3 < max(filter(None, typical)) < 5

    expect(page.get_by_role("region", name="Slices")).to_contain_text("x is at least")
    expect(page.get_by_role("region", name="Decisions that show")).to_contain_text("ours-")

    def fill_in(verb, says):
        page.get_by_role("button", name=verb).first.press("Enter")
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text(says)
        dialog.get_by_label("Your name").fill("ana")
        dialog.get_by_label("Note").fill("<b>seen</b>")

    fill_in("Acknowledge", "PagerDuty stops escalating")
    next_refresh(page)
    assert monitor.read("commands") == []
    page.keyboard.press("Enter")
    expect(page.get_by_text("Acknowledged by ana. <b>seen</b>")).to_be_visible()
    fill_in("Accept", "Makes this change the normal")
    page.keyboard.press("Enter")
    expect(page.locator("#bar")).to_contain_text("0 open incidents")
    fill_in("Undo", "The incident fires again")
    page.keyboard.press("Enter")
    expect(page.locator("#bar")).to_contain_text("1 open incident")
    done = [(one["verb"], one["by"], one["undone"]) for one in monitor.read("commands")]
    assert done == [("acknowledge", "ana", False), ("accept", "ana", True), ("undo", "ana", False)]
