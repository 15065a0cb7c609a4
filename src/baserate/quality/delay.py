"""How long labels take, by action and class, learned from cohorts that are still filling in.

A cohort's age is counted up to its feed's last delivery, not up to now. So labels that come in a
weekly file, or after a stall, are not missed before they can have come.
"""

from dataclasses import dataclass, replace

import numpy as np

from baserate.arrays import Floats, Ints, Mask, grid_total, ratio, total
from baserate.config.time import HOUR
from baserate.counts.rows import DECIDED, MAX_ACTIONS
from baserate.counts.tallies import Sum
from baserate.counts.timeline import ARRIVAL
from baserate.counts.views import Tally, View

# Sharing out each delivery's labels over the hours that it covers settles within a few rounds.
_ROUNDS = 8
# This many labels without one negative mean that the feed reports positives only.
_ONE_SIDED_LABELS = 30
# An action is as good as never labelled below this share, given this many mature decisions.
_RARELY_LABELLED = 0.01
_ENOUGH_DECISIONS = 30
# Labels always run this share sooner or later than their curve, which rounds their ages as much.
LEAST_TIMING_SPREAD = 0.04


@dataclass(frozen=True)
class Delay:
    """Indexed by action, then class; `arrived` then by age in hours, from -1 at index 0."""

    arrived: Floats  # The chance that the label has come by that age.
    eventual: Floats  # The chance that it ever comes.
    positives_only: Mask
    never_labelled: Mask
    labels: float

    @classmethod
    def none(cls) -> "Delay":
        """Every label is in at once."""
        never = np.zeros(MAX_ACTIONS, bool)
        return cls(np.ones((MAX_ACTIONS, 2, 1)), np.ones((MAX_ACTIONS, 2)), never, never, 1.0)

    def arrived_by(self, action: Ints | int, age: Ints) -> tuple[Floats, Floats]:
        """The chance that a negative's, and that a positive's, label has come."""
        index = np.clip(age + 1, 0, self.arrived.shape[2] - 1)
        return self.arrived[action, 0, index], self.arrived[action, 1, index]

    def stretched(self, factors: Floats) -> "Delay":
        """As if each action's labels came so many times sooner."""
        ages, arrived = np.arange(self.arrived.shape[2]), np.zeros_like(self.arrived)
        for action, label in np.argwhere(self.arrived.any(axis=2)):  # Few actions are in use.
            arrived[action, label] = np.interp(
                ages * factors[action], ages, self.arrived[action, label]
            )
        return replace(self, arrived=arrived)

    def timing_error(self, spread: Floats) -> "Delay":
        """With, for `arrived`, how far it moves when labels run sooner or later by `spread`."""
        sooner, later = (self.stretched(np.exp(side * spread)).arrived for side in (1, -1))
        return replace(self, arrived=(sooner - later) / 2)


def last_deliveries(view: View, start: int) -> Ints:
    """For each action, the latest hour in which any of its labels came; -1 for none."""
    arrivals = view.arrivals(start).reduced()
    latest = np.full(MAX_ACTIONS, -1)
    keys = arrivals.keys[arrivals.sums[:, 0] > 0]
    np.maximum.at(latest, ARRIVAL.unpack(keys, "action"), ARRIVAL.unpack(keys, "known"))
    return latest


def fit_delay(view: View, cohorts: Tally, start: int, end: int) -> Delay:
    """Learn from the decisions of a period; `cohorts` holds their cells in segment `all`."""
    arrivals = view.arrivals(start).reduced()
    known, age, action, positive = (
        ARRIVAL.unpack(arrivals.keys, name) for name in ("known", "age", "action", "positive")
    )
    count = arrivals.sums[:, 0]
    inside = (known - age >= start // HOUR) & (known - age < end // HOUR)
    ages = int(age[inside].max(initial=0)) + 2
    arrived, eventual = np.zeros((MAX_ACTIONS, 2, ages)), np.ones((MAX_ACTIONS, 2))
    positives_only, never_labelled = np.zeros((2, MAX_ACTIONS), bool)
    decided = cohorts.where(cohorts.outcome == DECIDED)
    labels = grid_total((action[inside], positive[inside]), count[inside], (MAX_ACTIONS, 2))

    for code in np.unique(decided.action):
        own = decided.where(decided.action == code)
        deliveries = np.unique(known[(action == code) & (count > 0)])
        unknown = not view.negative_if_missing[code]
        mature = own.count[view.is_mature(own)].sum()
        if not len(deliveries):
            never_labelled[code] = unknown and mature >= _ENOUGH_DECISIONS and labels.any()
            eventual[code] = 0 if never_labelled[code] else 1
            continue
        for label in (0, 1):
            rows = inside & (action == code) & (positive == label)
            arrived[code, label] = _shape(known[rows], age[rows], count[rows], deliveries, ages)
        cohort_age = deliveries[-1] - own.time // HOUR
        exposure = arrived[code][:, np.clip(cohort_age + 1, 0, ages - 1)] @ own.count
        shares = ratio(labels[code], exposure, 0)
        if not mature:
            mean_score = ratio(own.sums[:, Sum.SCORE].sum(), own.count.sum(), 0)
            reach = view.model.labels.horizon / HOUR
            seen = _seen_so_far(arrived[code], shares, float(mean_score), cohort_age.max(), reach)
            if not unknown:
                seen[0] = eventual[code, 0] = min(1, shares[0] / max(1 - shares[1], 1e-9))
            arrived[code] *= seen[:, None]
            continue
        # Negatives may come as late as the horizon, so only mature decisions show that none do.
        one_sided = labels[code, 0] == 0 and labels[code, 1] >= _ONE_SIDED_LABELS
        positives_only[code] = unknown and one_sided and mature >= _ENOUGH_DECISIONS
        if unknown and not positives_only[code]:
            # Coverage cannot be told apart by class, so it is taken to be the same for both.
            eventual[code] = min(1, shares.sum())
            never_labelled[code] = shares.sum() < _RARELY_LABELLED
            arrived[code, labels[code] <= 0] = arrived[code].max(axis=0)
        else:
            eventual[code, 0] = min(1, shares[0] / max(1 - shares[1], 1e-9))
            positives_only[code] &= shares[1] < 1 - _RARELY_LABELLED
        arrived[code] *= eventual[code][:, None]
    return Delay(arrived, eventual, positives_only, never_labelled, float(labels.sum()))


def timing_spread(view: View, delay: Delay, start: int, end: int, dispersion: float) -> Floats:
    """By action: by what share positives' labels run sooner or later from one day to the next.

    A chain-ladder backtest: at the end of each day, the labels that the period's young cohorts had
    by then are set against those that they have now.
    """
    arrivals = view.arrivals(start).reduced()
    known, age, action, positive = (
        ARRIVAL.unpack(arrivals.keys, name) for name in ("known", "age", "action", "positive")
    )
    hour, count = known - age - start // HOUR, arrivals.sums[:, 0]
    hours, spread = (end - start) // HOUR, np.full(MAX_ACTIONS, LEAST_TIMING_SPREAD)
    inside = (hour >= 0) & (hour < hours) & (positive == 1)
    step = delay.timing_error(spread)
    for code in np.unique(action[inside]):
        own = inside & (action == code)
        deliveries = np.unique(known[action == code])
        checks = deliveries[np.append(np.diff(deliveries // 24) > 0, True)]
        ages = checks[:, None] - start // HOUR - np.arange(hours)
        arrived, sensitivity = (one.arrived_by(code, ages)[1] for one in (delay, step))
        share, sensitivity = ratio(arrived, arrived[-1], 1), ratio(sensitivity, arrived[-1], 0)
        place = np.searchsorted(checks, known[own]), hour[own]
        had = np.cumsum(grid_total(place, count[own], ages.shape), axis=0)
        young = had[-1] * (share < 0.5)
        residual = (had * (share < 0.5) - young * share).sum(axis=1)
        excess = residual @ residual - dispersion * (young * share * (1 - share)).sum()
        steps = ratio(excess, ((young * sensitivity).sum(axis=1) ** 2).sum(), 0)
        spread[code] = min(LEAST_TIMING_SPREAD * max(float(steps), 1) ** 0.5, 1)
    return spread


def _shape(known: Ints, age: Ints, count: Floats, deliveries: Ints, ages: int) -> Floats:
    """The delay's distribution function, by the reverse-time hazard of truncated data.

    A label became known at some time since the delivery before its own, and is shared out over
    those ages in proportion to the current estimate.
    """
    if count.sum() <= 0:
        return np.zeros(ages)
    previous = np.append(-1, deliveries)[np.searchsorted(deliveries, known)]
    after, until = np.maximum(age - (known - previous), -1) + 1, age + 1
    oldest_possible = np.clip(deliveries[-1] - (known - age) + 1, until, ages - 1)
    out_of_reach = np.cumsum(total(oldest_possible + 1, count, ages + 1))[:ages]
    curve = np.linspace(0, 1, ages)
    for _ in range(_ROUNDS):
        weight = ratio(count, curve[until] - curve[after], 0)
        covering = np.cumsum(
            total(after + 1, weight, ages + 1) - total(until + 1, weight, ages + 1)
        )
        at_age = np.maximum(covering[:ages] * np.diff(curve, prepend=0), 0)
        younger = np.cumsum(at_age) - at_age
        # One label at an age that few cohorts have reached must not wipe out all younger ones.
        at_risk = at_age + np.maximum(younger - out_of_reach, np.minimum(younger, 1))
        staying = 1 - ratio(at_age, at_risk, 0)
        curve = np.append(np.cumprod(staying[:0:-1])[::-1], 1)
        curve[0] = 0
    return curve


def _seen_so_far(
    shapes: Floats, shares: Floats, mean_score: float, oldest: int, horizon_hours: float
) -> Floats:
    """Before any cohort is mature: the share of each class's labels that come this young.

    The scores say how many are due; labels that have already tailed off overrule them.
    """
    by_scores = ratio(shares, np.array([1 - mean_score, mean_score]), 1)
    recent = max(1, oldest // 4)
    lately = 1 - shapes[:, np.clip(oldest - recent + 1, 0, shapes.shape[1] - 1)]
    at_least = 1 / (1 + lately * max(0, horizon_hours - oldest) / recent)
    return np.clip(by_scores, at_least, 1)
