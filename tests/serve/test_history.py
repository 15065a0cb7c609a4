"""What is forgotten, and what can still be loaded, over weeks of wall time."""

from collections import Counter

import pytest

from baserate.config.time import DAY, HOUR, SECOND, parse_instant
from baserate.join.join import FORGOTTEN_RECORDS
from tests.backends.running import MODEL, events
from tests.serve.driving import Driver

LIVE = parse_instant("2026-06-01")
SHORT = MODEL | {"features": {}, "detail": "7d"}
ONE, TWO = {"models": {"a": SHORT}}, {"models": {"a": SHORT, "b": SHORT}}
PER_DAY = 40


def posts(model, first_day, days):
    decisions, labels = events(model, LIVE // SECOND + first_day * 86_400, days, PER_DAY)
    return [("decisions", decisions), ("labels", labels)]


def live(driver, days, silent=()):
    """Each model's traffic, a day at a time. Returns the labels that the `silent` kept back."""
    kept_back = []
    for day in days:
        driver.wait(LIVE + (day + 1) * DAY - driver.now)
        for model in driver.monitor.config.models:
            decisions, labels = posts(model, day, 1)
            driver.play([decisions] if model in silent else [decisions, labels])
            kept_back += [labels] * (model in silent)
    return kept_back


def counted(driver, model):
    daily = driver.figures(model).daily()
    assert daily["start"].is_unique
    return daily["decisions"].sum(), (daily["tp"] + daily["fn"]).sum()


def truth(*sent):
    by_input = {"decisions": [], "labels": []}
    for input, records in sent:
        by_input[input] += records
    return len(by_input["decisions"]), sum(label["label"] for label in by_input["labels"])


def each_day(model, days):
    return [post for day in days for post in posts(model, day, 1)]


def test_one_models_labels_do_not_make_another_forget(tmp_path):
    with Driver(TWO, tmp_path, LIVE) as driver:
        live(driver, range(3))
        kept_back = live(driver, range(3, 20), silent=["b"])
        driver.play(reversed(kept_back))
        assert counted(driver, "b") == truth(*each_day("b", range(20)))
        assert driver.lines("rejected") == []


@pytest.mark.parametrize("order", [1, -1], ids=["decisions first", "labels first"])
@pytest.mark.parametrize("model", ["a", "b"], ids=["the live model", "one added later"])
def test_history_loads_after_weeks_of_live_traffic_and_counts_once(tmp_path, model, order):
    history = posts(model, -40, 40 if model == "a" else 60)
    with Driver(ONE, tmp_path / "data", LIVE) as driver:
        live(driver, range(20))
    with Driver(TWO, tmp_path / "data", driver.now) as driver:
        driver.play(history[::order][:1])
        live(driver, range(20, 23))
        image = driver.crash_image(tmp_path / "image")
    with Driver(TWO, image, driver.now) as driver:
        driver.play([history[::order][1], *history])
        first_live = 0 if model == "a" else 20
        assert counted(driver, model) == truth(*history, *each_day(model, range(first_live, 23)))
        assert driver.lines("rejected") == []

        live(driver, range(23, 40))
        driver.play((input, [one | {"model": model} for one in rows]) for input, rows in history)
        assert counted(driver, model) == truth(*history, *each_day(model, range(first_live, 40)))
        refused = Counter((one["input"], one["reason"]) for one in driver.lines("rejected"))
        assert refused == {(input, "too_late"): len(records) for input, records in history}
        totals = [driver.figures(name).status.totals.get(FORGOTTEN_RECORDS, 0) for name in "ab"]
        assert sum(totals) == refused.total()


def test_a_model_that_is_removed_after_a_crash_has_all_its_posts_when_it_is_back(tmp_path):
    with Driver(TWO, tmp_path / "data", LIVE) as driver:
        live(driver, range(2))
        driver.wait(DAY)
        for post in posts("b", 2, 1):
            driver.post(*post)
        image = driver.crash_image(tmp_path / "image")
    with Driver(ONE, image, driver.now):
        pass
    with Driver(TWO, image, driver.now) as driver:
        assert counted(driver, "b") == truth(*each_day("b", range(3)))


def test_history_may_complete_the_day_on_which_live_traffic_began(tmp_path):
    quick = {"models": {"a": SHORT | {"labels": {"horizon": "1h", "missing": "negative"}}}}
    (_, decisions), (_, labels) = whole = posts("a", 0, 1)
    with Driver(quick, tmp_path, LIVE + DAY) as driver:
        driver.play([("decisions", decisions[20:]), ("labels", labels[20:])])
        for _ in range(3):
            driver.wait(2 * HOUR)
        driver.play(whole)
        assert counted(driver, "a") == truth(*whole)
