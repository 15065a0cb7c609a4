import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from baserate.config.calendar import Calendar

HOURS = pd.date_range("2026-01-01", "2027-01-01", freq="h", tz="UTC", inclusive="left")


def special(**settings):
    since_epoch = np.arange(len(HOURS)) + int(HOURS[0].timestamp()) // 3600
    return HOURS[Calendar.model_validate(settings).special(since_epoch)]


def test_holidays_and_own_dates_last_from_local_midnight_to_midnight():
    zone = "America/New_York"
    local = special(country="US", dates=["2026-11-01"], time_zone=zone).tz_convert(zone)
    hours = local.strftime("%F").value_counts()
    # Thanksgiving, Christmas, and the day on which the clocks go back.
    assert hours[["2026-11-26", "2026-12-25", "2026-11-01"]].tolist() == [24, 24, 25]
    assert "2026-12-26" not in hours


def test_a_subdivision_adds_its_own_holidays():
    epiphany = pd.Timestamp("2026-01-06 12:00", tz="UTC")
    assert epiphany in special(country="DE", subdivision="BY")
    assert epiphany not in special(country="DE")


def test_without_a_time_zone_a_date_lasts_while_it_is_that_date_anywhere():
    hours = special(dates=["2026-06-10"])
    assert (str(hours[0]), len(hours)) == ("2026-06-09 10:00:00+00:00", 50)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"country": "Atlantis"}, "ISO code"),
        ({"country": "DE", "subdivision": "Bavaria"}, "BY"),
        ({"subdivision": "BY"}, "needs its `country`"),
        ({"dates": ["25 December"]}, "like 2026-11-27"),
        ({"time_zone": "Berlin"}, "not a time zone"),
    ],
)
def test_a_mistake_is_refused_with_the_fix(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Calendar.model_validate(settings)


def test_the_library_is_imported_only_for_a_country():
    code = (
        "import sys, numpy; from baserate.config.calendar import Calendar; "
        "Calendar(dates=['2026-01-01']).special(numpy.arange(9)); "
        "sys.exit('holidays' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
