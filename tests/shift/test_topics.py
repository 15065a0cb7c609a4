"""The search for a new cluster of embeddings."""

import numpy as np
import pytest

from baserate.shift.signals.lessons import Lessons
from baserate.shift.signals.topics import Oddity, Topics
from baserate.shift.stats.clusters import unit
from tests.support.sampled import Rows

LEARNED, DAYS = 8, 12


def members(rows):
    """Which of the later rows are in the cluster that a search a day finds."""
    topics = Topics.learn("embedding:text", Lessons.of(rows.sampled(0, LEARNED)))
    later = rows.sampled(LEARNED, DAYS)
    for day in range(LEARNED, DAYS):
        today = later.filter(rows.day[rows.day >= LEARNED].astype(int) == day)
        if topics.pursue(today, today, day, 1e-4):
            return topics.space.oddities(later, topics.cluster)[Oddity.CLUSTER] > 0
    return None


@pytest.mark.parametrize("width", [32, 1_024])
def test_one_row_in_a_hundred_is_found_from_several_days_that_each_show_too_little(width):
    rows = Rows(DAYS, 600, width=width).new_topic(0.01, LEARNED)
    found, truth = members(rows), rows.is_new[rows.day >= LEARNED]
    assert truth[found].mean() > 0.8 and found[truth].mean() > 0.6


def test_a_topic_in_directions_that_hardly_vary_is_found_in_a_narrow_cone():
    rows = Rows(DAYS, 1_000, width=64).new_topic(0.02, LEARNED)
    vectors = rows.random.normal(size=(len(rows.day), 64)) * np.repeat([4, 1], [8, 56])
    vectors[:, 8:] += 0.9 * rows.is_new[:, None]
    rows.columns["text"] = vectors + 30 * np.eye(64)[0]
    assert rows.is_new[rows.day >= LEARNED][members(rows)].mean() > 0.8


def test_a_known_topic_that_doubles_is_no_news():
    rows = Rows(DAYS, 1_500, width=32).new_topic(0.3, 0)
    usual = np.flatnonzero(rows.is_new & (rows.day < LEARNED))
    thinned = usual[np.arange(len(usual)) % 2 > 0]
    rows.columns["text"][thinned] = rows.columns["text"][~rows.is_new][: len(thinned)]
    assert members(rows) is None


def test_a_burst_is_no_news_where_every_day_has_one():
    def with_bursts(first):
        rows = Rows(DAYS, 1_000, width=32)
        for day in range(first, DAYS):
            rows.new_topic(0.04, day, day + 1)
        return rows

    assert members(with_bursts(0)) is None and members(with_bursts(LEARNED)) is not None


def test_copies_of_one_vector_are_a_cluster_only_if_they_are_new():
    def with_copies(first):
        rows = Rows(DAYS, 1_000, width=32)
        templates = unit(rows.random.normal(size=(20, 32)))
        # The last is the one that may be new.
        for template, share in zip(templates, [0.008] * 19 + [0.02], strict=True):
            rows.is_new = rows.random.random(len(rows.day)) < share
            rows.is_new &= rows.day >= first * (share > 0.01)
            rows.columns["text"][rows.is_new] = template
        return rows

    assert members(with_copies(0)) is None
    new = with_copies(LEARNED)
    assert members(new)[new.is_new[new.day >= LEARNED]].all()
