from baserate.config.time import DAY, SECOND
from baserate.runtime.kafka.state.clock import Clock
from baserate.runtime.kafka.state.messages import InputFrontier, InputProgress, PartitionReport

NOW = 20_000 * DAY
PARTITIONS = {"decisions": 1, "labels": 1}


def hear(clock, seconds, topic, day, lagging=False):
    """The topic has brought a thousand records a day, up to `day`."""
    report = PartitionReport(
        topic, 0, lagging, [InputFrontier(topic, seen=1000 * day, time=day * DAY)]
    )
    clock.hear(InputProgress(NOW + seconds * SECOND, PARTITIONS, [report]))
    return clock.watermarks.judge_until // DAY


def idle_at(day):
    clock = Clock()
    for seconds in (0, 4, 60):
        hear(clock, seconds, "decisions", day)
        hear(clock, seconds, "labels", day)
    assert clock.watermarks.judge_until == day * DAY
    return clock


def test_an_idle_partition_does_not_hold_up_judging():
    clock = idle_at(5)
    for day in range(6, 10):
        hear(clock, 60 + day, "decisions", day)
        judged = hear(clock, 60 + day, "labels", 5)
    assert judged == 8


def test_a_partition_with_lag_holds_up_judging_however_long_it_is_quiet():
    clock = idle_at(5)
    for day in range(6, 10):
        hear(clock, 600 * day, "decisions", day)
        assert hear(clock, 600 * day, "labels", 5, lagging=True) == 5


def test_a_partition_whose_worker_is_dead_stops_the_clock():
    clock = idle_at(5)
    assert [hear(clock, 600 * day, "decisions", day) for day in range(6, 10)] == [5] * 4


def test_a_partition_last_seen_idle_is_not_overtaken_as_it_fills():
    clock = idle_at(5)
    hear(clock, 64, "labels", 5)
    assert hear(clock, 65, "decisions", 50) == 5
    hear(clock, 66, "decisions", 90)
    assert hear(clock, 66, "labels", 7) == 5
