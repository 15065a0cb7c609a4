"""What each group's figures will be once its labels are in, with 95% intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from baserate.arrays import Floats, ratio
from baserate.counts.bins import TENTH_OF_CELL
from baserate.counts.tallies import Sum
from baserate.quality.calibration import calibration_error
from baserate.quality.rates import CONFIDENCE_SIGMAS, Columns
from baserate.quality.sheet import Sheet

ALLOWED, ALERTED = 0, 1
# A figure as a function of each side's positives, which alone are uncertain, and of its total.
Figure = Callable[[Floats, Floats], Floats]

RATES: dict[str, Figure] = {
    "positive_rate": lambda positives, counted: ratio(positives.sum(axis=0), counted.sum(axis=0)),
    "precision": lambda positives, counted: ratio(positives[ALERTED], counted[ALERTED]),
    "recall": lambda positives, _: ratio(positives[ALERTED], positives.sum(axis=0)),
}


@dataclass(frozen=True)
class Final:
    """Each side once its labels are in, in decisions or in their amounts."""

    positives: Floats
    low: Floats
    high: Floats
    counted: Floats  # All that will have an outcome.
    never_known: Floats
    # The variance that leaving ids out adds to a total, for each unit of it. 0 with every id.
    sampling: Floats

    def interval(self, name: str, figure: Figure, most: float = 1) -> Columns:
        """The two sides' errors are independent, so their effects add as squares."""
        estimate = figure(self.positives, self.counted).copy()
        effects = np.zeros((2, 2, len(estimate)))
        for side in (ALLOWED, ALERTED):
            for end, count in enumerate((self.low, self.high)):
                moved = self.positives.copy()
                moved[side] = count[side]
                effects[side, end] = figure(moved, self.counted) - estimate
        if self.sampling.any():
            effects = np.concatenate([effects, self._sampled(figure) - estimate])
        effects[np.isnan(effects)] = 0
        down, up = np.minimum(effects.min(axis=1), 0), np.maximum(effects.max(axis=1), 0)
        return {
            f"{name}_estimate": estimate,
            f"{name}_low": np.maximum(estimate - np.hypot.reduce(down), 0),
            f"{name}_high": np.minimum(estimate + np.hypot.reduce(up), most),
        }

    def _sampled(self, figure: Figure) -> Floats:
        """The figure with each side's positives, or negatives, as few and as many as other ids
        might have had."""
        ends = []
        for side, is_positive in product(np.eye(2)[:, :, None], (True, False)):
            totals = self.positives if is_positive else self.counted - self.positives
            moves = [side * move for move in sampling_reach(totals, self.sampling)]
            ends.append(
                [figure(self.positives + is_positive * one, self.counted + one) for one in moves]
            )
        return np.array(ends)

    def bounds(self, figure: Figure) -> tuple[Floats, Floats]:
        """The extremes: on each side, all or none of those that never get a label are positive."""
        ends, everyone = (self.low, self.high + self.never_known), self.counted + self.never_known
        corners = [
            figure(np.stack([allowed[ALLOWED], alerted[ALERTED]]), everyone)
            for allowed in ends
            for alerted in ends
        ]
        return np.fmin.reduce(corners), np.fmax.reduce(corners)


class Estimates:
    """Every array has a row for each side: decisions that did not alert, and those that did."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        decided, pending = sheet.by_side(sheet.decided), sheet.by_side(sheet.pending)
        # With nothing pending, decisions and their labels cancel only up to a rounding error.
        coming, coming_negative = (
            sheet.by_side(factor).clip(0, pending)
            for factor in (sheet.coming_positive, sheet.coming_negative)
        )
        settled = sheet.by_side(sheet.positive + sheet.negative) + coming + coming_negative
        noise = sheet.pending * sheet.chance_positive * (1 - sheet.chance_positive)
        # The pending positives' move for a unit of log odds.
        self.sensitivity = sheet.by_side(noise)
        variance = sheet.nowcast.noise.dispersion * self.sensitivity
        variance += sheet.by_side(noise * sheet.doubt) ** 2
        self.variance = variance + (self.sensitivity * sheet.nowcast.widening[:, None]) ** 2

        # Under `label_propensity` or an audit, a label also stands for the decisions that get none.
        self._weighted = weighted = (
            sheet.by_side(sheet.decided, Sum.EXTRA_WEIGHT) > 0
        ) | sheet.audited
        labelled = sheet.positive + sheet.labelled_negative
        usual_weight = 1 + weighted * ratio(
            sheet.by_side(labelled, Sum.EXTRA_WEIGHT), sheet.by_side(labelled), 0
        )
        self._stood_for = weighted * sheet.by_side(sheet.positive, Sum.EXTRA_WEIGHT)
        self._coming, self._unseen = coming, self._stood_for + coming * usual_weight
        variance = self.variance * usual_weight**2 + weighted * sheet.by_side(
            sheet.positive, Sum.WEIGHT_VARIANCE
        )
        variance += (coming + 1) * usual_weight * (usual_weight - 1)
        self._unseen_variance = np.maximum(variance, 0)
        self.final = self._final(
            Sum.COUNT, settled, 1, self._unseen_variance, np.ones_like(settled)
        )
        self.positives, self.counted = self.final.positives, self.final.counted

        delay = sheet.nowcast.delay
        self.weighted = np.asarray(weighted.any(axis=0))
        self.positives_only = np.asarray(sheet.one_sided.any(axis=0))
        self._unidentified = (sheet.has(delay.never_labelled) | sheet.one_sided) & ~self.weighted
        # With a whole side unlabelled, the labelled figure says nothing about the real one.
        self._blind = (decided > 0) & (self.counted < 1) & self._unidentified.any(axis=0)
        self._blind |= sheet.one_sided & (self.final.never_known >= 1)

    @cached_property
    def in_amounts(self) -> Final:
        """The positives to come vary in number, in their amounts, and in what those are like."""
        sheet, fit, unseen = self.sheet, self.sheet.nowcast.amounts, self._unseen

        def mean(factor: Floats, otherwise: Floats | float) -> Floats:
            means = ratio(sheet.by_side(factor, Sum.AMOUNT), sheet.by_side(factor))
            return np.where(sheet.by_side(factor) > 0, means, otherwise)

        seen = mean(sheet.positive, mean(sheet.decided, 1) * fit.lift[:, None])
        coming = ratio(sheet.by_side(sheet.coming_amount, Sum.AMOUNT), self._coming, 0).clip(0)
        each = ratio(self._stood_for * seen + (unseen - self._stood_for) * coming, unseen, 0)
        variance = self._unseen_variance + unseen * fit.variance[:, None]
        variance += unseen**2 * fit.lift_variance[:, None]
        settled = sheet.by_side(sheet.with_outcome, Sum.AMOUNT)
        each = np.where(unseen > 0, each, seen)
        return self._final(Sum.AMOUNT, settled, each, variance, seen * (1 + fit.variance[:, None]))

    def basis(self) -> NDArray[np.str_]:
        """What each group's estimates rest on."""
        sheet = self.sheet
        return np.select(
            [
                self.weighted,
                self.positives_only,
                self._unidentified.any(axis=0),
                sheet.total(sheet.pending) == 0,
                np.full(sheet.groups, sheet.nowcast.label_free),
            ],
            ["weighted", "positives_only", "unidentified", "observed", "label_free"],
            "delay_corrected",
        )

    def columns(self) -> Columns:
        columns = self._calibration() | self._costs()
        for name, figure in RATES.items():
            low, high = self.final.bounds(figure)
            columns |= self._identified(self.final, name, figure)
            columns |= {f"{name}_bound_low": low, f"{name}_bound_high": high}
        return columns

    def _calibration(self) -> Columns:
        sheet = self.sheet
        positive = sheet.positive + sheet.coming_positive
        negative = sheet.negative + sheet.coming_negative
        error = calibration_error(sheet, TENTH_OF_CELL, positive, negative)
        reach = ratio(np.hypot(*(self.final.high - self.final.low)) / 2, self.counted.sum(axis=0))
        return {
            "ece_estimate": error,
            "ece_low": np.maximum(error - reach, 0),
            "ece_high": np.minimum(error + reach, 1),
        }

    def _costs(self) -> Columns:
        costs, decisions = self.sheet.view.model.costs, self.counted.sum(axis=0)
        # A miss costs by its amount, and a false alert by the head.
        pairs = zip(vars(self.in_amounts).values(), vars(self.final).values(), strict=True)
        mixed = Final(*(np.stack([money[ALLOWED], heads[ALERTED]]) for money, heads in pairs))

        def cost(positives: Floats, counted: Floats) -> Floats:
            false_alerts, missed = counted[ALERTED] - positives[ALERTED], positives[ALLOWED]
            return np.asarray(costs.false_positive * false_alerts + costs.false_negative * missed)

        return mixed.interval("cost", cost, np.inf) | mixed.interval(
            "cost_per_1000", lambda *sides: 1000 * ratio(cost(*sides), decisions), np.inf
        )

    def money(self) -> Columns:
        money = self.in_amounts
        return {
            **self._identified(
                money, "amount_caught", lambda one, _: one[ALERTED], ALERTED, np.inf
            ),
            **self._identified(
                money, "amount_missed", lambda one, _: one[ALLOWED], ALLOWED, np.inf
            ),
            **self._identified(money, "recall_by_amount", RATES["recall"]),
            **self._identified(money, "precision_by_amount", RATES["precision"], ALERTED),
        }

    def approved(self) -> Columns:
        """These need no outcome of the decisions that alerted, which a declined loan never has."""
        sheet = self.sheet
        every, known = (
            sheet.by_side(one, Sum.SCORE) for one in (sheet.decided, sheet.with_outcome)
        )
        promised = ratio(np.where(self._weighted, every, known), self.counted)

        def bad_rate(positives: Floats, counted: Floats) -> Floats:
            return ratio(positives[ALLOWED], counted[ALLOWED])

        rates = self._identified(self.final, "approved_bad_rate", bad_rate, ALLOWED)
        return rates | {
            name.replace("approved_bad_rate", "actual_to_expected"): ratio(rate, promised[ALLOWED])
            for name, rate in rates.items()
        }

    def _identified(
        self, final: Final, name: str, figure: Figure, side: int | None = None, most: float = 1
    ) -> Columns:
        """Where a side that the figure needs never gets labels, its interval is its bounds."""
        unidentified, blind = (
            one.any(axis=0) if side is None else one[side]
            for one in (self._unidentified, self._blind)
        )
        columns = final.interval(name, figure, most)
        if unidentified.any():
            for end, bound in zip(("low", "high"), final.bounds(figure), strict=True):
                columns[f"{name}_{end}"][unidentified] = bound[unidentified]
        columns[f"{name}_estimate"][blind] = np.nan
        return columns

    def _final(
        self, column: Sum, settled: Floats, each: Floats | int, variance: Floats, lump: Floats
    ) -> Final:
        """`each` is what one unseen positive adds to the column, and `lump` the mean square of
        what any adds, over its mean."""
        sheet = self.sheet
        seen, decided, pending = (
            sheet.by_side(one, column) for one in (sheet.positive, sheet.decided, sheet.pending)
        )
        counted = np.where(self._weighted, decided, settled)
        positives = np.minimum(seen + each * self._unseen, counted)
        most = np.minimum(np.where(self._weighted, decided, seen + pending), counted)
        low, high = (seen + each * end for end in count_interval(self._unseen, variance))
        never_known = np.maximum(decided - counted, 0)
        low, high = np.minimum(low, positives), np.minimum(high, most)
        sampling = lump * (1 - sheet.view.model.monitored_share)
        return Final(positives, low, high, counted, never_known, sampling)


def sampling_reach(total: Floats, dispersion: Floats | float) -> tuple[Floats, Floats]:
    """How far below and above it the expected total may be: the score interval of a Poisson count.

    >>> np.round(sampling_reach(np.array([0.0, 100]), 1), 1).tolist()
    [[0.0, -17.8], [3.8, 21.6]]
    """
    centre = CONFIDENCE_SIGMAS**2 * dispersion / 2
    reach = np.sqrt(centre * (2 * np.maximum(total, 0) + centre))
    return centre - reach, centre + reach


def count_interval(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Whole-number quantiles of a gamma distribution, by Wilson and Hilferty's cube."""
    relative = np.minimum(ratio(variance, 9 * mean**2, 0), 1 / 3)
    low, high = (
        mean * np.maximum(1 - relative + side * CONFIDENCE_SIGMAS * np.sqrt(relative), 0) ** 3
        for side in (-1, 1)
    )
    high = np.maximum(high, mean + CONFIDENCE_SIGMAS * np.sqrt(variance))
    return np.floor(low), np.maximum(np.rint(high), mean)
