"""Feeds as hourly counts: calm in every rhythm, and quick to notice a real break."""

import numpy as np
import pandas as pd
import pytest

from baserate.shift.stats.deliveries import DAY, WEEK, delivery_starts, schedule_of, steady_part
from baserate.shift.stats.rhythm import LENGTHS, Rhythm

MONDAY = pd.Timestamp("2026-01-05")
FIRST_HOUR = int(MONDAY.timestamp()) // 3600


def flow(random, days, per_day, is_open=lambda hour: 1):
    hours = np.arange(days * DAY)
    level = np.repeat(random.lognormal(0, 0.1, days), DAY) * (
        1 - 0.4 * np.cos(hours / DAY * 2 * np.pi)
    )
    return random.poisson(per_day / DAY * level * is_open(hours)) * 1.0


def batches(random, starts, size=500, lasting=0.2):
    times = np.repeat(starts, size) + random.uniform(0, lasting, len(starts) * size)
    return np.bincount(times.astype(int), minlength=(int(times.max()) // DAY + 1) * DAY) * 1.0


def office(offset):
    return lambda hour: (
        ((hour + offset) % WEEK < 5 * DAY) & np.isin((hour + offset) % DAY, range(9, 17))
    )


def every(random, hours, count, between=(2, 6)):
    return np.arange(count) * hours + random.uniform(*between, count)


def dates(rule, count):
    return (pd.date_range(MONDAY, periods=count, freq=rule) - MONDAY).days.to_numpy() * DAY + 6.0


def windows_of(hourly, special=()):
    special = np.isin(np.arange(len(hourly)) // DAY, special)
    for end in range(DAY, len(hourly) + 1, DAY):
        rhythm = Rhythm(hourly[:end], FIRST_HOUR + end, special[:end])
        yield from (rhythm.windows(hour) for hour in range(end - DAY, end))


def short_hours(hourly, special=()):
    """Those in which a quarter or less of the usual had come."""
    return [
        hour
        for hour, windows in enumerate(windows_of(hourly, special))
        if windows.fell_to(0.25 * (LENGTHS >= 3)).any()
    ]


# When the batches start, how long each runs, and how late a missed one may be noticed.
SCHEDULES = {
    "nightly": (lambda random: every(random, DAY, 30, (2, 2)), 0.2, 6),
    "nightly, when it can": (lambda random: every(random, DAY, 30), 0.2, 12),
    "nightly, for hours": (lambda random: every(random, DAY, 30), 5, 12),
    "weeknights": (lambda random: every(random, DAY, 33)[np.arange(33) % 7 < 5], 0.2, 12),
    "twice a day": (lambda random: every(random, 12, 50, (1, 4)), 0.2, 9),
    "every third day": (lambda random: every(random, 3 * DAY, 12), 0.2, DAY),
    "weekly": (lambda random: every(random, WEEK, 7, (2, 12)), 0.2, 2 * DAY),
    "twice a month": (lambda random: dates("SMS", 9), 0.2, 15 * DAY),
    "monthly": (lambda random: dates("MS", 6), 0.2, 10 * DAY),
    "first working day": (lambda random: dates("BMS", 6), 0.2, 15 * DAY),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_batches_are_left_alone_until_one_is_missed(name):
    schedule, lasting, within = SCHEDULES[name]
    random = np.random.default_rng(1)
    starts = schedule(random)
    missed = starts[-3 if name != "monthly" else -2]
    short = short_hours(batches(random, starts[starts != missed], lasting=lasting))
    assert missed <= short[0] < missed + within


@pytest.mark.parametrize("seed", range(4))
def test_a_young_or_loose_schedule_pages_nobody(seed):
    random = np.random.default_rng(seed)
    assert not short_hours(batches(random, every(random, DAY, 16), lasting=5))
    assert not short_hours(batches(random, every(random, DAY, 16, (0, 7))))


def test_three_long_batches_may_have_been_punctual_by_luck():
    starts = np.array([2, 2, 2, 5.0]) + np.arange(4) * DAY
    assert not short_hours(batches(np.random.default_rng(0), starts, lasting=5))


def test_batches_on_three_days_a_week_are_not_expected_every_other_day():
    random = np.random.default_rng(0)
    starts = every(random, DAY, 33)[np.isin(np.arange(33) % 7, [0, 2, 4])]
    assert not short_hours(batches(random, starts))


def test_a_punctual_batch_may_be_a_few_hours_late():
    starts = np.arange(25) * DAY + 2.0
    starts[20] += 4
    assert not short_hours(batches(np.random.default_rng(0), starts))


def test_batches_at_no_set_times_have_no_time_to_miss():
    random = np.random.default_rng(2)
    hourly = batches(random, np.cumsum(random.exponential(DAY, 50)))
    assert not schedule_of(hourly).regular
    assert not short_hours(hourly)


def test_a_late_file_beside_a_trickle_is_no_stall_and_a_missed_one_is():
    random = np.random.default_rng(3)
    starts = np.delete(every(random, DAY, 28), 25)
    short = short_hours(batches(random, starts, 2_000) + flow(random, 28, 100))
    assert short[0] // DAY == 25


@pytest.mark.parametrize("offset", [-8, 0, 11, DAY + 2], ids=["west", "utc", "east", "from sunday"])
@pytest.mark.parametrize("first_day", [0, 3])
def test_office_hours_are_calm_from_the_first_weekend_and_an_outage_shows_at_once(
    offset, first_day
):
    hourly = flow(np.random.default_rng(4), 20, 5_000, office(offset))
    hourly[: first_day * DAY] = 0
    noon = 16 * DAY + 12 - offset
    hourly[noon:] = 0
    assert short_hours(hourly)[0] == noon


@pytest.mark.parametrize(("per_day", "within"), [(100, 12), (2_000, 1), (1_000_000, 1)])
@pytest.mark.parametrize("day", [2, 23])
def test_a_steady_feed_is_missed_as_soon_as_chance_is_ruled_out(per_day, within, day):
    hourly = flow(np.random.default_rng(5), 25, per_day)
    hourly[day * DAY + 9 :] = 0
    assert 0 <= short_hours(hourly)[0] - (day * DAY + 9) < within


def test_records_that_come_in_clumps_may_pause_for_longer():
    random = np.random.default_rng(12)
    assert not short_hours(flow(random, 60, 25) * random.integers(4, 12, 60 * DAY))


def test_a_clock_change_is_forgiven():
    hourly = flow(np.random.default_rng(6), 28, 5_000, office(0))
    assert not short_hours(np.insert(hourly, 20 * DAY, 0)[:-1])


def test_an_earlier_outage_and_its_backlog_hide_no_other_and_are_not_expected_again():
    hourly = flow(np.random.default_rng(7), 38, 5_000)
    for start, end in ((29 * DAY, 31 * DAY), (36 * DAY + 12, 36 * DAY + 13)):
        hourly[end] += hourly[start:end].sum()
        hourly[start:end] = 0
    assert short_hours(hourly) == [*range(29 * DAY, 31 * DAY), 36 * DAY + 12]


def test_one_missed_batch_excuses_no_other():
    random = np.random.default_rng(8)
    short = short_hours(batches(random, np.delete(every(random, DAY, 40), [30, 38])))
    assert {30, 38} <= {hour // DAY for hour in short} <= {30, 31, 38, 39}


def test_a_schedule_that_has_become_punctual_is_held_to_that():
    random = np.random.default_rng(13)
    starts = np.append(every(random, DAY, 60, (0, 10)), 60 * DAY + every(random, DAY, 40, (2, 2)))
    hourly = batches(random, starts)
    assert schedule_of(hourly[: 60 * DAY]).slack > schedule_of(hourly).slack == 4


def test_a_trial_long_ago_is_not_the_feeds_first_weeks():
    hourly = np.append(np.zeros(30 * DAY), flow(np.random.default_rng(9), 11, 5_000))
    hourly[:5], hourly[-12:] = 1, 0
    assert short_hours(hourly)[0] == len(hourly) - 12


def test_special_days_are_neither_missed_nor_learned_from():
    hourly = flow(np.random.default_rng(10), 38, 5_000)
    hourly.reshape(-1, DAY)[[23, 30, 37]] = 0
    assert short_hours(hourly, special=[23, 30]) == list(range(37 * DAY, 38 * DAY))
    unaware = short_hours(hourly)
    assert 23 * DAY in unaware and 37 * DAY not in unaware


def test_a_surge_shows_unless_its_day_is_special():
    hourly = flow(np.random.default_rng(11), 24, 5_000)
    hourly[16 * DAY : 17 * DAY] *= 8
    hourly[23 * DAY :] *= 8
    for special, days in (([], {16}), ([16], {23})):
        rose = [one.rose()[2] for one in windows_of(hourly, special)]
        assert set(np.flatnonzero(rose) // DAY) - {17} == days


def test_deliveries_are_told_from_the_steady_flow():
    hourly = np.full(5 * DAY, 3.0)
    hourly[[30, 60]] = 400
    assert delivery_starts(hourly).tolist() == [30, 60]
    assert steady_part(hourly).tolist() == [3] * 5 * DAY


def test_a_schedule_needs_three_deliveries_however_many_parts_each_has():
    starts = np.repeat(np.arange(3) * WEEK, 3) + np.tile([2, 5, 8.0], 3)
    hourly = batches(np.random.default_rng(0), starts)
    assert schedule_of(hourly[: 2 * WEEK]) is None
    assert schedule_of(hourly).period == WEEK
