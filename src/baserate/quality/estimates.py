"""What each group's figures will be once its labels are in, with 95% intervals."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from baserate.arrays import Floats, Mask, ratio
from baserate.counts.bins import TENTH_OF_CELL
from baserate.counts.tallies import Sum
from baserate.quality.calibration import calibration_error
from baserate.quality.rates import CONFIDENCE_SIGMAS, Columns
from baserate.quality.sheet import Sheet

ALLOWED, ALERTED = 0, 1
# A figure as a function of the positives on each side, which are the only uncertain counts.
Figure = Callable[[Floats], Floats]


class Estimates:
    """Every array has a row for each side: decisions that did not alert, and those that did."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        seen, decided = sheet.by_side(sheet.positive), sheet.by_side(sheet.decided)
        pending = sheet.by_side(sheet.pending)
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

        # Under `label_propensity`, a label also stands for the decisions that get none.
        weighted = sheet.by_side(sheet.decided, Sum.EXTRA_WEIGHT) > 0
        labelled = sheet.positive + sheet.labelled_negative
        usual_weight = 1 + ratio(
            sheet.by_side(labelled, Sum.EXTRA_WEIGHT), sheet.by_side(labelled), 0
        )
        unseen = sheet.by_side(sheet.positive, Sum.EXTRA_WEIGHT) + coming * usual_weight
        variance = self.variance * usual_weight**2 + sheet.by_side(
            sheet.positive, Sum.WEIGHT_VARIANCE
        )
        variance += (coming + 1) * usual_weight * (usual_weight - 1)

        self.counted = np.where(weighted, decided, settled)
        self.never_known = np.maximum(decided - self.counted, 0)
        self.positives = np.minimum(seen + unseen, self.counted)
        most = np.where(weighted, decided, seen + pending)
        low, high = _count_interval(unseen, np.maximum(variance, 0))
        self.low = np.minimum(seen + low, self.positives)
        self.high = np.minimum(seen + high, np.minimum(most, self.counted))

        delay = sheet.nowcast.delay
        self.weighted = np.asarray(weighted.any(axis=0))
        self.positives_only = self._has(delay.positives_only)
        self.unidentified = (self._has(delay.never_labelled) | self.positives_only) & ~self.weighted
        # With a whole side unlabelled, the labelled figure says nothing about the real one.
        self.blind = self.unidentified & ((decided > 0) & (self.counted < 1)).any(axis=0)

    def basis(self) -> NDArray[np.str_]:
        """What each group's estimates rest on."""
        sheet = self.sheet
        return np.select(
            [
                self.weighted,
                self.positives_only,
                self.unidentified,
                sheet.total(sheet.pending) == 0,
                np.full(sheet.groups, sheet.nowcast.label_free),
            ],
            ["weighted", "positives_only", "unidentified", "observed", "label_free"],
            "delay_corrected",
        )

    def columns(self) -> Columns:
        sheet, costs = self.sheet, self.sheet.view.model.costs
        positive = sheet.positive + sheet.coming_positive
        negative = sheet.negative + sheet.coming_negative
        miss = ratio(sheet.by_side(positive, Sum.AMOUNT), sheet.by_side(positive), 1)[ALLOWED]
        error = calibration_error(sheet, TENTH_OF_CELL, positive, negative)
        reach = ratio(np.hypot(*(self.high - self.low)) / 2, self.counted.sum(axis=0))

        def cost(positives: Floats) -> Floats:
            false_alerts = self.counted[ALERTED] - positives[ALERTED]
            missed = miss * positives[ALLOWED]
            return np.asarray(costs.false_positive * false_alerts + costs.false_negative * missed)

        columns = {
            "ece_estimate": error,
            "ece_low": np.maximum(error - reach, 0),
            "ece_high": np.minimum(error + reach, 1),
            **self._interval("cost", cost, np.inf),
            **self._interval(
                "cost_per_1000",
                lambda positives: 1000 * ratio(cost(positives), self.counted.sum(axis=0)),
                np.inf,
            ),
        }
        everyone = self.counted + self.never_known
        for name, figure in RATES.items():
            own = self._interval(name, lambda some, of=figure: of(some, self.counted), 1)  # type: ignore[misc]
            # The extremes: on each side, all or none of those that never get a label are positive.
            corners = [
                figure(np.stack([allowed[ALLOWED], alerted[ALERTED]]), everyone)
                for allowed in (self.low, self.high + self.never_known)
                for alerted in (self.low, self.high + self.never_known)
            ]
            for end, bound in (("low", np.fmin.reduce(corners)), ("high", np.fmax.reduce(corners))):
                own[f"{name}_bound_{end}"] = bound
                own[f"{name}_{end}"] = np.where(self.unidentified, bound, own[f"{name}_{end}"])
            own[f"{name}_estimate"][self.blind | self.positives_only] = np.nan
            columns |= own
        return columns

    def _interval(self, name: str, figure: Figure, most: float) -> Columns:
        """The two sides' errors are independent, so their effects add as squares."""
        estimate = figure(self.positives)
        effects = np.zeros((2, 2, len(estimate)))
        for side in (ALLOWED, ALERTED):
            for end, count in enumerate((self.low, self.high)):
                moved = self.positives.copy()
                moved[side] = count[side]
                effects[side, end] = np.nan_to_num(figure(moved) - estimate)
        down, up = np.minimum(effects.min(axis=1), 0), np.maximum(effects.max(axis=1), 0)
        return {
            f"{name}_estimate": estimate,
            f"{name}_low": np.maximum(estimate - np.hypot(*down), 0),
            f"{name}_high": np.minimum(estimate + np.hypot(*up), most),
        }

    def _has(self, actions: Mask) -> Mask:
        return self.sheet.total(self.sheet.decided * actions[self.sheet.cells.action]) > 0


RATES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "positive_rate": lambda positives, counted: ratio(positives.sum(axis=0), counted.sum(axis=0)),
    "precision": lambda positives, counted: ratio(positives[ALERTED], counted[ALERTED]),
    "recall": lambda positives, _: ratio(positives[ALERTED], positives.sum(axis=0)),
}


def _count_interval(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Whole-number quantiles of a gamma distribution, by Wilson and Hilferty's cube."""
    relative = np.minimum(ratio(variance, 9 * mean**2, 0), 1 / 3)
    low, high = (
        mean * np.maximum(1 - relative + side * CONFIDENCE_SIGMAS * np.sqrt(relative), 0) ** 3
        for side in (-1, 1)
    )
    high = np.maximum(high, mean + CONFIDENCE_SIGMAS * np.sqrt(variance))
    return np.floor(low), np.maximum(np.rint(high), mean)
