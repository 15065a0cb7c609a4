"""From alarms to causes: where each change is, since when, and when it is over.

Each standing cause is explained away before the rest of the evidence is searched, so one cause
gives one incident however many segments it shows in, and a second cause is still found.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from baserate.arrays import Ints, Mask
from baserate.shift.evidence import LONGEST, WINDOWS, Reading
from baserate.shift.scope import Scope

Read = Callable[[Ints], Reading]

# The lengths, in hours, among which an onset is chosen: a fifth apart.
_ONSET_LENGTHS = np.unique(np.rint(np.geomspace(1, LONGEST, 30)).astype(np.int64))
# A signal counts as moved, for placing a cause, from this share of its alarm level.
_MOVED = 0.7
# A cause's segment is reconsidered for this long, and changes only for a clearly better fit.
_RETHINK_HOURS = 120
_BETTER_FACTOR, _BETTER_BY = 1.1, 3
# A cause has faded once no window reaches this share of its alarm level, and is gone at once when
# recent hours are this many standard errors short of it.
_FADED, _GONE_SIGMAS, _GONE_HOURS = 0.6, 3, 12
# It must then stay calm for a quarter of its length, and twice that for each recent relapse.
_PATIENCE_SHARE, _LEAST_PATIENCE, _MOST_PATIENCE = 0.25, 12, 21 * 24
_RELAPSE_HOURS = 90 * 24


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
    # Set for the hour in which the effect has become much larger than it was announced.
    grew: bool = False

    @property
    def key(self) -> str:
        return f"{self.subject}/{self.opened}/{self.onset}"

    def hours(self, now: int) -> Ints:
        """The window since its onset."""
        return np.array([min(now + 1 - self.onset, LONGEST)])


@dataclass(frozen=True)
class Signals:
    """A family's signals at one hour. Each is about a subject, such as a feature."""

    read: Read
    subjects: np.ndarray
    scope: Scope
    now: int

    def columns(self, cause: Cause) -> Ints:
        return np.flatnonzero(self.subjects == cause.subject)

    def place(self, cause: Cause) -> int:
        return self.scope.names.index(cause.segment)


@dataclass
class Tracker:
    causes: list[Cause] = field(default_factory=list)
    ended: list[Cause] = field(default_factory=list)

    def step(self, signals: Signals, may_open: Mask | None = None) -> None:
        """Follow the standing causes, then look for new ones, in the signals that `may_open`."""
        now = signals.now
        self.ended = [one for one in self.ended if now - (one.calm_since or 0) < _RELAPSE_HOURS]
        self.causes = [one for one in self.causes if one.segment in signals.scope.names]
        reading = self._fresh(signals, WINDOWS)
        for cause in list(self.causes):
            self._follow(cause, signals, reading)
            reading = _explain_away(reading, cause, signals)
        while True:
            alarm = reading.alarm if may_open is None else reading.alarm * may_open
            if alarm.max(initial=0) < 1:
                return
            strength = np.where(alarm >= 1, np.abs(reading.sigmas) / reading.threshold, 0)
            window, place, signal = np.unravel_index(strength.argmax(), strength.shape)
            cause = self._open(signals, int(WINDOWS[window]), int(place), int(signal))
            self.causes.append(cause)
            silenced = np.broadcast_to(signals.subjects == cause.subject, alarm.shape)
            # One new cause to a subject in an hour: the next hour sees what this one leaves.
            reading = reading.without(silenced)

    def since_onset(self, cause: Cause, signals: Signals) -> Reading:
        return self._unexplained(signals, cause.hours(signals.now), cause)

    def end(self, cause: Cause, now: int) -> None:
        self.causes.remove(cause)
        self.ended.append(replace(cause, calm_since=cause.calm_since or now))

    def _fresh(self, signals: Signals, lengths: Ints) -> Reading:
        """Without the windows that reach back into a cause that has ended."""
        reading = signals.read(lengths)
        for cause in self.ended:
            stale = lengths > signals.now + 1 - (cause.calm_since or 0)
            if stale.any() and cause.segment in signals.scope.names:
                touched = signals.scope.overlap(signals.place(cause))[: reading.weight.shape[1]] > 0
                about = signals.subjects == cause.subject
                reading = reading.without(stale[:, None, None] & touched[:, None] & about)
        return reading

    def _unexplained(self, signals: Signals, lengths: Ints, but: Cause | None = None) -> Reading:
        reading = signals.read(lengths)
        for cause in self.causes:
            if cause is but:
                break
            reading = _explain_away(reading, cause, signals)
        return reading

    def _open(self, signals: Signals, window: int, place: int, signal: int) -> Cause:
        subject = str(signals.subjects[signal])
        calm = max((one.calm_since or 0 for one in self.ended if one.subject == subject), default=0)
        reach = max(window, min(2 * window, signals.now + 1 - calm))
        lengths = _ONSET_LENGTHS[reach >= _ONSET_LENGTHS]
        reading = self._unexplained(signals, lengths)
        best = int(reading.fit[:, place, signal].argmax())
        onset = signals.now + 1 - int(lengths[best])
        cause = Cause(subject, signals.scope.names[place], onset, signals.now, signal)
        _locate(cause, reading[best : best + 1], signals, sticky=False)
        cause.announced_effect = cause.effect
        return cause

    def _follow(self, cause: Cause, signals: Signals, reading: Reading) -> None:
        now = signals.now
        own = reading[:, signals.place(cause)]
        alarm = own.alarm[:, signals.columns(cause)].max(axis=1)
        weight = own.weight[:, cause.signal]
        remaining = np.sign(cause.effect) * own.effect[:, cause.signal]
        short = (abs(cause.effect) - remaining) * weight / own.error[:, cause.signal]
        quiet_so_far = np.maximum.accumulate(alarm) < _MOVED
        gone = quiet_so_far & (WINDOWS >= _GONE_HOURS) & (remaining < abs(cause.effect) / 2)
        informed = own.weight[-1, signals.columns(cause)].any()
        cause.grew = False
        if (gone & (short > _GONE_SIGMAS)).any() or (informed and alarm.max() < _FADED):
            cause.calm_since = cause.calm_since or now
            if now - cause.calm_since >= self._patience(cause):
                self.end(cause, now)
            return
        cause.calm_since = None
        if now - cause.opened < _RETHINK_HOURS:
            _locate(cause, self.since_onset(cause, signals), signals, sticky=True)
        day = int(np.searchsorted(WINDOWS, 24))
        if now - cause.opened <= 24:
            cause.announced_effect = cause.effect
        elif own.alarm[day, cause.signal] >= 1:
            effect, error = (
                own.effect[day, cause.signal],
                own.error[day, cause.signal] / weight[day],
            )
            if (
                abs(effect - cause.announced_effect)
                > abs(cause.announced_effect) + own.threshold[day, cause.signal] * error
            ):
                cause.effect = cause.announced_effect = float(effect)
                cause.grew = True

    def _patience(self, cause: Cause) -> float:
        relapses = sum(one.subject == cause.subject for one in self.ended)
        hours = max(_LEAST_PATIENCE, _PATIENCE_SHARE * ((cause.calm_since or 0) - cause.onset))
        return float(min(hours * 2**relapses, _MOST_PATIENCE))


def _locate(cause: Cause, reading: Reading, signals: Signals, sticky: bool) -> None:
    """Put the cause in the segment whose change explains the most. `reading` has one window."""
    own, columns = reading[0], signals.columns(cause)
    moved = columns[(own.alarm[:, columns].max(axis=0) >= _MOVED) | (columns == cause.signal)]
    fit = own.fit[:, moved].sum(axis=1)
    # Picking one segment out of many costs this much evidence; `all` needs no picking.
    fit[0] += 2 * np.log(len(fit))
    place = signals.place(cause)
    if fit.max() > (_BETTER_FACTOR * fit[place] + _BETTER_BY if sticky else fit[place]):
        place = int(fit.argmax())
    cause.segment = signals.scope.names[place]
    signal = int(moved[(np.abs(own.sigmas) / own.threshold)[place, moved].argmax()])
    if own.alarm[place, signal] >= _MOVED or not sticky:
        cause.signal, cause.effect = signal, float(own.effect[place, signal])


def _explain_away(reading: Reading, cause: Cause, signals: Signals) -> Reading:
    """Take the cause's share out of every segment that it shows in."""
    place, columns = signals.place(cause), signals.columns(cause)
    overlap = signals.scope.overlap(place)[: reading.weight.shape[1], None]
    own = np.s_[:, place : place + 1, columns]
    residual, least, weight = (
        reading.residual.copy(),
        reading.least.copy(),
        reading.weight[..., columns],
    )
    shared = weight if place == 0 else np.minimum(reading.weight[own] * overlap, weight)
    residual[..., columns] -= reading.effect[own] * shared
    # Fields are seldom quite independent, nor effects quite even: what is left must be sizeable.
    least[..., columns] += np.abs(reading.effect[own]) * (overlap > 0)
    return replace(reading, residual=residual, least=least)
