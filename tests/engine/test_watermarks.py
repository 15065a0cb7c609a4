import numpy as np
import pyarrow as pa

from baserate.config.time import DAY, HOUR, MINUTE, SECOND
from baserate.engine.watermarks import IDLE_AFTER, LATENESS, Watermarks, feed_name
from baserate.events.rows import Batch

NOW = 20_000 * DAY
PAST = NOW - 1_000 * DAY


def up_to(time, input):
    return Batch(**{input: {"m": pa.table({"ts": time - np.arange(200) * SECOND})}})


def test_a_backfill_is_judged_only_as_far_as_its_slower_input():
    marks = Watermarks()
    marks.observe(up_to(PAST + 300 * DAY, "decisions"), NOW)
    marks.update(NOW)
    assert marks.judge_until == 0
    marks.observe(up_to(PAST + 5 * DAY, "labels"), NOW + SECOND)
    marks.update(NOW + SECOND)
    assert marks.judge_until == PAST + 5 * DAY


def test_an_idle_input_holds_up_judging_only_while_it_has_lag():
    marks = Watermarks()
    marks.observe(up_to(PAST + 9 * DAY, "decisions"), NOW)
    marks.observe(up_to(PAST, "labels"), NOW)
    marks.update(NOW + IDLE_AFTER, lagging={feed_name("labels", 0)})
    assert marks.judge_until == PAST
    marks.update(NOW + IDLE_AFTER)
    assert marks.judge_until == PAST + 9 * DAY


def test_nothing_is_forgotten_until_both_inputs_passed_it():
    marks = Watermarks()
    marks.observe(up_to(PAST + 300 * DAY, "decisions"), NOW)
    marks.observe(up_to(PAST + 5 * DAY, "labels"), NOW)
    marks.update(NOW)
    assert marks.forget_before == PAST + 5 * DAY


def test_live_silence_passes_by_the_wall_clock():
    marks = Watermarks()
    marks.observe(up_to(NOW - MINUTE, "decisions"), NOW)
    marks.update(NOW + 2 * HOUR)
    assert marks.judge_until == NOW + 2 * HOUR - LATENESS
