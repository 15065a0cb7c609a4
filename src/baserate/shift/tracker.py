"""From alarms to causes: where each change is, since when, and when it is over.

Each standing cause is explained away before the rest of the evidence is searched, so one cause
gives one incident however many segments it shows in, and a second cause is still found.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from baserate.arrays import Floats, Ints, Mask, ratio
from baserate.shift.evidence import DAY_WINDOW, LONGEST, WINDOWS, Reading
from baserate.shift.scope import Scope

# The lengths, in hours, among which an onset is chosen: a fifth apart.
_ONSET_LENGTHS = np.unique(np.rint(np.geomspace(1, LONGEST, 30)).astype(np.int64))
# A signal counts as moved, for placing a cause, from this share of its alarm level.
MOVED = 0.7
# In restless traffic a change must show in each third of its window, at this share of its size.
RESTLESS, _SUSTAINED = 0.5, 0.4
# A cause's segment is reconsidered for this long, and changes only for a clearly better fit.
_RETHINK_HOURS = 120
_BETTER_FACTOR, _BETTER_BY, _ALIKE_SIGMAS = 1.1, 3, 2
# What a standing cause leaves unexplained must pass its threshold by this share more, over at
# least this many hours.
_LEFTOVER_CAUTION, _LEFTOVER_HOURS = 0.4, 12
# After its first day, a cause is looked at again only every few hours.
YOUNG_HOURS, LOOK_EVERY = 24, 3
# Its incident's wording and severity are reconsidered each hour for this long.
REWORD_HOURS = 48
# A cause has faded once no window reaches this share of its alarm level, and is gone at once when
# recent hours are this many standard errors short of it.
_FADED, _GONE_SIGMAS, _GONE_HOURS, _RESTLESS_GONE_HOURS = 0.6, 3, 12, 96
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
    # Its latest alarm level, net of every other cause.
    alarm: float = 1.0
    # The last hour in which the effect became much larger than it was announced.
    grew_at: int = 0

    @property
    def key(self) -> str:
        return f"{self.subject}/{self.opened}"

    def hours(self, now: int) -> Ints:
        """The window since its onset."""
        return np.array([min(now + 1 - self.onset, LONGEST)])

    def is_due(self, now: int) -> bool:
        return now - self.opened < YOUNG_HOURS or now % LOOK_EVERY == 0


@dataclass(frozen=True)
class Signals:
    """A family's signals at one hour. Each is about a subject, such as a feature."""

    read: Callable[[Ints], Reading]
    subjects: np.ndarray
    scope: Scope
    restless: float
    now: int

    def columns(self, subject: str) -> Ints:
        return np.flatnonzero(self.subjects == subject)


@dataclass
class Tracker:
    causes: list[Cause] = field(default_factory=list)
    ended: list[Cause] = field(default_factory=list)

    def step(self, signals: Signals, may_open: Mask | None = None) -> list[Cause]:
        """Follow the standing causes and look for new ones, in the signals that `may_open`.

        Returns the causes that have ended.
        """
        now, reading = signals.now, signals.read(WINDOWS)
        self.ended = [one for one in self.ended if now - (one.calm_since or 0) < _RELAPSE_HOURS]
        before = list(self.causes)
        self.causes = [one for one in before if one.segment in signals.scope.places]
        alarming = reading.alarm >= 1 if may_open is None else (reading.alarm >= 1) & may_open
        subjects = {one.subject for one in self.causes if one.is_due(now)}
        subjects.update(signals.subjects[alarming.any(axis=(0, 1))].tolist())
        for subject in sorted(subjects):
            own = _Subject(self, signals, subject)
            own.step(reading[..., own.columns], alarming[..., own.columns])
        return [cause for cause in before if cause not in self.causes]

    def lingering(self, now: int) -> list[tuple[Cause, int]]:
        """The causes that some window still holds, each with the hours since it was last seen."""
        ended = [(one, now + 1 - (one.calm_since or 0)) for one in self.ended]
        return [*((one, 0) for one in self.causes), *(one for one in ended if one[1] < LONGEST)]

    def end(self, cause: Cause, now: int) -> None:
        self.causes.remove(cause)
        self.ended.append(replace(cause, calm_since=cause.calm_since or now))


class _Subject:
    """One hour's work on one subject. Its readings hold that subject's signals alone."""

    def __init__(self, tracker: Tracker, signals: Signals, subject: str) -> None:
        self.tracker, self.signals, self.subject = tracker, signals, subject
        self.now, self.scope = signals.now, signals.scope
        self.columns, self.restless = signals.columns(subject), signals.restless >= RESTLESS
        self.ended = [one for one in tracker.ended if one.subject == subject]

    @property
    def causes(self) -> list[Cause]:
        return [one for one in self.tracker.causes if one.subject == self.subject]

    def step(self, reading: Reading, alarming: Mask) -> None:
        for cause in self.ended:
            stale = self.now + 1 - (cause.calm_since or 0) < WINDOWS
            if stale.any() and cause.segment in self.scope.places:
                reading = reading.without(
                    stale[:, None, None] & (self._overlap(cause, reading) > 0)
                )
        for cause in self.causes:
            if cause.is_due(self.now):
                self._follow(cause, self._net_of_later(reading, cause))
            if self.restless:
                # Restless segments differ too much for what is left of a change to mean anything.
                alarming[:, cause.segment != "all" :] = False
            alarming[WINDOWS < _LEFTOVER_HOURS] &= self._overlap(cause, reading) == 0
            reading = self._explain_away(reading, cause)
        alarming &= reading.alarm >= 1
        if self.restless and alarming.any():
            alarming &= _sustained(reading)
        if alarming.any():
            strength = np.where(alarming, np.abs(reading.sigmas) / reading.threshold, 0)
            self._open(*map(int, np.unravel_index(strength.argmax(), strength.shape)))

    def _unexplained(self, lengths: Ints, before: Cause | None = None) -> Reading:
        reading = self.signals.read(lengths)[..., self.columns]
        for cause in self.causes:
            if cause is before:
                break
            reading = self._explain_away(reading, cause)
        return reading

    def _net_of_later(self, reading: Reading, cause: Cause) -> Reading:
        """Without the causes that came after it, so that one which they account for can fade."""
        left = self._explain_away(reading, cause) if cause is not self.causes[-1] else reading
        for later in self.causes[self.causes.index(cause) + 1 :]:
            before, left = left, self._explain_away(left, later)
            residual = reading.residual + left.residual - before.residual
            widened = np.subtract(
                left.least, before.least, where=np.isfinite(left.least), out=0 * residual
            )
            reading = replace(reading, residual=residual, least=reading.least + widened)
        return reading

    def _open(self, window: int, place: int, column: int) -> None:
        calm = max((one.calm_since or 0 for one in self.ended), default=0)
        reach = max(WINDOWS[window], min(2 * WINDOWS[window], self.now + 1 - calm))
        lengths = _ONSET_LENGTHS[reach >= _ONSET_LENGTHS]
        reading = self._unexplained(lengths)
        best = int(reading.fit[:, place, column].argmax())
        onset = self.now + 1 - int(lengths[best])
        cause = Cause(
            self.subject, self.scope.names[place], onset, self.now, int(self.columns[column])
        )
        self._locate(cause, reading[best], sticky=False)
        cause.announced_effect = cause.effect
        self.tracker.causes.append(cause)

    def _follow(self, cause: Cause, reading: Reading) -> None:
        now = self.now
        here = reading[:, self.scope.places[cause.segment]]
        own = here[:, self._column(cause)]
        alarm = here.alarm.max(axis=1)
        cause.alarm = float(alarm.max())
        remaining = np.sign(cause.effect) * own.effect
        short = (abs(cause.effect) - remaining) * own.weight / own.error
        shortest = _RESTLESS_GONE_HOURS if self.restless else _GONE_HOURS
        gone = (np.maximum.accumulate(alarm) < MOVED) & (shortest <= WINDOWS)
        gone &= (remaining < abs(cause.effect) / 2) & (short > _GONE_SIGMAS)
        if gone.any() or (here.weight[-1].any() and alarm.max() < _FADED):
            cause.calm_since = cause.calm_since or now
            hours = max(_LEAST_PATIENCE, _PATIENCE_SHARE * (cause.calm_since - cause.onset))
            if now - cause.calm_since >= min(hours * 2 ** len(self.ended), _MOST_PATIENCE):
                self.tracker.end(cause, now)
            return
        cause.calm_since = None
        if now - cause.opened < _RETHINK_HOURS:
            self._locate(cause, self._unexplained(cause.hours(now), cause)[0], sticky=True)
        day = own[DAY_WINDOW]
        if now - cause.opened <= YOUNG_HOURS:
            cause.announced_effect = cause.effect
        elif day.alarm >= 1:
            beyond = abs(day.effect - cause.announced_effect) - abs(cause.announced_effect)
            if beyond * day.weight > day.threshold * day.error:
                cause.effect = cause.announced_effect = float(day.effect)
                cause.grew_at = now

    def _locate(self, cause: Cause, reading: Reading, sticky: bool) -> None:
        """Put the cause in the segment whose change explains the most of one window."""
        moved = reading.alarm.max(axis=0) >= MOVED
        moved[self._column(cause)] = True
        fit = reading.fit[:, moved].sum(axis=1)
        # Picking one segment out of many costs this much evidence; `all` needs no picking.
        fit[0] += 2 * np.log(len(fit))
        for other in self.causes:
            if other is not cause:
                fit[self.scope.places[other.segment]] = -1
        place = self.scope.places[cause.segment]
        there = reading[fit.argmax()]
        # Evidence of another sort is another cause, and must not carry this one off.
        alike = np.sign(cause.effect) * there.sigmas[self._column(cause)] >= _ALIKE_SIGMAS
        if sticky and not (alike and there.alarm.max() >= MOVED):
            return
        if fit.max() > (_BETTER_FACTOR * fit[place] + _BETTER_BY if sticky else fit[place]):
            place = int(fit.argmax())
        cause.segment = self.scope.names[place]
        column = int(np.where(moved, reading.alarm[place], -1).argmax())
        if reading.alarm[place, column] >= MOVED or not sticky:
            cause.signal, cause.effect = (
                int(self.columns[column]),
                float(reading.effect[place, column]),
            )

    def _explain_away(self, reading: Reading, cause: Cause) -> Reading:
        """Take the cause's share out of every segment that it shows in, or silence those segments
        where its own has too little data to tell that share."""
        place, overlap = self.scope.places[cause.segment], self._overlap(cause, reading)
        effect, weight = (part[:, place : place + 1] for part in (reading.effect, reading.weight))
        shares = self.scope.shares[: len(overlap), None]
        # By its weight or by its decisions, whichever is more: weights shrink in a large shift.
        shared = np.maximum(weight * overlap, reading.weight * overlap * shares[place] / shares)
        shared = np.minimum(shared, reading.weight)
        # Fields are seldom quite independent, effects quite even, or a changed segment as quiet as
        # it was: what is left must be sizeable, and clearer than usual.
        taken = np.abs(effect) * ratio(shared, reading.weight, 0)
        return replace(
            reading,
            residual=reading.residual - effect * shared,
            variance=reading.variance * (1 + taken),
            threshold=reading.threshold
            * (1 + _LEFTOVER_CAUTION * np.minimum(taken / reading.least, 1)),
            least=reading.least + taken,
        ).without((weight == 0) & (overlap > 0))

    def _overlap(self, cause: Cause, reading: Reading) -> Floats:
        return self.scope.overlap(self.scope.places[cause.segment])[: reading.weight.shape[1], None]

    def _column(self, cause: Cause) -> int:
        return int(np.searchsorted(self.columns, cause.signal).clip(0, len(self.columns) - 1))


def _sustained(reading: Reading) -> Mask:
    """Whether each window's effect shows in its latest quarter, its next, and its earlier half."""

    def parts(windows: Floats) -> Floats:
        padded = np.pad(windows, ((2, 0), (0, 0), (0, 0)))
        return np.diff([0 * windows, padded[:-2], padded[1:-1], windows], axis=0)

    shown = np.sign(reading.effect) * parts(reading.residual)
    # A part with little data gets the benefit of one standard error.
    shown += np.sqrt(np.abs(parts(reading.variance)))
    needed = _SUSTAINED * np.abs(reading.effect) * parts(reading.weight)
    # Half of the longest window is lasting enough.
    needed[-1, -1] = -np.inf
    return np.asarray((shown >= needed).all(axis=0))
