"""Chromium, for the tests of the page."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.prometheus import program

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
REFRESH_MILLISECONDS = 15_000

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """Not for a whole session: while Playwright runs, its thread can start no other event loop."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def visit(browser):
    """Opens an address in a fresh profile. A script's error, or a blocked one, fails the test."""
    contexts, errors = [], []

    def note(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def open_page(url, width=1280, height=900, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", note)
        if url.startswith("http"):
            page.clock.install()
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []


def next_refresh(page):
    """Lets the page's own timer ask, and returns the answer once it is on show."""
    with page.expect_response(lambda answer: "/view?" in answer.url) as answered:
        page.evaluate("document.getElementById('end').title = 'old'")
        page.clock.fast_forward(REFRESH_MILLISECONDS)
    expect(page.locator("#end[title]")).to_have_count(0)
    return answered.value


def drawn(page, title):
    """The chart of that title, once Plotly has drawn it."""
    plot = page.get_by_role("img", name=title).first
    plot.scroll_into_view_if_needed()
    expect(plot.locator(".trace").first).to_be_attached()
    return plot


def drag_over(page, plot):
    box = plot.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()


def span_of(plot):
    return plot.evaluate("plot => plot.layout.xaxis.range")
