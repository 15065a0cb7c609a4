import numpy as np
import pandas as pd

from baserate.shift.stats.monthly import MonthlyPattern

DATES = pd.date_range("2026-01-01", "2026-06-30")
DAYS = (DATES - pd.Timestamp(0)).days.to_numpy()


def allowed(effects):
    """By date, as it stood on that date."""
    pattern, allowances = MonthlyPattern(), []
    for day, effect in zip(DAYS.tolist(), effects, strict=True):
        allowances.append(pattern.allowance(np.array([day * 24]), 1).item())
        pattern.learn(day, np.array([effect]), np.array([0.15]))
    assert len(pattern.effects) <= 15
    return pd.Series(allowances, DATES)


def test_a_move_in_two_months_is_allowed_in_the_third_and_only_around_its_day():
    allowances = allowed(-0.7 * (DATES.day == 10))
    assert not allowances[:"2026-02"].any()
    march = allowances["2026-03"]
    assert march[march != 0].to_dict() == dict.fromkeys(
        pd.date_range("2026-03-08", periods=5), -0.7
    )


def test_the_last_working_day_is_followed_though_its_date_moves():
    paydays = pd.date_range(DATES[0], DATES[-1], freq="BME")
    assert (allowed(1.0 * DATES.isin(paydays))[paydays[3:]] == 1).all()


def test_a_pattern_that_ends_is_forgotten():
    assert not allowed(1.0 * (DATES.day == 10) * (DATES.month < 4))["2026-06"].any()


def test_lasting_shifts_noise_small_moves_and_missing_days_are_no_pattern():
    noise = np.random.default_rng(0).normal(0, 0.5, len(DATES))
    for effects in (
        (DATES.month > 1) * 1.0,
        noise,
        0.1 * (DATES.day == 10),
        np.full(len(DATES), np.nan),
    ):
        assert not allowed(effects).any()
