"""The report as a file, and in a notebook's frame."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from baserate import Monitor
from baserate.calibrator import Calibrator
from baserate.demo.shifts import PriorShift
from baserate.demo.simulation import simulate
from baserate.engine.explanations import Explainer
from tests.support.browser import drag_over, drawn, span_of

A4_WITHIN_MARGINS = (210 - 2 * 12) / 25.4 * 96


@pytest.fixture(scope="module")
def file(page, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(page)
    return path.as_uri()


def segment_rows(page):
    return page.get_by_role("region", name="Segments").locator("tbody tr")


def test_a_colleague_who_opens_the_address_sees_the_same(visit, file, awkward):
    page, requests = visit(f"{file}#80%"), []
    page.on("request", lambda request: requests.append(request.url))
    page.get_by_role("button", name=f"region={awkward}").click()
    page.get_by_role("combobox", name="By").select_option("hour")
    recall, volume = drawn(page, "Recall by hour"), drawn(page, "Decisions by hour")
    whole = span_of(volume)
    drag_over(page, volume)
    expect(page).to_have_url(re.compile("from="))
    page.get_by_placeholder("Filter").fill("SHOP=2")
    page.get_by_role("button", name="Decisions").click()
    page.get_by_role("button", name="Recall of 80%").click()
    sizes = [int(row.split("\t")[6]) for row in segment_rows(page).all_inner_texts()]
    assert sizes == sorted(sizes, reverse=True) and np.ptp(sizes) > 0

    other = visit(page.url)
    assert other.locator("main").inner_text().count("shop=2") >= 25
    assert segment_rows(other).all_inner_texts() == segment_rows(page).all_inner_texts()
    assert (
        other.locator(".chosen:visible").inner_text()
        == page.locator(".chosen:visible").inner_text()
    )
    expect(other.get_by_role("combobox", name="Segment")).to_have_value(f"region={awkward}")
    theirs = drawn(other, "Recall by hour")
    assert theirs.get_attribute("data-figure") == recall.get_attribute("data-figure")
    assert span_of(theirs) == span_of(volume) != whole
    assert page.locator("img").count() == 0 and requests == []


def test_what_a_file_lacks_is_said_and_nothing_else_is_shown_in_its_place(visit, file):
    page = visit(f"{file}?segment=shop%3D250&from=80%&sort=%&threshold=x&rows=-")
    expect(page.get_by_text("charts only the segments in the menu")).to_be_visible()
    expect(page.get_by_role("combobox", name="Segment")).to_have_value("shop=250")
    expect(page.get_by_role("img", name="Recall by day")).to_have_count(0)
    page.goto(f"{file}?model=other")
    expect(page.get_by_role("heading", level=1)).to_have_text("Not in this report")


def test_it_works_by_keyboard_on_a_phone(visit, file, awkward):
    page = visit(file, width=390, height=800)
    table, sort = (
        page.get_by_role("region", name="Segments"),
        page.get_by_role("button", name="Alert rate"),
    )
    sort.focus()
    for order in ("descending", "ascending"):
        page.keyboard.press("Enter")
        expect(table.locator(f"[aria-sort={order}] button")).to_be_focused()
    assert table.evaluate("one => one.scrollLeft") > 390 > sort.bounding_box()["x"] > 0

    def chosen():
        return [
            float(one.strip("%"))
            for one in page.locator(".chosen:visible td").all_inner_texts()[:2]
        ]

    page.get_by_role("slider").focus()
    threshold, recall = chosen()
    for _ in range(5):
        page.keyboard.press("ArrowRight")
    assert chosen()[0] > threshold and chosen()[1] < recall
    point = drawn(page, "Cost by threshold").evaluate("plot => plot.data.at(-1).x")
    assert point == [chosen()[0]]
    expect(drawn(page, "device").locator(".xtick", has_text=awkward[:11])).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.get_by_role("link", name="Rule in region").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    expect(drawn(page, "Decisions by").locator(".annotation")).to_have_text("began")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.go_back()
    expect(table.locator("[aria-sort=ascending]")).to_be_visible()


def test_on_paper_every_chart_is_whole_and_fits_its_place(visit, file):
    page = visit(file, width=1600)
    wide = drawn(page, "Recall by day")
    on_screen = span_of(wide), wide.locator("svg").first.get_attribute("width")
    page.evaluate("""addEventListener("beforeprint", () => window.printed = [
        ...document.querySelectorAll(".plot")].filter(one => one.checkVisibility()).map(one => ({
            place: one.clientWidth, drawn: +one.querySelector("svg").getAttribute("width"),
            range: one.layout.xaxis.range})))""")
    assert page.pdf(format="A4").startswith(b"%PDF")
    printed = page.evaluate("printed")
    # Six over time, three curves, four features and the label delay.
    assert len(printed) >= 14 and printed[0]["range"] == on_screen[0]
    assert all(one["drawn"] == one["place"] for one in printed)
    expect(wide.locator("svg").first).to_have_attribute("width", on_screen[1])
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    paper = page.locator("main").bounding_box()
    assert paper["width"] <= A4_WITHIN_MARGINS
    assert page.locator("main").evaluate("one => one.scrollWidth == one.clientWidth")


def test_a_notebook_shows_the_report_and_gives_the_fix_and_each_chart(visit, tmp_path):
    shifts = [PriorShift(9, odds=4)]
    stream = simulate(16, 3_000, shifts=shifts, horizon_days=1, reference_days=7)
    with Monitor(stream.settings, state=tmp_path / "a job") as monitor:
        [trigger] = monitor.add(stream.decisions, stream.labels).triggers().to_dict("records")
        example = Explainer(monitor.figures("fraud")).incident(trigger["incident"]).examples[0]
        chart = monitor.charts("fraud")[f"incident {trigger['incident']}"]
        (tmp_path / "cells.html").write_text(monitor._repr_html_() + chart._repr_html_())
    page = visit((tmp_path / "cells.html").as_uri(), height=1_400)
    report, alone = (page.frame_locator("iframe").nth(index) for index in (0, 1))
    expect(alone.locator(".gtitle")).to_have_text("Positive rate, once the labels are in")

    report.get_by_role("link", name="Get the fix").click()
    expect(report.get_by_text("Odds factor")).to_be_visible()
    breakdown = report.get_by_role("region", name="Breakdown").get_by_role("row", name="Precision")
    expect(breakdown.locator("td").nth(1)).to_have_class("most")
    expect(report.get_by_role("region", name="The costliest misses")).to_contain_text(example)
    command = f"baserate incident accept {trigger['incident']} --state '{tmp_path}/a job'"
    expect(report.get_by_text(command)).to_be_visible()
    with page.expect_download() as download:
        report.get_by_role("button", name="Download").click()
    text = download.value.path().read_text()
    assert Calibrator.from_trigger(text)(0.1) == Calibrator.from_trigger(trigger)(0.1)
    report.get_by_role("button", name="Copy").first.click()
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("Control+v")
    assert json.loads(page.locator("textarea").input_value()) == json.loads(text)
