"""Notices a new model, calibrator or policy version, which is a plan and not a shift."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from baserate.arrays import grid_total
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.timeline import SERVING, VERSION_FIELDS
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.reference import Reference
from baserate.shift.span import Span
from baserate.shift.stats.windows import running

# The mix of versions is read from the latest hours that hold this many decisions, up to a day.
_ENOUGH_DECISIONS, _LOOK_BACK = 50, 24
# It has changed when this share of the traffic has moved, beyond this many standard errors.
_MOVED_SHARE, _MOVED_SIGMAS = 0.1, 4
# A new version's scores are learned over this long, and not judged meanwhile.
SETTLING_HOURS = 48
# A change that follows the last this soon is a routine, such as retraining, and opens nothing.
_ROUTINE_HOURS = 15 * 24
_OF_SCORES = ("model_version", "calibrator_version")

Mix = dict[str, float]
_NONE = "(none)"


class Servings:
    """Which versions made the decisions of a run of hours."""

    def __init__(self, span: Span) -> None:
        timeline, hours = span.view.counts.timeline, span.hours
        self._start, first = hours.start, hours.start - _LOOK_BACK
        entries = timeline.servings.between(SERVING, first, hours.stop)
        codes, index = np.unique(SERVING.unpack(entries.keys, "serving"), return_inverse=True)
        place = SERVING.unpack(entries.keys, "hour") - first, index
        shape = (hours.stop - first, len(codes))
        totals = running(
            grid_total(place, entries.sums[:, 0], shape) if len(codes) else np.zeros(shape)
        )
        decided, ends = totals.sum(axis=1), np.arange(_LOOK_BACK + 1, len(totals))
        starts = np.searchsorted(decided, decided[ends] - _ENOUGH_DECISIONS, "right") - 1
        self._counts = totals[ends] - totals[np.maximum(starts, ends - _LOOK_BACK)]
        self._decisions: list[float] = self._counts.sum(axis=1).tolist()
        self._versions = [timeline.versions(code) for code in codes]

    def latest(self, now: int) -> tuple[dict[str, Mix], float]:
        """For each version field its values' shares, and the decisions that they are read from.
        Too few decisions show no field."""
        if (decisions := self._decisions[now - self._start]) < _ENOUGH_DECISIONS:
            return {}, decisions
        counts = self._counts[now - self._start]
        mixes: dict[str, Mix] = {name: {} for name in VERSION_FIELDS}
        for index in np.flatnonzero(counts > 0):
            for name, value in self._versions[index].items():
                mix = mixes[name]
                mix[value or _NONE] = mix.get(value or _NONE, 0) + float(counts[index]) / decisions
        return mixes, decisions


@dataclass
class VersionDetector(Detector):
    mixes: dict[str, Mix] = field(default_factory=dict)
    # The last hour in which each version field changed.
    changed: dict[str, int] = field(default_factory=dict)
    # The last few hours in which a model or calibrator took over, other than as a routine.
    eras: list[int] = field(default_factory=list)
    succeeded: int = 0  # The first hour of the latest era that has been offered a reference.
    announced: int = 0

    @property
    def era(self) -> int:
        return self.eras[-1] if self.eras else 0

    def serving(self, name: str) -> str | None:
        mix = self.mixes.get(name) or {_NONE: 1}
        leading = max(sorted(mix), key=mix.__getitem__)
        return None if leading == _NONE else leading

    def settled(self, reference: Reference | None) -> int:
        """The hour from which the scores of the versions now serving are known; 0 if always."""
        last = self.last_change(reference)
        return last + 1 + SETTLING_HOURS if last else 0

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        now = step.now
        mixes, decisions = step.span.once(Servings).latest(now)
        news = {}
        for name, mix in mixes.items():
            if (before := self.mixes.setdefault(name, mix)) == mix:
                continue
            moved = sum(max(share - before.get(value, 0), 0) for value, share in mix.items())
            noise = np.sqrt(sum(share * abs(1 - share) for share in before.values()) / decisions)
            if moved > _MOVED_SHARE + _MOVED_SIGMAS * noise:
                if now - self.changed.get(name, 0) > _ROUTINE_HOURS:
                    news[name] = _rising(name, mix, before)
                self.mixes[name], self.changed[name] = mix, now
        if not news:
            over = now - self.announced >= SETTLING_HOURS
            return [Resolution("version", "The new version is the normal now.")] if over else []
        self.announced = now
        if news.keys() & _OF_SCORES:
            self.eras = [*self.eras[-2:], now]
        verdict = Verdict(
            key="version",
            kind=Kind.VERSION_CHANGED,
            segment="all",
            severity="notice",
            onset=now * HOUR,
            summary=f"The {' and the '.join(news.values())}.",
            impact=f"Features and labels are still judged; scores again in {SETTLING_HOURS} hours.",
            advice="If it was planned, nothing. `baserate compare` sets two versions side by side.",
        )
        return [verdict]

    def explain(self, step: Step, explained: Explained) -> Explained:
        if not (self.changed and (reference := step.span.reference)):
            return explained
        since = reference.end if reference.routine_versions else reference.first
        hours = {*self.eras, self.last_change(reference, _OF_SCORES)}
        rollouts = tuple(sorted(hour for hour in hours if hour > since))
        return replace(explained, scores_from=self.settled(reference), rollouts=rollouts)

    def last_change(
        self, reference: Reference | None, names: Iterable[str] = VERSION_FIELDS
    ) -> int:
        """A reference that is full of rollouts has learned what they do, so they are no change."""
        routine = reference.routine_versions if reference else ()
        return max((self.changed.get(name, 0) for name in names if name not in routine), default=0)


def _rising(name: str, mix: Mix, before: Mix) -> str:
    value = max(sorted(mix), key=lambda one: mix[one] - before.get(one, 0))
    return f"{name.replace('_', ' ')} {value} now makes {mix[value]:.0%} of decisions"
