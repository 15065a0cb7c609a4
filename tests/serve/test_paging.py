"""What reaches the webhooks from `serve`."""

import logging
import time

from baserate.config.time import DAY, HOUR, MINUTE, SECOND
from baserate.outputs.webhooks.backfill import Backfill
from tests.serve.driving import Driver, outline
from tests.support.receiver import wait_until


def with_webhook(past, url, **options):
    return past.settings | {"webhooks": {"hook": {"url": url, **options}}}


def incidents(receiver):
    bodies = [one.json for one in receiver.delivered]
    return [body["data"] for body in bodies if body["type"].startswith("incident.")]


def wait_until_sent(driver):
    wait_until(lambda: driver.monitor.notifier.depths == {"hook": 0})


def test_a_backfill_sends_only_what_is_open_at_its_end_even_across_a_crash(
    past, receiver, tmp_path
):
    settings = with_webhook(past, receiver.url)
    with Driver(settings, tmp_path / "data") as driver:
        driver.play(past.posts)
        image = driver.crash_image(tmp_path / "image")
    assert receiver.attempts == []
    with Driver(settings, image) as driver:
        for _ in range(3):
            driver.wait(10 * SECOND)
        wait_until_sent(driver)
    assert sorted((line["id"], line["status"]) for line in incidents(receiver)) == sorted(
        (id, "firing") for id in past.still_open
    )


def test_a_receiver_that_is_down_holds_up_nothing_and_loses_nothing(
    past, receiver, tmp_path, caplog
):
    caplog.set_level(logging.INFO, "baserate")
    settings, receiver.status = with_webhook(past, f"{receiver.url}/s3cret", history=True), 503
    receiver.awake.clear()
    with Driver(settings, tmp_path / "data") as driver:
        driver.play(past.posts)
        driver.wait()
        assert driver.monitor.vitals().outbox_depth["hook"] >= len(past.alerts)
        image = driver.crash_image(tmp_path / "image")
        receiver.awake.set()
        wait_until(lambda: "HTTP 503" in caplog.text)
    receiver.status = 200
    with Driver(settings, image) as driver:
        wait_until_sent(driver)
    assert outline(incidents(receiver)) == outline(past.alerts)
    assert receiver.attempts[0].headers["webhook-id"] == receiver.delivered[0].headers["webhook-id"]
    assert "s3cret" not in caplog.text

    with Driver(settings, image) as driver:
        assert driver.monitor.notifier.depths == {"hook": 0}


def test_the_incidents_of_a_model_that_is_removed_are_resolved(past, receiver, tmp_path):
    settings = with_webhook(past, receiver.url)
    with Driver(settings, tmp_path) as driver:
        for post in past.posts:
            driver.post(*post)
        for _ in range(3):  # To count, to find the inputs quiet, and to commit that.
            driver.wait()
        wait_until_sent(driver)
    with Driver(settings | {"models": {"next": settings["models"]["fraud"]}}, tmp_path) as driver:
        wait_until_sent(driver)
    resolved = {line["id"] for line in incidents(receiver) if line["status"] == "resolved"}
    assert resolved == past.still_open


def test_a_crash_as_a_backfill_is_released_leaves_no_page_without_its_end(past, receiver, tmp_path):
    settings = with_webhook(past, receiver.url)
    with Driver(settings, tmp_path / "data") as driver:
        for post in past.posts:
            driver.post(*post)
        while driver.monitor.notifier.depths == {"hook": 0} and not receiver.attempts:
            driver.wait()
        image = driver.crash_image(tmp_path / "image")
        time.sleep(0.3)  # For a sender that does not wait for the commit.
        told = {line["id"] for line in incidents(receiver)}
    receiver.delivered.clear()
    with Driver(settings | {"models": {"next": settings["models"]["fraud"]}}, image) as driver:
        wait_until_sent(driver)
    assert told <= {line["id"] for line in incidents(receiver) if line["status"] == "resolved"}


def test_a_feed_that_is_always_days_behind_is_not_a_backfill_for_ever():
    now = 1_000 * DAY
    racing, trailing = Backfill(4 * MINUTE), Backfill(4 * MINUTE)
    moments = range(now, now + 400 * SECOND, 2 * SECOND)
    assert not any(
        racing.is_over(at, {"live": at, "loading": (index + 1) * HOUR}, True)
        for index, at in enumerate(moments)
    )
    assert not trailing.is_over(now, {"late": 0}, True)
    assert any(trailing.is_over(at, {"late": at - 3 * DAY}, True) for at in moments)
