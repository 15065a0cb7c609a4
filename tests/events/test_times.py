import time
from datetime import UTC, date, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from baserate.config.inputs import Format
from baserate.config.time import DAY, HOUR, parse_instant
from baserate.events.values.times import NO_TIME, read_times
from tests.support.parsing import column, decision, parse, reasons

TEN = parse_instant("2026-03-02T10:00:00Z")
TEN_WRITTEN = [
    "2026-03-02T10:00:00Z",
    "2026-03-02T12:00:00+02:00",
    "2026-03-02 05:00:00-0500",
    "2026-03-02 11:00:00+01",
    "2026-03-02 11:00:00 +0100",
    "2026-03-02T10:00:00.000000001Z",
    "2026-03-02 10:00",
    " 2026-03-02t10:00:00z ",
    "2026-03-02 10:00:00 UTC",
    "2026-03-02 10:00:00,000",
    "2026/3/2 10:00",
    "20260302T100000Z",
    "02.03.2026 10:00",
    "2 Mar 2026 10:00",
    "March 2, 2026 10:00 AM",
    "Mon, 02 Mar 2026 11:00:00 +0100",
    "Mon, 02 Mar 2026 10:00:00 GMT",
    *(1772445600 * 1000**power for power in range(4)),
    1772445600.0,
    "1772445600000",
]
NOT_TIMES = [
    *(
        "02/03/2026",
        "2026-02-30",
        "2026-02-29T00:00:00Z",
        "13.13.2026",
        "01.13.2026",
        "now",
        "2026",
    ),
    *("2026-03-02 10:00 CST", "2 Mar 2026 10:00 PST", "2 Mar 2026 10:00 GMT+2", "1.77E+12"),
    *("9999-12-31", "0001-01-01T00:00:00Z", "1969-12-31", 46083, 20260302, -1, 1e300, True, None),
]


def read(values, **settings):
    return read_times(pa.array(values), Format(**settings)).tolist()


@pytest.mark.parametrize("written", TEN_WRITTEN)
def test_each_usual_form_is_read(written):
    assert read([written]) == [TEN]


@pytest.mark.parametrize("written", NOT_TIMES)
def test_what_is_impossible_or_ambiguous_is_no_time(written):
    assert read([written]) == [NO_TIME]


def test_forms_mix_freely_in_one_batch():
    batch = parse([decision(ts=one) for one in TEN_WRITTEN + NOT_TIMES])
    assert column(batch, "ts") == [TEN] * len(TEN_WRITTEN)
    assert [reason for _, reason in reasons(batch)] == ["bad_ts"] * len(NOT_TIMES)


@given(
    st.lists(
        st.datetimes(datetime(1970, 1, 2), datetime(2199, 12, 30)).flatmap(
            lambda moment: st.integers(-720, 720).map(
                lambda minutes: moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
            )
        ),
        min_size=1,
    )
)
def test_iso_times_agree_with_python_beside_a_bad_one(moments):
    expected = [
        (one - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) for one in moments
    ]
    assert read([*(one.isoformat() for one in moments), "?"]) == [*expected, NO_TIME]


def test_the_machines_zone_does_not_matter(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        written = ["2026-03-03T00:30+02:00", "2026-03-02T22:30Z", "2 Mar 2026 22:30"]
        times = column(parse([decision(ts=one) for one in written]), "ts")
    time.tzset()
    assert times == [parse_instant("2026-03-02T22:30Z")] * 3


def test_a_configured_zone_applies_only_to_times_without_one():
    written = ["2026-03-02 11:00", "2026-03-02T10:00Z", "2.3.2026 11:00", "1772445600"]
    assert read(written, time_zone="Europe/Berlin") == [TEN] * 4
    assert read([datetime(2026, 3, 2, 11)], time_zone="Europe/Berlin") == [TEN]
    assert read([date(2026, 3, 2)], time_zone="Europe/Berlin") == [TEN - 11 * HOUR]


def test_the_hours_that_a_clock_change_skips_and_repeats_lose_no_record():
    assert read(["2026-03-29 02:30", "2026-10-25 02:30"], time_zone="Europe/Berlin") == [
        parse_instant("2026-03-29T01:00Z"),
        parse_instant("2026-10-25T00:30Z"),
    ]


def test_a_format_or_a_unit_settles_what_is_ambiguous():
    assert (
        read(["02/03/2026 10:00", "2026-03-02T10:00Z"], time_format="%d/%m/%Y %H:%M") == [TEN] * 2
    )
    assert read(["3/2/2026 10:00 AM"], time_format="%m/%d/%Y %I:%M %p") == [TEN]
    assert read([20260302], time_format="%Y%m%d") == [TEN - 10 * HOUR]
    assert read([86_400], time_unit="s") == [DAY]


def test_only_a_time_over_an_hour_ahead_of_the_clock_is_refused():
    records = [decision(ts=TEN + HOUR), decision(ts=TEN + HOUR + 1)]
    assert reasons(parse(records, now=TEN)) == [(2, "future_ts")]
    assert not parse(records).rejected
