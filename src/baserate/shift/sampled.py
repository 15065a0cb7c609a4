"""The base of detectors that read the sample of rows: when they learn, look, and let go."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats
from baserate.config import Model
from baserate.config.time import DAY, HOUR, WEEK
from baserate.counts.sample import kept_from
from baserate.counts.views import View
from baserate.events.batches import take
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.reference import Reference
from baserate.shift.signals.lessons import Lessons
from baserate.shift.span import Span
from baserate.shift.stats.daily import SURE_SIGMAS, Blocks, DailyTest, Sums, Windows
from baserate.shift.stats.estimate import Estimate
from baserate.shift.stats.windows import LONGEST

Norm = TypeVar("Norm")

# A look costs about as much however few rows it finds, so it is due after this many decisions, or
# this many hours, or a part of each; and never within the last.
_LOOK_DECISIONS, _LOOK_HOURS, _LEAST_HOURS = 10_000, 72, 4
# A period of its own is learned after a week, and again once it is this long.
_OWN_HOURS = 2 * LONGEST
# An onset is chosen among this many starts.
_PIECES = 16


@dataclass(frozen=True)
class Suspects:
    signals: list[int]  # The foremost first.
    since: int  # An hour before their onset.


@dataclass(frozen=True)
class Change:
    signal: int
    onset: int
    size: Estimate


@dataclass(eq=False)
class Watch(Generic[Norm]):
    """All that is known about the subject of one incident."""

    # The first hour of a period of its own, if the reference's has no rows or is out of date.
    own_from: int | None = None
    period: tuple[int, int] = (0, 0)
    norm: Norm | None = None
    blocks: Blocks = field(default_factory=Blocks)
    change: Change | None = None  # As it was last announced, while it lasts.
    signal: int | None = None  # That change's. An incident is explained once more as it ends.
    opened: int = 0


@dataclass(frozen=True)
class Look:
    step: Step
    explained: Explained
    chance: float  # Of a false alarm, that one watch may take.


@dataclass(eq=False)
class SampledDetector(Detector, Generic[Norm]):
    budget_weight = 0.25

    # One a year, until the next fit of a reference that was stored without this detector.
    budget: float = HOUR / (365 * DAY)
    # Both by the key of the incident. Those that were accepted are as they stood then.
    watches: dict[str, Watch[Norm]] = field(default_factory=dict)
    accepted: dict[str, Watch[Norm]] = field(default_factory=dict)
    looked_until: int = 0
    waiting: float = 0  # Decisions since then.

    @abstractmethod
    def keys(self, model: Model) -> list[str]:
        """Of the incidents that it can open."""

    @abstractmethod
    def learn(self, key: str, model: Model, lessons: Lessons) -> Norm | None:
        """None: insufficient data."""

    @abstractmethod
    def sums(self, norm: Norm, rows: pa.Table) -> Sums | None: ...

    @abstractmethod
    def test(self, norm: Norm, windows: Windows, look: Look) -> DailyTest: ...

    @abstractmethod
    def search(self, watch: Watch[Norm], test: DailyTest, look: Look) -> Suspects | None: ...

    @abstractmethod
    def verdict(
        self, key: str, norm: Norm, change: Change, suspects: Suspects, windows: Windows, look: Look
    ) -> Verdict: ...

    @abstractmethod
    def plainness(self, norm: Norm, signal: int, rows: pa.Table) -> Floats:
        """How plainly each row shows a change in this signal; above 0 if it does."""

    def unusual(self, key: str, rows: pa.Table) -> Floats | None:
        for watch in (self.watches.get(key), self.accepted.get(key)):
            if watch and watch.norm and watch.signal is not None:
                return self.plainness(watch.norm, watch.signal, rows)
        return None

    def fit(self, view: View, reference: Reference, budget: float) -> None:
        self.budget = budget
        for key, watch in self.watches.items():
            # One that has nothing to go by tries each period that the reference grows to.
            is_untried = watch.period != (reference.first, reference.end)
            is_waiting = watch.norm is None and key not in self.accepted
            if (is_waiting and is_untried) or reference.first > (watch.own_from or 0):
                watch.own_from = None

    def accept(self, key: str) -> bool:
        if key not in self.watches or not self.watches[key].change:
            return False
        self.accepted[key] = self.watches[key]
        since = max(self.accepted[key].opened, self.looked_until - _OWN_HOURS)
        self.watches[key] = Watch(own_from=since)
        return True

    def restore(self, key: str) -> bool:
        if key not in self.accepted:
            return False
        self.watches[key] = replace(self.accepted.pop(key), blocks=Blocks())
        return True

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        model, end, reference = step.view.model, step.now + 1, step.span.reference
        keys = self.keys(model) if model.is_sampled else []
        gone = [key for key in self.watches if key not in keys]
        self.watches = {key: self.watches.get(key) or Watch() for key in keys}
        self.accepted = {key: one for key, one in self.accepted.items() if key in keys}
        findings: list[Finding] = [Resolution(key, "It is no longer watched.") for key in gone]
        if not (keys and reference and self._is_due(step)):
            return findings
        first, self.looked_until, self.waiting = max(self.looked_until, end - LONGEST), end, 0
        look = Look(step, explained, self.budget * (end - first) / len(keys))
        for key, watch in self.watches.items():
            findings += self._judge(key, watch, look, first)
            period = _period(watch.own_from, step, reference) or watch.period
            # A period that has merely grown would learn an open incident's change as usual.
            if period != watch.period and not (watch.change and period[0] == watch.period[0]):
                if watch.change:
                    findings.append(Resolution(key, "A new reference has taken over."))
                self._relearn(key, watch, step, period, reference)
                findings += self._judge(key, watch, look, first)
        return findings

    def _is_due(self, step: Step) -> bool:
        self.waiting += float(step.span.traffic.by_segment(step.now, step.now + 1)[0, 0])
        hours = step.now + 1 - self.looked_until
        progress = self.waiting / _LOOK_DECISIONS + hours / _LOOK_HOURS
        return self.waiting > 0 and hours >= _LEAST_HOURS and progress >= 1

    def _relearn(
        self,
        key: str,
        watch: Watch[Norm],
        step: Step,
        period: tuple[int, int],
        reference: Reference,
    ) -> None:
        is_own, file = watch.own_from is not None, None
        if reference.from_file and not is_own:
            file = step.view.sampled_decisions(*reference.expectation.span)
        rows = recent_rows(step, *period) if is_own else _ordinary_rows(step, *period)
        lessons = Lessons.of(rows, file)
        watch.norm = self.learn(key, step.view.model, lessons) if lessons else None
        if watch.norm is None and (not is_own or period[1] - period[0] == _OWN_HOURS):
            watch.own_from = step.now + 1
        watch.period, watch.blocks, watch.change, watch.signal = period, Blocks(), None, None

    def _judge(self, key: str, watch: Watch[Norm], look: Look, first: int) -> list[Finding]:
        """With the rows from the hour `first` on."""
        first = max(first, watch.period[1])
        if not (watch.norm and len(rows := recent_rows(look.step, first))):
            return []
        if not (sums := self.sums(watch.norm, rows)):
            return []
        watch.blocks.add(first, sums)
        norm, blocks, said, now = watch.norm, watch.blocks, watch.change, self.looked_until
        test = self.test(norm, blocks.windows(now), look)
        if said and (calm := test.calm_from(said.signal, said.size.value, watch.opened)):
            blocks.drop_before(calm)
            test, watch.change = self.test(norm, blocks.windows(now), look), None
        if not (suspects := self.search(watch, test, look)):
            return [] if watch.change else [Resolution(key)]
        signal = suspects.signals[0]
        if not watch.change:
            self._cut_finer(norm, blocks, look.step, suspects.since)
            test, watch.opened = self.test(norm, blocks.windows(now), look), now
        change = Change(signal, *test.since_onset(signal))
        verdict = self.verdict(key, norm, change, suspects, test.windows, look)
        news = not watch.change or _corrects(change, watch.change)
        if news:
            watch.change, watch.signal = replace(change, onset=(said or change).onset), signal
        return [replace(verdict, onset=(said or change).onset * HOUR, news=news)]

    def _cut_finer(self, norm: Norm, blocks: Blocks, step: Step, since: int) -> None:
        """A block that straddles the onset would blur it, and dilute the size."""
        since = max(since, _kept_from(step))
        since = min((start for start in blocks.starts if start >= since), default=self.looked_until)
        rows = recent_rows(step, since)
        hours = rows["ts"].to_numpy() // HOUR
        pieces = (hours - since) * _PIECES // max(self.looked_until - since, 1)
        blocks.drop_from(since if len(rows) else self.looked_until)
        for piece in np.unique(pieces):
            own = np.flatnonzero(pieces == piece)
            if sums := self.sums(norm, take(rows, own)):
                blocks.add(int(hours[own].min()), sums)


def recent_rows(step: Step, first: int, end: int | None = None) -> pa.Table:
    """Of these hours, as far as every runtime still has them."""
    return _ordinary_rows(step, max(first, _kept_from(step)), end or step.now + 1)


def _kept_from(step: Step) -> int:
    return kept_from(step.view.model, (step.now + 1) * HOUR) // HOUR


def _ordinary_rows(step: Step, first: int, end: int) -> pa.Table:
    """Reading is most of a look's cost, so an hour's detectors share what they have read."""
    reads = step.span.once(_reads)
    if step.now not in reads:
        reads.clear()
    if (first, end) not in (own := reads.setdefault(step.now, {})):
        rows = step.view.sampled_decisions(first * HOUR, end * HOUR)
        special = step.view.model.calendar.special(rows["ts"].to_numpy() // HOUR)
        own[first, end] = take(rows, np.flatnonzero(~special)) if special.any() else rows
    return own[first, end]


def _reads(span: Span) -> dict[int, dict[tuple[int, int], pa.Table]]:
    return {}


def _period(own_from: int | None, step: Step, reference: Reference) -> tuple[int, int] | None:
    """None until it has seen each day of the week, or all of a shorter reference."""
    if own_from is None:
        asked = step.view.model.reference
        length = asked.end - asked.start if asked.end and asked.start else asked.first or WEEK
        is_whole = reference.end - reference.first >= min(length, WEEK) // HOUR
        return (reference.first, reference.end) if is_whole else None
    weeks = min(step.now + 1 - own_from, _OWN_HOURS) // LONGEST
    return (own_from, own_from + weeks * LONGEST) if weeks else None


def _corrects(change: Change, said: Change) -> bool:
    """The first look may have caught only the change's first hours."""
    gap = abs(change.size.value - said.size.value)
    is_off = gap > max(SURE_SIGMAS * change.size.error, said.size.value / 3)
    return is_off or change.signal != said.signal
