"""The days that are not usual ones: a country's public holidays, and the user's own dates."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Annotated, Self
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BeforeValidator, model_validator

from baserate.arrays import Ints, Mask
from baserate.config.section import Section
from baserate.config.time import HOUR, Zone, to_datetime

# Without a time zone, a date lasts from its start in the first of these to its end in the second.
_FIRST_ZONE, _LAST_ZONE = "Etc/GMT-14", "Etc/GMT+12"


def _parse_date(value: object) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{str(value)!r} is not a date; write one like 2026-11-27") from None


class Calendar(Section):
    country: str | None = None
    subdivision: str | None = None
    dates: tuple[Annotated[date, BeforeValidator(_parse_date)], ...] = ()
    time_zone: Zone | None = None

    @model_validator(mode="after")
    def _known_place(self) -> Self:
        if self.country is None:
            if self.subdivision is not None:
                raise ValueError("a `subdivision` needs its `country`")
            return self
        import holidays

        subdivisions = holidays.list_supported_countries().get(self.country)
        if subdivisions is None:
            raise ValueError(
                f"no holidays are known for {self.country!r}; write an ISO code, as US or DE"
            )
        if self.subdivision not in (None, *subdivisions):
            known = ", ".join(subdivisions) or "none"
            raise ValueError(f"the subdivisions of {self.country} are: {known}")
        return self

    @property
    def is_empty(self) -> bool:
        return not (self.country or self.dates)

    def special(self, hours: Ints) -> Mask:
        """Which of these hours since the epoch fall, in whole or part, on one of the days.

        >>> christmas = Calendar(country="DE", time_zone="Europe/Berlin")
        >>> eve = 20_811 * 24  # 24 December 2026
        >>> christmas.special(eve + np.array([22, 23, 70, 71])).tolist()
        [False, True, True, False]
        """
        if self.is_empty or not hours.size:
            return np.zeros(hours.shape, bool)
        first, last = (to_datetime(int(hour) * HOUR).year for hour in (hours.min(), hours.max()))
        years = range(first - 1, last + 2)
        return np.isin(hours, np.concatenate([_special_hours(self, year) for year in years]))


@lru_cache(maxsize=1024)
def _special_hours(calendar: Calendar, year: int) -> Ints:
    days = {day for day in calendar.dates if day.year == year} | set(_holidays(calendar, year))
    first, last = (ZoneInfo(calendar.time_zone or zone) for zone in (_FIRST_ZONE, _LAST_ZONE))
    hours: list[int] = []
    for day in days:
        start = datetime.combine(day, time(), first).timestamp()
        end = datetime.combine(day + timedelta(days=1), time(), last).timestamp()
        hours += range(int(start // 3600), -int(-end // 3600))
    return np.array(hours, np.int64)


def _holidays(calendar: Calendar, year: int) -> Collection[date]:
    if calendar.country is None:
        return ()
    import holidays

    return holidays.country_holidays(calendar.country, subdiv=calendar.subdivision, years=year)
