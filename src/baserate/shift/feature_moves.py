"""What a feature has done in one segment: how far it moved, how fast, and to what effect."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from baserate.arrays import Floats, ratio, total
from baserate.counts.bins import CELL_LOG_ODDS, CELLS
from baserate.counts.features import Channel
from baserate.counts.rows import DECIDED
from baserate.counts.timeline import HOURLY
from baserate.incidents.wording import change, percent
from baserate.shift.signals.categories import VALUE, ValueCounts, by_level, names_of_levels
from baserate.shift.signals.feature_reference import FeatureReference
from baserate.shift.span import Span
from baserate.shift.stats.attribution import MOVED
from baserate.shift.stats.estimate import Estimate
from baserate.shift.stats.grafting import of_segment
from baserate.shift.stats.monthly import MonthlyPattern
from baserate.shift.stats.null import Limits
from baserate.shift.stats.scanner import WindowScanner, moments
from baserate.shift.stats.windows import LONGEST, WindowTest

# A change is sudden if its first day lies this many times further out than any of so many before.
_UNHEARD_OF, _DAYS_BEFORE = 2, 21


@dataclass(frozen=True)
class Move:
    signal: int
    channel: Channel
    effect: Estimate
    alarm: float
    # How far it is expected to carry the scores, and the outcomes beyond them.
    of_scores: float
    of_outcomes: float


def carried(links: Floats, features: FeatureReference, signal: int, effect: float) -> float:
    """In standard deviations of the scores. Only a level has a link that is all its own."""
    signals = features.signals
    if signals.channels[signal].aspect == "value":
        return float(abs(links[signal] * effect))
    return float(np.abs(links[signals.subjects == signals.subjects[signal]]).max() * abs(effect))


class SegmentHistory:
    """A span's signals, and those of the weeks before, with no change of prior to excuse them."""

    def __init__(self, span: Span, segment: int, limits: Limits) -> None:
        reference = span.reference
        assert reference and reference.features
        self._view, self._features = span.view, reference.features
        self._code, self._limits = reference.segments.codes[segment], of_segment(limits, segment)
        self._first = max(span.hours.start + 1 - LONGEST - 24 * _DAYS_BEFORE, reference.first)
        signals = self._features.signals
        own = slice(segment, segment + 1)
        signals = replace(signals, mean=signals.mean[own], deviation=signals.deviation[own])
        hours = range(self._first, span.hours.stop)
        series = signals.series(span.view, reference.segments.only(segment), hours)
        self._scanner = WindowScanner(
            series, of_segment(self._features.baseline, segment), MonthlyPattern()
        )

    def test(self, start: int, now: int) -> WindowTest:
        return self._scanner.test(now, np.array([start]), self._limits)[0, 0]

    def move(self, signal: int, test: WindowTest, start: int, now: int) -> Move:
        """In the signal that says most clearly what has happened to this signal's feature."""
        features, signals = self._features, self._features.signals
        own = np.flatnonzero((signals.subjects == signals.subjects[signal]) & (test.alarm >= 1))
        aspects = [signals.channels[one].aspect for one in own]
        # Nulls or a new category are the more specific finding, whatever else they drag along.
        specific = own[np.isin(aspects, ["missing", "unseen"]) & (test.effect[own] > 0)]
        shares = own[np.isin(aspects, ["category", "pool"])]
        if len(specific):
            signal = int(specific[0])
        elif len(shares):
            usual = signals.mean[0, shares].clip(0, 1)
            signal = int(shares[_standing_out(usual, test.effect[shares]).argmax()])
        elif "value" in aspects:
            signal = int(own[aspects.index("value")])  # Its move shows in the squares too.
        effect = test[signal].estimate
        of_scores, of_outcomes = (
            carried(links, features, signal, effect.value)
            for links in (features.score_link, features.outcome_link)
        )
        channel, alarm = signals.channels[signal], float(test.alarm[signal])
        if channel not in self._view.counts.timeline.channels:
            of_scores = max(of_scores, self._live_link(channel, start, now) * abs(effect.value))
        return Move(signal, channel, effect, alarm, of_scores, of_outcomes)

    def is_sudden(self, signal: int, start: int, now: int) -> bool:
        """Whether its first day alone shows it, and beyond all that the signal has done of late."""
        first = next(self._days(signal, range(start, now + 1, 24), now), None)
        if first is None or first.alarm < MOVED:
            return False
        earlier = range(start - 24, max(start - 24 * _DAYS_BEFORE, self._first) - 1, -24)
        before = np.array([float(day.effect) for day in self._days(signal, earlier, now)] or [0.0])
        usual = np.median(before)
        least = max(MOVED * first.min_effect, _UNHEARD_OF * np.abs(before - usual).max())
        # A ramp may leave the usual level far behind, but not that of its last days.
        return bool(min(abs(first.effect - one) for one in (usual, before[:3].mean())) >= least)

    def has_lost_a_value(self, subject: str, start: int, now: int) -> bool:
        """Whether one that was common has lost most of its share."""
        signals, test = self._features.signals, self.test(start, now)
        lost = (test.alarm >= MOVED) & (test.effect < -signals.mean[0] * 3 / 4)
        return bool(lost[signals.subjects == subject].any())

    def describe(self, move: Move, start: int, now: int) -> str:
        channel, effect = move.channel, move.effect
        name, value = channel.feature, channel.category
        if self._features.signals.constant[move.signal]:
            return f"The feature {name}, which was constant in the reference, has changed"
        if channel.aspect == "value":
            size = abs(effect).words("{:.2f}".format, " standard deviations")
            return f"The feature {name} is {_way(effect)} by {size}"
        if channel.aspect == "square":
            return f"The variance of the feature {name} has changed by {effect.words(change)}"
        if channel.aspect in ("pool", "unseen"):
            value, own = self._pick_out(move, range(start, now + 1))
            if channel.aspect == "unseen":
                share, named = abs(effect).words(percent), f", chiefly {value}" if value else ""
                return f"{share} of decisions have a {name} that the reference never had{named}"
            effect = own if value else effect
        if channel.aspect == "missing":
            value = "missing"
        points = abs(effect).words(lambda share: f"{100 * min(share, 1):.1f}", " points")
        whose = f"whose {name} is {value}" if value else f"spread over many values of {name}"
        return f"The share of decisions {whose} is {_way(effect)} by {points}"

    def _live_link(self, channel: Channel, start: int, now: int) -> float:
        """The reference cannot say what a minor or new category does to the scores. This is how far
        those of all such categories surely lie from the others' now, in standard deviations."""
        timeline, shared = self._view.counts.timeline, Channel(channel.feature, "category")
        if shared not in timeline.channels:
            return 0.0
        column = 1 + timeline.crossed_channels.index(timeline.channels.index(shared))
        segment, sizes = self._code * (self._code < timeline.crossed_segments), np.zeros((2, CELLS))
        for part in timeline.crossed.slices(HOURLY, start, now + 1):
            own = HOURLY.unpack(part.keys, "segment") == segment
            own &= HOURLY.unpack(part.keys, "outcome") == DECIDED
            every, minor = part.sums[own, 0], part.sums[own, column]
            cell = HOURLY.unpack(part.keys[own], "cell")
            sizes += [total(cell, counts, CELLS) for counts in (minor, every - minor)]
        gap = np.diff(moments(CELL_LOG_ODDS, sizes)[0])[0]
        deviation = np.sqrt(moments(CELL_LOG_ODDS, sizes.sum(axis=0))[1])
        error = np.sqrt(ratio(1, sizes.sum(axis=1).clip(0), np.inf).sum())
        return Estimate(float(ratio(gap, deviation, 0)), float(error)).at_least

    def _pick_out(self, move: Move, hours: range) -> tuple[str | None, Estimate]:
        """The value that has moved a pool the most, if it has a name; and its own move."""
        subject, effect = move.channel.feature, move.effect
        categories = self._features.signals.categories[subject]
        counted = ValueCounts(self._view, hours.start, hours.stop).of(subject)
        counts = by_level(counted[VALUE.unpack(counted.keys, "segment") == self._code])
        decisions = float(self.test(hours.start, hours.stop - 1).weight[move.signal])
        gaps = ratio(counts, decisions, 0) - categories.shares(self._code)
        gaps *= categories.members(move.channel)
        level = int((gaps * np.sign(effect.value)).argmax())
        names = names_of_levels(self._view, subject, gaps * decisions, hours)
        explains = 2 * gaps[level] * np.sign(effect.value) >= abs(effect.value)
        # The pool's error is no smaller than that of a part of it.
        return names.get(level) if explains else None, Estimate(float(gaps[level]), effect.error)

    def _days(self, signal: int, starts: range, now: int) -> Iterator[WindowTest]:
        """The days from these hours, where they have data."""
        days = (self.test(start, min(start + 23, now))[signal] for start in starts)
        return (day for day in days if day.weight > 0)


def _standing_out(usual: Floats, gap: Floats) -> Floats:
    """Each share's term of the chi-squared distance: of a flag's two values, the rarer leads."""
    now = (usual + gap).clip(0, 1)
    return np.asarray(gap**2 / (usual + now + 1e-9))


def _way(effect: Estimate) -> str:
    return "up" if effect.value > 0 else "down"
