"""The figures of the decisions since an onset, as they will turn out, beside the reference's."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Self

import numpy as np

from baserate.config.time import HOUR
from baserate.counts.bins import CELLS
from baserate.incidents.wording import figure, percent
from baserate.quality.amounts import fit_amounts
from baserate.quality.curves import Offsets
from baserate.quality.delay import last_deliveries
from baserate.quality.estimates import Estimates
from baserate.quality.nowcast import Nowcast, fit_steady
from baserate.quality.ranking import roc_auc_error
from baserate.quality.sheet import Sheet
from baserate.shift.outcomes.evidence import OutcomeEvidence
from baserate.shift.stats.estimate import Estimate

_SHOWN = {"recall": percent, "precision": percent, "cost_per_1000": figure}


@dataclass(frozen=True)
class Impact:
    usual: dict[str, float]
    # Each figure's `_estimate`, `_low` and `_high`, worked out as the daily rows' are.
    figures: dict[str, float]
    roc_auc: Estimate

    @classmethod
    def of(
        cls, evidence: OutcomeEvidence, start: int, segment: str, offset: Estimate | None
    ) -> Self:
        """Pending decisions follow the reference's curve, moved by `offset`; without one, a curve
        that is fitted on these hours alone."""
        view, reference, noise = evidence.step.view, evidence.reference, evidence.norm.noise
        index = reference.segments.indexes[segment]
        cells = view.cells(start * HOUR, view.clock + 1, int(reference.segments.codes[index]))
        curve = reference.log_odds[index]
        if offset is None:
            nowcast = fit_steady(view, reference.delay, cells, noise, curve)
        else:
            nowcast = Nowcast(
                reference.delay,
                last_deliveries(view, start * HOUR),
                curve[None] + offset.value,
                np.full((1, CELLS), min(offset.error, 1) ** 2),
                noise,
                actions=Offsets(reference.action_offsets, 0 * reference.action_offsets),
            )
        nowcast = replace(nowcast, amounts=fit_amounts(view))
        sheet = Sheet(view, nowcast, cells, np.zeros_like(cells.time), 1)
        area, estimates = float(sheet.roc_auc()[0]), Estimates(sheet)
        sizes = sheet.total(sheet.positive)[0], estimates.counted.sum() - estimates.positives.sum()
        return cls(
            reference.figures(segment, view.model.costs),
            {name: float(value[0]) for name, value in estimates.columns().items()},
            Estimate(area, roc_auc_error(area, *np.divide(sizes, noise.dispersion))),
        )

    @property
    def lost_area(self) -> Estimate:
        return Estimate(self.usual["roc_auc"] - self.roc_auc.value, self.roc_auc.error)

    @property
    def is_better(self) -> bool:
        """Whether recall and precision have both risen."""
        rates = ("recall", "precision")
        return all(self.figures[f"{name}_estimate"] > self.usual[name] for name in rates)

    @property
    def evidence(self) -> dict[str, float]:
        evidence: dict[str, float] = {}
        for name in self._stated:
            evidence |= {
                f"reference_{name}": self.usual[name],
                name: self.figures[f"{name}_estimate"],
            }
            evidence |= {key: self.figures[key] for key in (f"{name}_low", f"{name}_high")}
        return {name: value for name, value in evidence.items() if isfinite(value)}

    @property
    def sentence(self) -> str:
        parts = []
        for name in self._stated:
            show, subject = _SHOWN[name], name.replace("_per_1000", " per 1,000 decisions")
            value, low, high = (
                show(self.figures[f"{name}_{end}"]) for end in ("estimate", "low", "high")
            )
            doubt = f" ({low} to {high})" if low != high else ""
            was = f", from {show(self.usual[name])}" if isfinite(self.usual[name]) else ""
            parts.append(f"{subject} {value}{doubt}{was}")
        if not parts:
            return "Too few of these decisions get labels to say what it costs."
        return f"Once labelled, these decisions should show {'; '.join(parts)}."

    @property
    def _stated(self) -> list[str]:
        return [name for name in _SHOWN if isfinite(self.figures[f"{name}_estimate"])]
