"""Events that come in loads: a pause between two files, or until the next night, is no silence."""

import pytest

from baserate.config.time import DAY, HOUR, MINUTE, SECOND, parse_instant
from tests.backends.running import MODEL, events
from tests.serve.driving import Driver

START = parse_instant("2026-01-05")
DAYS = 12
ONE, TWO = {"models": {"a": MODEL}}, {"models": {"a": MODEL, "b": MODEL}}


def by_day(model, **options):
    decisions, labels = events(model, START // SECOND, DAYS, 1_000, **options)
    for first in range(0, len(decisions), 1_000):
        yield {"decisions": decisions[first : first + 1_000], "labels": labels[first:][:1_000]}


def pass_time(driver, time):
    for _ in range(4):
        driver.wait(time // 4)


def said(driver):
    return [
        (line["model"], line["kind"]) for line in driver.lines("alerts") if not line["sequence"]
    ]


@pytest.mark.parametrize("order", [("decisions", "labels"), ("labels", "decisions")])
@pytest.mark.parametrize("gap", [30 * SECOND, 5 * HOUR])
def test_a_nightly_load_is_judged_on_all_its_data_and_pages_for_nothing_else(tmp_path, order, gap):
    with Driver(ONE, tmp_path, START + DAY + 2 * HOUR) as driver:
        for night, day in enumerate(by_day("a", shift_from=10)):
            pause = gap if night else 30 * SECOND
            for input, rest in zip(order, (pause, DAY - pause), strict=True):
                driver.play([(input, day[input])])
                pass_time(driver, rest)
        assert said(driver) == [("a", "covariate_shift")]


@pytest.mark.parametrize(
    ("missing", "kind"),
    [(["labels"], "label_feed_stalled"), (["decisions", "labels"], "decisions_stopped")],
)
def test_a_nightly_load_that_fails_to_come_pages(tmp_path, missing, kind):
    with Driver(ONE, tmp_path, START + DAY + 2 * HOUR) as driver:
        for night, day in enumerate(by_day("a")):
            driver.play(post for post in day.items() if night < DAYS - 1 or post[0] not in missing)
            pass_time(driver, DAY)
        assert said(driver)[0] == ("a", kind)


def test_one_models_history_after_anothers_is_no_silence_even_across_a_crash(tmp_path):
    now = START + 200 * DAY
    with Driver(TWO, tmp_path / "data", now) as driver:
        for day in by_day("a"):
            driver.play(day.items())
        pass_time(driver, 20 * MINUTE)
        later = list(by_day("b", shift_from=10))
        for day in later[:9]:
            driver.play(day.items())
            driver.wait(40 * SECOND)
        image = driver.crash_image(tmp_path / "image")
    with Driver(TWO, image, driver.now) as driver:
        for day in later[9:]:
            driver.wait(40 * SECOND)
            driver.play(day.items())
        pass_time(driver, 20 * MINUTE)
        assert said(driver) == [("b", "covariate_shift")]


def test_a_history_without_labels_is_judged_once_the_load_is_over(tmp_path):
    with Driver(ONE, tmp_path, START + 200 * DAY) as driver:
        driver.play(("decisions", day["decisions"]) for day in by_day("a", shift_from=10))
        pass_time(driver, MINUTE)
        assert said(driver) == []
        pass_time(driver, 2 * MINUTE)
        assert ("a", "covariate_shift") in said(driver)
