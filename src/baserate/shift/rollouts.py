"""Notices a new model, calibrator or policy version, which is a plan and not a shift."""

from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Floats, grid_total
from baserate.config.time import HOUR
from baserate.counts.timeline import SERVING, VERSION_FIELDS, Timeline
from baserate.incidents.registry import Incidents, Verdict
from baserate.shift.evidence import running

# The mix of versions is read from the latest hours that hold this many decisions, up to a day.
_ENOUGH_DECISIONS, _LOOK_BACK = 50, 24
# It has changed when this share of the traffic has moved, beyond this many standard errors.
_MOVED_SHARE, _MOVED_SIGMAS = 0.1, 4
# A new version's scores are learned over this long, and not judged meanwhile.
SETTLING_HOURS = 48

Mix = dict[str, float]
_NONE = "(none)"


class Servings:
    """Which versions made the decisions of a run of hours."""

    def __init__(self, timeline: Timeline, hours: range) -> None:
        self._first = hours.start - _LOOK_BACK
        entries = timeline.servings.between(SERVING, self._first, hours.stop)
        codes, index = np.unique(SERVING.unpack(entries.keys, "serving"), return_inverse=True)
        place = SERVING.unpack(entries.keys, "hour") - self._first, index
        shape = (hours.stop - self._first, len(codes))
        self._totals = running(
            grid_total(place, entries.sums[:, 0], shape) if len(codes) else np.zeros(shape)
        )
        self._versions = [timeline.versions(code) for code in codes]

    def latest(self, now: int) -> tuple[dict[str, Mix], float]:
        """For each version field its values' shares, and the decisions that they are read from."""
        end = now + 1 - self._first
        counts: Floats = self._totals[end] - self._totals[end - 1]
        for hours in range(2, _LOOK_BACK + 1):
            if counts.sum() >= _ENOUGH_DECISIONS:
                break
            counts = self._totals[end] - self._totals[end - hours]
        decisions = float(counts.sum())
        mixes: dict[str, Mix] = {name: {} for name in VERSION_FIELDS}
        for index in np.flatnonzero(counts > 0):
            for name, value in self._versions[index].items():
                mix = mixes[name]
                mix[value or _NONE] = mix.get(value or _NONE, 0) + float(counts[index]) / decisions
        return mixes, decisions


@dataclass
class Rollouts:
    mixes: dict[str, Mix] = field(default_factory=dict)
    # The last hour in which each version field changed.
    changed: dict[str, int] = field(default_factory=dict)

    @property
    def last_change(self) -> int:
        return max(self.changed.values(), default=0)

    @property
    def last_score_change(self) -> int:
        return max(self.changed.get(name, 0) for name in ("model_version", "calibrator_version"))

    def serving(self, name: str) -> str | None:
        mix = self.mixes.get(name) or {_NONE: 1}
        leading = max(sorted(mix), key=mix.__getitem__)
        return None if leading == _NONE else leading

    def step(self, servings: Servings, now: int, incidents: Incidents) -> bool:
        """Whether a version has changed in this hour."""
        mixes, decisions = servings.latest(now)
        changes = {}
        for name, mix in mixes.items() if decisions >= _ENOUGH_DECISIONS else ():
            before = self.mixes.setdefault(name, mix)
            moved = sum(max(share - before.get(value, 0), 0) for value, share in mix.items())
            noise = np.sqrt(sum(share * abs(1 - share) for share in before.values()) / decisions)
            if moved > _MOVED_SHARE + _MOVED_SIGMAS * noise:
                changes[name] = _rising(name, mix, before)
                self.mixes[name], self.changed[name] = mix, now
        if changes:
            verdict = Verdict(
                "version_changed",
                "all",
                "notice",
                now * HOUR,
                f"The {' and the '.join(changes.values())}.",
                f"Features and labels are still judged; scores again in {SETTLING_HOURS} hours.",
                "If it was planned, nothing. `baserate compare` sets two versions side by side.",
            )
            incidents.report("version", verdict, (now + 1) * HOUR)
        elif now - self.last_change >= SETTLING_HOURS:
            incidents.resolve("version", (now + 1) * HOUR, "The new version is the normal now.")
        return bool(changes)


def _rising(name: str, mix: Mix, before: Mix) -> str:
    value = max(sorted(mix), key=lambda one: mix[one] - before.get(one, 0))
    return f"{name.replace('_', ' ')} {value} now makes {mix[value]:.0%} of decisions"
