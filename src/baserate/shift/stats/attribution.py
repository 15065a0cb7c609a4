"""From alarms to causes: where each change is, since when, and when it is over.

Each standing cause is explained away before the rest of the evidence is searched, so one cause
gives one incident however many segments it shows in, and a second cause is still found. All times
but `opened` are those of decisions, and all durations are read from the evidence's own clock.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from baserate.arrays import Floats, Ints, Mask
from baserate.shift.stats.clock import Clock
from baserate.shift.stats.regression import explain_away
from baserate.shift.stats.segments import TestedSegments
from baserate.shift.stats.windows import LONGEST, WINDOWS, WindowTest

# A signal still counts as moved from this share of its alarm level, so that a cause does not flap.
MOVED = 0.65
# From this volatility a change must show in each part of its window, at this share of its size.
VOLATILE, _SUSTAINED = 0.5, 0.4
# A cause is examined again whenever its evidence has grown by this factor.
_GROWTH = 1.1
# Its segment and onset are reconsidered until it has gained this much evidence.
_YOUNG_HOURS = 120
# A signal has credibly left a size, or shown a sign, at this many standard errors.
_CREDIBLE_SIGMAS = 3
# It ends after this much calm, or a quarter of its length, and twice that for each recent relapse.
_LEAST_CALM, _MOST_CALM, _RELAPSE_HOURS = 12, 21 * 24, 90 * 24


@dataclass
class Cause:
    subject: str
    segment: str
    onset: int
    opened: int
    signal: int = 0  # The one that shows it best, and its effect.
    effect: float = 0.0
    announced_effect: float = 0.0
    calm_since: int | None = None
    alarm: float = 1.0  # In the later part of its evidence, net of the other causes.
    announced_until: int = 0  # The end of the decisions on which its size was announced.
    worsened_at: int = 0  # The last hour in which it became much larger than it was announced.
    examined_at: int = 0
    searched_at: int = 0  # For a graver change within it.
    examined_evidence: float = 0.0
    young_until: float = 0.0  # In hours' worth of evidence since its onset.
    joined: str = ""  # The key of an incident that another detector opened for the same change.

    @property
    def key(self) -> str:
        return self.joined or f"{self.subject}/{self.opened}"

    def worsen(self, scan: "Scan", start: int, signal: int, effect: float) -> None:
        """From now on it is measured from `start`, in this signal."""
        # If that was already part of what was announced, its onset was merely put wrong.
        self.worsened_at = scan.now if start >= self.announced_until else self.worsened_at
        self.onset, self.signal = start, signal
        self.announced_until = scan.clocks[signal].end_of(self.onset)
        self.effect = self.announced_effect = effect
        self.examined_at, self.young_until, self.calm_since = scan.now, 0.0, None
        self.examined_evidence = scan.clocks[signal].since(self.onset)


@dataclass(frozen=True)
class Scan:
    """A detector's signals at one hour. Each is about a subject, such as a feature."""

    now: int
    starts: Ints  # Of the windows that are searched, falling.
    test: WindowTest  # Of those windows.
    read: Callable[[Ints], WindowTest]  # Of any others.
    subjects: np.ndarray
    clocks: Sequence[Clock]
    segments: TestedSegments
    volatility: float

    @classmethod
    def by_the_hour(
        cls,
        now: int,
        read: Callable[[Ints], WindowTest],
        subjects: np.ndarray,
        segments: TestedSegments,
        volatility: float,
    ) -> Self:
        """For signals that come with the decisions."""
        starts, clocks = now + 1 - WINDOWS, [Clock.by_the_hour(now, LONGEST)] * len(subjects)
        return cls(now, starts, read(starts), read, subjects, clocks, segments, volatility)

    def since(self, cause: Cause) -> Ints:
        """The one window from its onset, as far as that is in reach."""
        return np.array([max(cause.onset, self.clocks[cause.signal].starts[-1])])


@dataclass(eq=False)
class Accepted:
    """A cause that is the normal now. Its size is measured in `accepted.py`."""

    incident: str  # The key.
    cause: Cause
    # By segment and signal: its effect, and that figure's variance.
    effect: Floats | None = None
    doubt: Floats | None = None
    evidence: float = 0.0  # In hours' worth, on which they were measured.
    basis: list[int] = field(default_factory=list)  # Tells the reference that they are against.


@dataclass
class Attribution:
    causes: list[Cause] = field(default_factory=list)
    ended: list[Cause] = field(default_factory=list)
    accepted: list[Accepted] = field(default_factory=list)

    def update(self, scan: Scan, may_open: Mask | None = None) -> list[Cause]:
        """Follow the standing causes and look for new ones, in the signals that `may_open`.

        Returns the causes that have ended.
        """
        forgotten = min(scan.now - _RELAPSE_HOURS, scan.starts[-1])
        self.ended = [one for one in self.ended if (one.calm_since or 0) > forgotten]
        before = list(self.causes)
        self.causes = [
            one
            for one in before
            if one.segment in scan.segments.indexes and one.subject in scan.subjects
        ]
        alarming = scan.test.alarm >= 1 if may_open is None else (scan.test.alarm >= 1) & may_open
        subjects = {one.subject for one in self.causes}
        subjects.update(scan.subjects[alarming.any(axis=(0, 1))].tolist())
        for subject in sorted(subjects):
            own = _Subject(self, scan, subject)
            own.update(scan.test[..., own.columns], alarming[..., own.columns])
        return [cause for cause in before if cause not in self.causes]

    def own_evidence(self, scan: Scan, cause: Cause) -> WindowTest:
        """By window and signal: its segment's tests, net of the other causes."""
        subject = _Subject(self, scan, cause.subject)
        return subject.net(scan.test, scan.starts, cause)[:, scan.segments.indexes[cause.segment]]

    @property
    def lasting(self) -> list[Cause]:
        return [*self.causes, *(one.cause for one in self.accepted)]

    def lasting_until(self, now: int) -> list[tuple[Cause, int]]:
        """Every remembered cause, with the hour from which decisions are free of it."""
        ended = [(one, one.calm_since or 0) for one in self.ended]
        return [*((one, now + 1) for one in self.lasting), *ended]

    def accept(self, incident: str, keys: Sequence[str]) -> bool:
        """Whether any of these causes stood."""
        causes = [one for one in self.causes if one.key in keys]
        self.causes = [one for one in self.causes if one.key not in keys]
        self.accepted += [Accepted(incident, one) for one in causes]
        return bool(causes)

    def restore(self, incident: str) -> list[Cause]:
        """Undo `accept`, and return the causes that stand again."""
        causes = [one.cause for one in self.accepted if one.incident == incident]
        self.accepted = [one for one in self.accepted if one.incident != incident]
        self.causes = sorted([*self.causes, *causes], key=lambda one: one.opened)
        return causes

    def end(self, cause: Cause, calm_since: int) -> None:
        self.causes.remove(cause)
        self.ended.append(replace(cause, calm_since=calm_since))


class _Subject:
    """One hour's work on one subject. Its tests hold that subject's signals alone."""

    def __init__(self, attribution: Attribution, scan: Scan, subject: str) -> None:
        self.attribution, self.scan, self.subject = attribution, scan, subject
        self.now, self.segments = scan.now, scan.segments
        self.columns = np.flatnonzero(scan.subjects == subject)
        self.volatile = scan.volatility >= VOLATILE
        self.ended = [one for one in attribution.ended if one.subject == subject]

    @property
    def causes(self) -> list[Cause]:
        return [one for one in self.attribution.causes if one.subject == self.subject]

    def update(self, test: WindowTest, alarming: Mask) -> None:
        standing, starts = self.causes, self.scan.starts
        if alarming.any():
            self._search(self.net(test, starts), alarming)
        for cause in standing:
            self._follow(cause, self.net(test, starts, cause))

    def _search(self, test: WindowTest, alarming: Mask) -> None:
        alarming &= test.alarm >= 1
        if self.volatile:
            # Volatile segments differ too much for what is left of a change to mean anything.
            for cause in self.causes:
                alarming[:, cause.segment != "all" :] = False
            for window in np.flatnonzero(alarming.any(axis=(1, 2))):
                alarming[window] = self._sustained(int(self.scan.starts[window]), alarming[window])
        if alarming.any():
            strength = np.where(alarming, np.abs(test.sigmas) / test.threshold, 0)
            window, segment, column = np.unravel_index(strength.argmax(), strength.shape)
            self._open(int(self.scan.starts[window]), int(segment), int(self.columns[column]))

    def _open(self, start: int, segment: int, signal: int) -> None:
        cause = Cause(self.subject, self.segments.names[segment], start, self.now, signal)
        self._examine(cause, sticky=False)
        cause.young_until = 2 * cause.examined_evidence + _YOUNG_HOURS
        cause.announced_until = self.scan.clocks[signal].end_of(cause.onset)
        self.attribution.causes.append(cause)

    def _follow(self, cause: Cause, test: WindowTest) -> None:
        here = test[:, self.segments.indexes[cause.segment]]
        clock = self.scan.clocks[cause.signal]
        later = self.scan.starts >= clock.later_part(cause.onset, 3 / 4)
        cause.alarm = float(here.alarm[later].max(initial=0))
        if self._is_calm(cause, here, clock):
            cause.calm_since = since = cause.calm_since or clock.settled
            relapses = sum((one.calm_since or 0) > since - _RELAPSE_HOURS for one in self.ended)
            patience = max(_LEAST_CALM, (since - cause.onset) / 4) * 2**relapses
            if clock.settled - since >= min(patience, _MOST_CALM):
                self.attribution.end(cause, since)
            return
        cause.calm_since = None
        if self.now - cause.opened > 24 and self._has_worsened(cause, here):
            return
        grown = clock.since(cause.onset) >= _GROWTH * cause.examined_evidence
        if grown and cause.examined_evidence < cause.young_until:
            self._examine(cause, sticky=True)
        elif grown:
            cause.examined_at, cause.examined_evidence = self.now, clock.since(cause.onset)

    def _is_calm(self, cause: Cause, here: WindowTest, clock: Clock) -> bool:
        """No window shows it any more, or the recent ones credibly fall short of it."""
        alarm, own = here.alarm.max(axis=1), here[:, self._column(cause)]
        remaining, size = np.sign(cause.effect) * own.effect, abs(cause.effect)
        gone = (np.maximum.accumulate(alarm) < MOVED) & (remaining < size / 2)
        gone &= (size - remaining) * own.weight > _CREDIBLE_SIGMAS * own.error
        gone &= clock.settled - self.scan.starts >= (LONGEST // 2 if self.volatile else _LEAST_CALM)
        return bool(gone.any() or (here.weight.any() and alarm.max() < MOVED))

    def _has_worsened(self, cause: Cause, here: WindowTest) -> bool:
        """Some window is beyond twice the announced size, by as much as would open an incident."""
        column = self._column(cause)
        announced = abs(cause.announced_effect) * here.min_effect / here.min_effect[0, column]
        beyond = np.abs(here.effect) - 2 * np.where(here.weight > 0, announced, 0)
        beyond[:, column] = np.abs(here.effect[:, column] - cause.announced_effect)
        beyond[:, column] -= abs(cause.announced_effect)
        strength = beyond * here.weight / here.error / here.threshold * (here.alarm >= 1)
        if strength.max() <= 1:
            return False
        window, worst = np.unravel_index(strength.argmax(), strength.shape)
        start, effect = int(self.scan.starts[window]), float(here.effect[window, worst])
        cause.worsen(self.scan, max(start, cause.onset), int(self.columns[worst]), effect)
        return True

    def _examine(self, cause: Cause, sticky: bool) -> None:
        """Find the onset, and then the segment, under which the change explains the most."""
        starts = self.scan.clocks[cause.signal].onsets(cause.onset)
        test = self._unexplained(starts, cause)
        own = test[:, self.segments.indexes[cause.segment], self._column(cause)]
        shown = (own.effect * cause.effect >= 0) & (own.alarm >= MOVED)
        best = int(np.where(shown, own.chi_squared, -1).argmax())
        if not sticky or shown[best]:
            cause.onset = int(starts[best])
            self._locate(cause, test[best], sticky)
        cause.examined_at = self.now
        cause.examined_evidence = self.scan.clocks[cause.signal].since(cause.onset)

    def _locate(self, cause: Cause, test: WindowTest, sticky: bool) -> None:
        moved = test.alarm.max(axis=0) >= MOVED
        moved[self._column(cause)] = True
        fit = test.chi_squared[:, moved].sum(axis=1)
        # Picking one segment out of many costs this much evidence; `all` needs no picking.
        fit[0] += 2 * np.log(len(fit))
        fit[test.alarm.max(axis=1) < MOVED] = -1
        for other in self.causes:
            if other is not cause:
                fit[self.segments.indexes[other.segment]] = -1
        segment, best = self.segments.indexes[cause.segment], int(fit.argmax())
        # Evidence of another sort is another cause, and must not carry this one off.
        alike = np.sign(cause.effect) * test.sigmas[best, self._column(cause)] >= _CREDIBLE_SIGMAS
        better = fit[best] > (_GROWTH * fit[segment] + _CREDIBLE_SIGMAS if sticky else fit[segment])
        if better and (alike or not sticky):
            segment = best
        column = int(np.where(moved, test.alarm[segment], -1).argmax())
        signal, effect = int(self.columns[column]), float(test.effect[segment, column])
        if self.now - cause.opened <= 24 or signal != cause.signal:
            cause.announced_effect = effect
        cause.segment, cause.signal, cause.effect = self.segments.names[segment], signal, effect

    def _sustained(self, start: int, alarming: Mask) -> Mask:
        """Whether each effect shows in its window's latest quarter, its next and its first half."""
        clock = self.scan.clocks[self.columns[alarming.any(axis=0).argmax()]]
        starts = np.array([clock.later_part(start, 1 / 4), clock.later_part(start, 1 / 2), start])
        test = self._unexplained(starts)
        residual, variance, weight = (
            np.diff(sums, axis=0, prepend=0) for sums in (test.residual, test.variance, test.weight)
        )
        # A part with little data gets the benefit of one standard error.
        shown = np.sign(test.effect[-1]) * residual + np.sqrt(np.abs(variance))
        enough = shown >= _SUSTAINED * np.abs(test.effect[-1]) * weight
        enough[-1] |= clock.since(start) >= LONGEST  # The later half has lasted long enough.
        return np.asarray(alarming & enough.all(axis=0))

    def _unexplained(self, starts: Ints, followed: Cause | None = None) -> WindowTest:
        return self.net(self.scan.read(starts)[..., self.columns], starts, followed)

    def net(self, test: WindowTest, starts: Ints, followed: Cause | None = None) -> WindowTest:
        """Net of every cause but the one followed, so that one which another accounts for fades."""
        for cause in self.ended:
            stale = starts < (cause.calm_since or 0)
            if stale.any() and cause.segment in self.segments.indexes:
                # What has ended elsewhere must not blind a cause that stands to its own evidence.
                others = followed is None or followed.onset >= (cause.calm_since or 0)
                test = test.without(others & stale[:, None, None] & self._traces(cause, test))
        indexes = [self.segments.indexes[one.segment] for one in self.causes if one is not followed]
        return explain_away(test, indexes, self.segments, wary=followed not in self.causes)

    def _traces(self, cause: Cause, test: WindowTest) -> Mask:
        """The segments in which it can have left enough to pass for another change."""
        own, shares = self.segments.indexes[cause.segment], self.segments.shares
        inside = (self.segments.overlap(own) * shares[own] / shares)[: test.weight.shape[1], None]
        size = max(abs(cause.effect) / self.scan.test.min_effect[0, own, cause.signal], 1)
        return np.asarray(inside * size >= MOVED / 2)

    def _column(self, cause: Cause) -> int:
        return int(np.searchsorted(self.columns, cause.signal).clip(0, len(self.columns) - 1))
