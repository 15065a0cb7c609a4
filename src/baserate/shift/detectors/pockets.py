"""A small slice of traffic that has turned bad, which no segment and no whole shows yet."""

from dataclasses import dataclass, field
from math import log

import numpy as np
from scipy.special import kl_div

from baserate.arrays import Ints, Mask, total
from baserate.config.kinds import Kind
from baserate.config.time import HOUR, to_datetime
from baserate.counts.views import View
from baserate.incidents.events import IncidentEvent
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.incidents.wording import percent
from baserate.shift.interface import POCKET, Detector, Explained, Step
from baserate.shift.reference import Reference
from baserate.shift.stats.windows import LONGEST
from baserate.slices.conditions import Slice
from baserate.slices.contrast import Contrast, pockets
from baserate.slices.finding import MOST_SLICES, overlap, search
from baserate.slices.harm import Harm
from baserate.slices.outcomes import Habits

# The shortest window holds the labels of this many hours, and of this many decisions.
_SHORTEST_HOURS, _SHORTEST_DECISIONS = 8, 1_500
# Each window is twice the one before. Most looks are quick ones, at the two shortest.
_WINDOWS, _QUICK_WINDOWS = 6, 2
_QUICK_LOOKS = 12
# A look is due when this part of the shortest window is new, and of the wait for its labels gone.
_LOOKS_PER_SHORTEST, _LOOKS_PER_WAIT = 3, 12
# A look costs by the feature, so a wider model has fewer.
_FEATURES_AT_FULL_PACE = 100
# By chance, 3% of searches find a slice that is worth its description, and each further unit of
# evidence is e times rarer. Successive looks share half of their finds.
_CHANCE_FINDS = 0.03 / 2
# Under a concept shift the scores say less than they claim, so it takes this much more.
_UNDER_A_SHIFT = 2
# What is wider or milder than this is for the outcome detector, which can name its kind.
_WIDEST, _LEAST_LIFT = 0.05, 3
# Of all the positives since its onset: the unexpected ones that are worth a notice, and a page.
_NOTICE_SHARE, _PAGE_SHARE = 0.03, 0.08
# Its plain count must show it too, as a log likelihood ratio: three odd labels are no pocket.
_PLAIN_COUNT = log(1_000)
# It is over once its latest labels are this much likelier without it. Many looks test that.
_OVER = -log(2_000)
# By the share of positives that two slices have in common: another pocket, and the same words.
_ANOTHER, _UNCHANGED = 0.15, 0.8
# As labels come, a slice's edges sharpen. That is told this often at most.
_RESTATED_EVERY = 48


@dataclass(frozen=True)
class Pocket:
    slice: Slice
    onset: int


@dataclass(eq=False)
class PocketDetector(Detector):
    """One incident holds all the pockets, until a concept shift takes it over."""

    budget_weight = 2

    # In hours: how old the decisions of each window get, at a steady flow of labels.
    ages: list[int] = field(default_factory=list)
    every: int = 1
    needed: float = 0  # The evidence, beyond the cost of a slice's description.
    habits: Habits | None = None  # Learned at the first look after each fit.
    looked_at: int = 0
    looks: int = 0
    key: str = ""
    pockets: list[Pocket] = field(default_factory=list)
    announced: list[Slice] = field(default_factory=list)
    calm_since: int = 0

    def fit(self, view: View, reference: Reference, budget: float) -> None:
        shortest = max(_SHORTEST_HOURS, _SHORTEST_DECISIONS / reference.hourly_decisions)
        arrived = reference.delay.arrived[:, 1].sum(axis=0)
        oldest = (view.model.labels.horizon + view.model.detail) // HOUR
        share = np.append(arrived, np.full(oldest, arrived[-1]))[:oldest] / (arrived[-1] or 1)
        ages = np.searchsorted(np.cumsum(share), shortest * 2.0 ** np.arange(_WINDOWS))
        self.ages, self.habits = np.unique(ages).tolist(), None
        every = max(shortest / _LOOKS_PER_SHORTEST, self.ages[0] / _LOOKS_PER_WAIT)
        every *= max(len(view.model.features) / _FEATURES_AT_FULL_PACE, 1)
        self.every = min(round(every), LONGEST)
        self.needed = max(log(_CHANCE_FINDS / (budget * self.every)), 0)

    def slices_of(self, key: str) -> list[Slice]:
        return self.announced if key == self.key else []

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        reference, view, now = step.span.reference, step.view, step.now
        if self.key and any(cause.key == self.key for cause in explained.concept_shifts):
            self.pockets = []
        if not (reference and reference.is_whole and self.ages):
            return []
        if now - self.looked_at < self.every or not step.span.brings_labels(now):
            return []
        self.looked_at, self.looks, usual = now, self.looks + 1, reference.expectation
        if self.habits is None:
            if not len(view.sampled_decisions(*usual.span)):
                return []  # Without the reference's rows, any slice may always have been so.
            self.habits = Habits.of(view, usual)
        if has_episodes := self.habits.standard.has_episodes:
            self.every = max(self.every, 24)
        is_quick = self.looks % _QUICK_LOOKS and not (self.pockets or has_episodes)
        starts = now + 1 - np.array(self.ages[: _QUICK_WINDOWS if is_quick else _WINDOWS])
        first = max(starts[-1], reference.judged_from, self.calm_since) * HOUR
        first = max(first, reference.sampled_from(view.model, view.clock + 1))
        rows = self.habits.ordinary_rows(view, (first, view.clock + 1), usual, pockets)
        blocks = np.searchsorted(-starts, -(rows.table["ts"].to_numpy() // HOUR))
        found = self._find(rows, blocks, step, explained) or self.pockets
        was_open, self.pockets = (
            self.pockets,
            [one for one in found if not _is_over(one, rows, blocks)],
        )
        if self.pockets:
            return self._announce(rows, step, step.open.get(self.key) if was_open else None)
        self.calm_since = int(starts[0]) if found else self.calm_since
        return [Resolution(self.key, "The slice is back to normal.")] if was_open else []

    def _find(self, rows: Contrast, blocks: Ints, step: Step, explained: Explained) -> list[Pocket]:
        found = list[Pocket]()
        for _ in range(MOST_SLICES):
            best = search(rows, step.view.model, blocks)
            if not best or best.evidence < best.cost + self.needed:
                break
            window = rows.where(blocks <= best.window)
            pocket, least = Pocket(best.slice, _onset(window, best.slice)), best.cost + self.needed
            if _matters(pocket, rows, step.view) and self._is_news(
                pocket, window, least, step, explained
            ):
                found.append(pocket)
            outside = ~best.slice.holds(rows.table)
            rows, blocks = rows.where(outside), blocks[outside]
        return found

    def _is_news(
        self, pocket: Pocket, window: Contrast, least: float, step: Step, explained: Explained
    ) -> bool:
        """Under a concept shift, it must be new since then."""
        reference = step.span.reference
        assert self.habits and reference
        usual = reference.expectation
        before = usual.span
        if shift := max(explained.concept_shifts, key=lambda one: one.opened, default=None):
            first = max(
                shift.onset * HOUR, reference.sampled_from(step.view.model, step.view.clock + 1)
            )
            if pocket.onset <= max(shift.opened, first // HOUR + self.ages[0]):
                return False
            before, least = (first, pocket.onset * HOUR), _UNDER_A_SHIFT * least
        baseline = self.habits.ordinary_rows(step.view, before, usual)
        since = window.where(_since(pocket, window))
        if since.lift_of(pocket.slice) < _LEAST_LIFT * baseline.lift_of(pocket.slice):
            return False
        return self.habits.standard.is_met(window, baseline, pocket.slice, least, lasting=True)

    def _announce(self, rows: Contrast, step: Step, last: IncidentEvent | None) -> list[Finding]:
        likeness = min(
            max((overlap(rows, pocket.slice, one) for one in self.announced), default=0)
            for pocket in self.pockets
        )
        if not last:
            self.key = f"{POCKET}/{step.now}"
        elif likeness >= _UNCHANGED or (
            likeness >= _ANOTHER and last.at > to_datetime((step.now - _RESTATED_EVERY) * HOUR)
        ):
            return []
        self.announced = [pocket.slice for pocket in self.pockets]
        is_worse = last is not None and likeness < _ANOTHER
        return [_verdict(self.key, self.pockets, rows, step.view, is_worse)]


def _since(pocket: Pocket, rows: Contrast) -> Mask:
    return np.asarray(rows.table["ts"].to_numpy() >= pocket.onset * HOUR)


def _onset(rows: Contrast, one: Slice) -> int:
    """The hour from which the slice's rows have the most evidence."""
    own = rows.where(one.holds(rows.table))
    hours, index = np.unique(-(own.table["ts"].to_numpy() // HOUR), return_inverse=True)
    gains = np.stack([np.bincount(index, column) for column in own.gains().T])
    return int(-hours[gains.cumsum(axis=1).max(axis=0).argmax()])


def _harm(pocket: Pocket, rows: Contrast, view: View) -> tuple[Harm, float]:
    """With its unexpected positives' share of all since its onset."""
    rows = rows.where(_since(pocket, rows))
    harm = Harm.of(rows, pocket.slice.holds(rows.table), view.model.costs)
    return harm, harm.excess / max(float(rows.weight @ rows.is_case), 1)


def _matters(pocket: Pocket, rows: Contrast, view: View) -> bool:
    harm, share = _harm(pocket, rows, view)
    own = rows.where(_since(pocket, rows))
    *_, rest, lift = 1, *own.lifts(pocket.slice.holds(own.table) * 1)
    is_sharp = harm.traffic_share <= _WIDEST and lift >= _LEAST_LIFT * max(rest, 1)
    surprise = kl_div(harm.positives, harm.expected_positives)
    return bool(is_sharp and share >= _NOTICE_SHARE and surprise >= _PLAIN_COUNT)


def _is_over(pocket: Pocket, rows: Contrast, blocks: Ints) -> bool:
    inside = pocket.slice.holds(rows.table) & _since(pocket, rows)
    gains = rows.where(inside).gains()
    evidence = total(blocks[inside], gains[:, gains.sum(axis=0).argmax()], _WINDOWS).cumsum()
    return bool(evidence.min() < _OVER or evidence[-1] <= 0)


def _verdict(key: str, found: list[Pocket], rows: Contrast, view: View, is_worse: bool) -> Verdict:
    harms = [_harm(pocket, rows, view) for pocket in found]
    first, share = harms[0][0], sum(share for _, share in harms)
    others = "".join(f"; also where {pocket.slice.words}" for pocket in found[1:])
    return Verdict(
        key=key,
        kind=Kind.CONCEPT_SHIFT,
        segment="all",
        severity="page" if share >= _PAGE_SHARE else "notice",
        onset=min(pocket.onset for pocket in found) * HOUR,
        summary=f"Where {found[0].slice.words}, {first.positives:,.0f} positives have come and the "
        f"scores promised {first.expected_positives:,.1f}{others}.",
        impact=f"That is {percent(first.traffic_share)} of the decisions. The positives that the "
        f"model did not expect there are {percent(share)} of all that are known so far.",
        advice="See its cases with `baserate explain`, and retrain. Until then, a rule on the "
        "slice can stand in.",
        features=list(dict.fromkeys(name for pocket in found for name in pocket.slice.fields)),
        evidence={
            "slice_traffic_share": first.traffic_share,
            "slice_positives": first.positives,
            "slice_expected_positives": first.expected_positives,
        },
        news=True,
        worse=is_worse,
    )
