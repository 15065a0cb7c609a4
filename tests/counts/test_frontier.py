import msgspec
import numpy as np
import pandas as pd
import pytest

from baserate import Monitor
from baserate.config.time import DAY, HOUR, WEEK, parse_instant
from baserate.counts.frontier import FEW_CLUSTERS, Frontier
from tests.backends.running import MODEL, events

START, LAST_DATE = parse_instant("2026-01-05"), parse_instant("2199-01-01")
STEADY = np.linspace(START, START + 40 * DAY, 150_000).astype(np.int64)


def ends_of(*batches):
    latest, earliest = Frontier(), Frontier()
    for times in batches:
        latest.add(times)
        earliest.add(-times)
    return -earliest.time(), latest.time()


WILD = {
    "zero": lambda random, count: np.zeros(count, np.int64),
    "2099": lambda random, count: parse_instant("2099-01-01") + random.integers(0, DAY, count),
    "a year out": lambda random, count: STEADY[:count] + random.choice([-365, 365], count) * DAY,
    "scattered": lambda random, count: random.integers(0, LAST_DATE, count),
}


@pytest.mark.parametrize("count", [16, 500, 5_000])
@pytest.mark.parametrize("kind", WILD)
@pytest.mark.parametrize("order", ["first", "last", "shuffled"])
def test_a_small_share_of_wild_dates_moves_neither_end(kind, count, order):
    random = np.random.default_rng(0)
    wild = WILD[kind](random, count)
    wild = wild[(wild < START - 30 * DAY) | (wild > STEADY[-1] + 30 * DAY)]
    days = np.array_split(STEADY, 40)
    shuffled = np.array_split(random.permutation(np.append(STEADY, wild)), 40)
    batches = {"first": [wild, *days], "last": [*days, wild], "shuffled": shuffled}[order]
    assert ends_of(*batches) == (START, STEADY[-1])


@pytest.mark.parametrize(("every", "size"), [(WEEK, 1), (WEEK, 500), (30 * DAY, 2_000)])
def test_batches_that_are_far_apart_are_all_believed(every, size):
    frontier = Frontier()
    for time in range(START, START + 150 * every, every):
        for piece in np.array_split(np.full(size, time), min(size, 20)):
            frontier.add(piece, FEW_CLUSTERS)
        assert frontier.time() == time
    assert ends_of(np.repeat(np.arange(START, time + 1, every), size)) == (START, time)


def test_a_frontier_that_must_stay_small_is_not_moved_either():
    random, frontier = np.random.default_rng(0), Frontier()
    for day in np.array_split(STEADY, 40):
        frontier.add(np.append(day, random.integers(START + 99 * DAY, LAST_DATE, 20)), FEW_CLUSTERS)
        assert frontier.time() == day[-1]
    assert len(msgspec.json.encode(frontier)) < 1_800  # Two go with a Kafka offset.


def test_a_stream_that_resumes_is_believed_within_hours_and_at_once_if_it_is_live():
    resumed = STEADY - START + STEADY[-1] + 4 * DAY
    hours = resumed[resumed < resumed[0] + 6 * HOUR]
    assert ends_of(STEADY, hours)[1] == hours[-1]

    frontier, live = Frontier(), resumed[:20] + 900 * DAY
    frontier.add(np.append(STEADY, live))
    assert frontier.time() == STEADY[-1]
    frontier.vouch(int(live[-1]))
    assert frontier.time() == live[-1]


@pytest.mark.parametrize("date", ["1970-01-01", "2099-01-01"])
def test_wild_dates_change_no_incident_clock_or_reference(date):
    decisions, labels = map(pd.DataFrame, events("m", START // 1_000_000, 9, 2_000, shift_from=7))
    for table in (decisions, labels):
        table["ts"] = pd.to_datetime(table["ts"], unit="s")

    def findings(count):
        wild = {"id": [f"wild-{one}" for one in range(count)], "ts": pd.Timestamp(date)}
        tables = [pd.concat([one, one[:count].assign(**wild)]) for one in (decisions, labels)]
        with Monitor({"models": {"m": MODEL}}) as monitor:
            status = monitor.add(*tables).figures("m").status
            said = monitor.alerts()[["id", "kind", "at"]].to_numpy().tolist()
        return said, status.clock, status.reference_start, status.judged_until

    clean = findings(0)
    assert clean[0] and findings(300) == clean
