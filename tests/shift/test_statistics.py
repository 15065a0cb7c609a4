"""The statistics on arrays whose right answers are known."""

import numpy as np
import pytest
from scipy.stats import norm, poisson

from baserate.shift.stats.attribution import Attribution, Scan
from baserate.shift.stats.clock import Clock
from baserate.shift.stats.null import Limits, NullDistribution, bonferroni_thresholds
from baserate.shift.stats.regression import explain_away
from baserate.shift.stats.seasonality import Seasonality
from baserate.shift.stats.segments import TestedSegments as Segments
from baserate.shift.stats.windows import (
    DAY_WINDOW,
    WINDOWS,
    WindowSums,
    WindowTest,
    bernstein_variance,
    running,
)

HOURS, PER_HOUR, SIGNALS = 28 * 24, 100, 40
BUDGET, LEAST = np.full(SIGNALS, 1e-4), np.full(SIGNALS, 0.15)


def hourly(seed, hours=HOURS, clump=1.0, swing=0.0, days_alike=1, segments=1):
    """Sums of standard normal values. Each signal is a repeat of the same experiment."""
    random, shape = np.random.default_rng(seed), (max(segments - 1, 1), SIGNALS)
    swings = random.normal(0, swing, (hours // 24, *shape)).repeat(24 * days_alike, axis=0)[:hours]
    sums = random.normal(0, np.sqrt(clump * PER_HOUR), (hours, *shape)) + PER_HOUR * swings
    counts = np.full_like(sums, PER_HOUR)
    if segments > 1:
        sums, counts = (np.hstack([one.sum(axis=1, keepdims=True), one]) for one in (sums, counts))
    return sums, counts


def between(sums, counts):
    sums, counts = running(sums), running(counts)

    def windows(starts, ends):
        count = counts[ends] - counts[starts]
        return WindowSums(sums[ends] - sums[starts], count, count)

    return windows


def fitted(sums, counts):
    return NullDistribution.fit(between(sums, counts), len(sums))


@pytest.mark.parametrize(("clump", "swing"), [(1, 0), (5, 0), (1, 0.1), (5, 0.1)])
def test_clumps_are_told_from_days_that_differ(clump, swing):
    null = fitted(*hourly(0, clump=clump, swing=swing))
    assert null.dispersion.mean() == pytest.approx(clump, rel=0.15)
    day = null.dispersion / (24 * PER_HOUR) + null.excess_variance[DAY_WINDOW]
    assert 0.85 < day.mean() / (clump / (24 * PER_HOUR) + swing**2) < 1.7


@pytest.mark.parametrize(
    ("reference_hours", "world"),
    [
        (HOURS, {}),
        (HOURS, {"clump": 6}),
        (HOURS, {"swing": 0.06}),
        (HOURS, {"swing": 0.06, "days_alike": 3}),
        (HOURS, {"swing": 0.06, "days_alike": 9, "segments": 9}),
        (4 * 24, {"swing": 0.06}),
    ],
    ids=str,
)
def test_false_alarms_stay_within_three_times_the_budget(reference_hours, world):
    sums, counts = hourly(1, reference_hours + 56 * 24, **world)
    null, windows = fitted(sums[:reference_hours], counts[:reference_hours]), between(sums, counts)
    limits = null.limits(BUDGET, LEAST, 0)
    alarmed = np.zeros(SIGNALS, bool)
    for end in range(reference_hours + 168, len(sums), 6):
        test = null.test(windows(end - WINDOWS, np.array([end])), WINDOWS, limits)
        alarmed |= (np.abs(test.sigmas) >= test.threshold).any(axis=(0, 1))
    assert alarmed.sum() <= 3 * BUDGET.sum() * 49 * 24


def test_a_threshold_spends_its_share_of_the_budget():
    thresholds = bonferroni_thresholds(np.array([0.008]), segments=3)[..., 0]
    assert 2 * norm.sf(thresholds[0]) == pytest.approx([0.0005, 0.00025, 0.00025])
    assert 2 * norm.sf(thresholds[DAY_WINDOW, 0]) == pytest.approx(0.002)


def test_what_the_reference_itself_saw_is_no_alarm():
    sums, counts = hourly(2)
    sums[300] += 12 * np.sqrt(PER_HOUR)
    null = fitted(sums, counts)
    again = WindowSums(sums[300:301] * 1.2, counts[:1], counts[:1])
    assert null.test(again, WINDOWS[:1], null.limits(BUDGET, LEAST, 0)).alarm.max() < 1


@pytest.mark.parametrize(("swing", "volatility"), [(0.04, 0), (0.4, 1)])
def test_a_volatile_signal_needs_more_of_a_short_window(swing, volatility):
    null = fitted(*hourly(3, swing=swing))
    assert null.volatility(LEAST).tolist() == [volatility] * SIGNALS
    threshold = null.limits(BUDGET, LEAST, 0).threshold.mean(axis=(1, 2))
    assert (threshold[DAY_WINDOW] > 2 * threshold[-1]) == bool(volatility)


@pytest.mark.parametrize(("mean", "count"), [(0.1, 3), (2, 12), (50, 90)])
def test_bernsteins_variance_bounds_a_poisson_tail_that_the_normal_one_misses(mean, count):
    excess, tail = np.array(count - mean), poisson.sf(count - 1, mean)
    assert norm.sf(excess / np.sqrt(mean)) < tail / 5
    assert np.exp(-(excess**2) / bernstein_variance(np.array(mean), excess) / 2) > tail


def test_seasonality_finds_a_daily_wave_and_a_weekend_and_invents_neither():
    hours = np.arange(HOURS) + 4 * 24  # From a Monday.
    sums, counts = hourly(4)
    flat = Seasonality.fit(hours, sums, counts).expected(hours)
    assert flat.std(axis=0).mean() < 0.006
    cycle = 0.3 * np.cos(2 * np.pi * hours / 24) + 0.2 * (np.arange(HOURS) // 24 % 7 >= 5)
    found = Seasonality.fit(hours, sums + counts * cycle[:, None, None], counts).expected(hours)
    assert (found - cycle[:, None, None]).std() < 0.015


def test_a_clock_finds_its_windows_behind_a_fixed_delay():
    starts = np.arange(1000, 0, -1)
    clock = Clock(starts, np.maximum(281 - starts, 0).astype(float), settled=281)
    assert clock.windows().tolist() == [280, 278, 275, 269, 257, 233, 185, 113, 1]
    assert (clock.since(181), clock.later_part(181, 1 / 4), clock.end_of(181)) == (100, 256, 277)


REGIONS, DEVICES = ["region=eu", "region=us"], ["device=ios", "device=web"]


def causes_over(effects, hours=600):
    """Each cause as last seen, with when it ended. `effects` are by hour, region and device."""
    names = ["all", *REGIONS, *DEVICES]
    inside = np.array([[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]])
    conditions = [[tuple(name.split("="))] if "=" in name else [] for name in names]
    segments = Segments(np.arange(5), names, conditions, inside.mean(axis=1))
    cells = [
        [effects(hour, region, device) for region in REGIONS for device in DEVICES]
        for hour in range(hours)
    ]
    sums = PER_HOUR * np.array(cells) + np.random.default_rng(0).normal(0, 10, (hours, 4))
    windows = between(
        (sums @ inside.T)[..., None], np.tile(PER_HOUR * inside.sum(axis=1)[:, None], (hours, 1, 1))
    )
    limits, attribution, seen = Limits(np.array(5.0), np.array(0.15)), Attribution(), {}
    for now in range(168, hours):

        def read(starts, now=now):
            own = windows(starts, np.array([now + 1]))
            rest = (
                np.full_like(own.residual, one) for one in (0, limits.threshold, limits.min_effect)
            )
            return WindowTest(own.residual, own.variance, own.weight, *rest)

        ended = attribution.update(Scan.by_the_hour(now, read, np.array(["x"]), segments, 0))
        seen |= {one.key: (one, None) for one in attribution.causes}
        seen |= {one.key: (one, now) for one in ended}
    return list(seen.values())


def test_a_cause_is_placed_dated_and_ended():
    ((cause, ended),) = causes_over(
        lambda hour, region, _: 0.5 * (200 <= hour < 400 and region == "region=us")
    )
    assert (cause.segment, cause.onset, cause.worsened_at) == ("region=us", 200, 0)
    assert cause.effect == pytest.approx(0.5, abs=0.03)
    assert 450 <= ended < 480


def test_a_second_cause_is_found_beside_the_first():
    found = causes_over(
        lambda hour, region, device: (
            0.5 * (hour >= 200 and region == "region=us")
            + 0.9 * (hour >= 400 and device == "device=web")
        )
    )
    assert [(cause.segment, ended) for cause, ended in found] == [
        ("region=us", None),
        ("device=web", None),
    ]


def test_a_cause_that_a_later_and_wider_one_accounts_for_ends():
    found = causes_over(
        lambda hour, region, _: 0.5 * (hour >= (200 if region == "region=us" else 400))
    )
    assert [(cause.segment, bool(ended)) for cause, ended in found] in (
        [("region=us", True), ("all", False)],
        [("region=us", False), ("region=eu", False)],
    )


def test_a_cause_that_dips_is_one_cause_and_one_that_triples_has_worsened():
    sizes = np.repeat([0, 0.2, 0.12, 0.2, 0.7], [200, 100, 100, 100, 100])
    ((cause, ended),) = causes_over(lambda hour, *_: sizes[hour])
    assert (ended, cause.onset) == (None, pytest.approx(500, abs=3))
    assert 500 <= cause.worsened_at < 506


def test_a_relapse_makes_a_cause_wait_longer():
    found = causes_over(lambda hour, *_: 0.6 * (hour >= 200 and hour % 200 < 20))
    waits = [ended - cause.onset - 20 for cause, ended in found]
    assert waits[1] - waits[0] == pytest.approx(12, abs=2)


@pytest.mark.parametrize("weight_in_segment", [100, 350, 700])
def test_a_change_leaves_nothing_in_the_whole_whatever_its_share_of_the_evidence(weight_in_segment):
    conditions = [[], [("region", "eu")], [("region", "us")]]
    segments = Segments(np.arange(3), ["all", *REGIONS], conditions, np.array([1, 0.35, 0.65]))
    weight = np.array([1_000, weight_in_segment, 1_000 - weight_in_segment], float)[None, :, None]
    residual = np.array([2, 2, 0])[:, None] * weight[:, 1:2]
    test = WindowTest(residual, weight, weight, 0 * weight, 5 + 0 * weight, 0.3 + 0 * weight)
    assert test.alarm[0, 0] > 0.6
    assert explain_away(test, [1], segments, wary=False).alarm.max() == pytest.approx(0, abs=1e-9)


def test_a_short_window_needs_more_where_decisions_come_in_clumps():
    plain, clumped = (fitted(*hourly(5, clump=one)).limits(BUDGET, LEAST, 0) for one in (1, 6))
    factor = (clumped.threshold / plain.threshold).mean(axis=(1, 2))
    assert factor[[0, -1]] == pytest.approx([1.5, 1], abs=0.1)
