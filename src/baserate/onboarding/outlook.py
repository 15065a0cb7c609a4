"""What to expect of traffic like a sample's: its rhythm, and which shifts would show how soon."""

from dataclasses import dataclass
from math import exp, log, sqrt

import numpy as np
import pandas as pd

from baserate.arrays import Floats, Ints
from baserate.config import Model
from baserate.config.inputs import ARRIVAL
from baserate.config.time import HOUR
from baserate.counts.timeline import FLOW_HOURS
from baserate.onboarding.findings import Finding, looks_undelayed, rough
from baserate.onboarding.survey import Seen, Survey
from baserate.shift.schedule import Period
from baserate.shift.stats.deliveries import DAY, WEEK, delivery_starts, schedule_of, steady_part

# The detectors' thresholds come to about this many standard errors, and the sizes that matter.
_SIGMAS = 5
_LEAST_MOVE, _LEAST_LOG_ODDS = 0.15, 0.3
# The shifts for which a time is given: in standard deviations, and as a factor on the odds.
_MOVE, _ODDS = 0.5, 2
# Hours that hold less than this share of an even flow's are hours of rest.
_RESTING_SHARE = 0.02
# Noon on Saturday in UTC, in hours of the week since the epoch.
_WEEKEND_HOUR = 2 * DAY + 12


@dataclass(frozen=True)
class Power:
    """How evidence of a shift gathers: so many `cases` an hour, each after its delay in hours."""

    cases: Floats
    delays: Floats
    reference_hours: int

    def hours_to_find(self, effect: float) -> int | None:
        """None if it would never stand out from the reference's own noise.

        >>> Power(np.array([10.0]), np.array([48.0]), 10_000).hours_to_find(1)
        51
        """
        hours = np.arange(1, int(self.delays.max()) + self.reference_hours + 1)
        found = hours[_SIGMAS * self._error(hours) <= effect]
        return int(found[0]) if len(found) else None

    def smallest(self) -> float:
        """The effect that stands out from a week's decisions, once their evidence is in."""
        return _SIGMAS * sqrt((1 / WEEK + 1 / self.reference_hours) / self.cases.sum())

    def _error(self, hours: Ints) -> Floats:
        arriving = np.bincount(self.delays.astype(int), self.cases, len(hours))
        gathered = np.maximum(np.cumsum(np.cumsum(arriving))[: len(hours)], 1e-9)
        return np.asarray(np.sqrt(1 / gathered + 1 / (self.cases.sum() * self.reference_hours)))


def outlook(survey: Survey) -> list[Finding]:
    return [
        Finding("ok", name, text)
        for name, seen in survey.seen.items()
        if seen.decisions
        for text in _of_model(seen, survey.config.classifiers[name].model, survey)
    ]


def _of_model(seen: Seen, model: Model, survey: Survey) -> list[str]:
    times = _without_strays(np.asarray(seen.times()))
    hourly = _hourly(times)
    if survey.config.inputs.decisions.fields.ts == ARRIVAL or len(hourly) < 2 * DAY:
        return [
            "a sample of two days or more would show the rhythm, and what can be found how soon"
        ]
    said = [f"decisions come {_rhythm(times)}"]
    period = Period.configured(model, 0)
    reference_hours, wait = min(max(period.end - period.first, DAY), FLOW_HOURS), _wait(hourly)
    if model.counted_features:
        power = Power(np.array([len(times) / _covered(hourly)]), np.array([wait]), reference_hours)
        said.append(
            f"a feature's move by {_MOVE} standard deviations {_when(power, _MOVE)}; the smallest "
            f"that a week's decisions show is about {max(power.smallest(), _LEAST_MOVE):.2f}"
        )
    labels = seen.joined().dropna() if seen.labels else pd.DataFrame()
    if labels.empty or survey.config.inputs.labels.fields.ts == ARRIVAL:
        return said
    if not looks_undelayed(labels["delay"]):
        said.insert(1, f"labels come {_rhythm(_without_strays(labels['ts'].to_numpy()))}")
    delays = labels["delay"][labels["label"] == 1].clip(0, model.labels.keep).to_numpy()
    if len(delays):
        # Only the decisions that have had time for a delay can show it.
        had_time = np.searchsorted(times, labels["ts"].max() - delays, "right") / len(times)
        cases = 1 / np.maximum(had_time * _covered(hourly), DAY)
        power = Power(cases, delays / HOUR + wait, reference_hours)
        smallest = exp(min(max(power.smallest(), _LEAST_LOG_ODDS), log(1000)))
        said.append(
            f"with {cases.sum() * DAY:,.3g} positives a day, a doubling of their odds "
            f"{_when(power, log(_ODDS))}; the smallest factor that a week's decisions show is "
            f"about {smallest:,.1f}"
        )
    return said


def _when(power: Power, effect: float) -> str:
    hours = power.hours_to_find(effect)
    if hours is None:
        return "is too small to show"
    return f"shows in about {rough(hours * HOUR) if hours > 1 else 'an hour'}"


def _without_strays(times: Ints) -> Ints:
    """In order, and no longer ago than a rhythm is remembered, before nearly the latest."""
    latest = np.quantile(times, 0.99, method="lower")
    return np.sort(times[np.abs(times - latest) < FLOW_HOURS * HOUR])


def _hourly(times: Ints) -> Floats:
    return np.bincount(times // HOUR - times[0] // HOUR).astype(np.float64)


def _covered(hourly: Floats) -> int:
    """The hours that the records stand for: the last batch is for those until the next."""
    schedule = schedule_of(hourly)
    return len(hourly) + (schedule.gap - 1 if schedule else 0)


def _wait(hourly: Floats) -> float:
    """How long a change waits, on average, for the next hour with decisions."""
    gaps = np.diff(np.flatnonzero(hourly))
    return float((gaps * (gaps - 1)).sum() / 2 / gaps.sum())


def _rhythm(times: Ints) -> str:
    hourly = _hourly(times)
    hours = times // HOUR
    by_hour_of_week = np.bincount(hours % WEEK, minlength=WEEK)
    near_weekend = np.roll(by_hour_of_week, DAY // 2 - _WEEKEND_HOUR)[: 2 * DAY + DAY // 2]
    quietest_day = np.convolve(near_weekend, np.ones(DAY + DAY // 2), "valid").min()
    rests = len(hourly) >= WEEK and quietest_day < _RESTING_SHARE * len(times) * DAY / WEEK
    days = "on weekdays" if rests else "every day"
    schedule = schedule_of(hourly)
    if schedule and schedule.in_batches and 2 * steady_part(hourly).sum() < len(times):
        if not schedule.regular:
            silence = rough(2 * schedule.slack * HOUR)
            return f"in batches at no set times; only a silence of over {silence} pages"
        gap = rough((round(schedule.gap / DAY) * DAY or schedule.gap) * HOUR)
        when = f" {days}" if rests and schedule.gap < 2 * DAY else ""
        return (
            f"in a batch about every {gap}{when}, which may be {rough(schedule.slack * HOUR)} late"
        )
    if (
        not schedule
        and len(delivery_starts(hourly))
        and np.count_nonzero(hourly) < len(hourly) / DAY * 2
    ):
        return "in batches, too few to show their rhythm; a missed one pages once three have come"
    busy = (np.bincount(hours % DAY) >= _RESTING_SHARE * len(times) / DAY).sum()
    return f"{'around the clock' if busy == DAY else f'in {busy} of the 24 hours'}, {days}"
