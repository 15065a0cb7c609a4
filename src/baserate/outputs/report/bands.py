"""A figure over time, and the band in which it normally lies."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from baserate.config.time import DAY
from baserate.engine.figures import Figures
from baserate.engine.trends import Grid
from baserate.outputs.report.incidents import Incident

Values: TypeAlias = "pd.Series[float]"

# Fewer normal periods than this, beyond one for each phase of the cycle, give no band.
_LEAST_NORMAL = 4


@dataclass(frozen=True)
class Signal:
    title: str
    values: Values
    is_share: bool = False
    cycle: int = DAY  # Counts follow the week too.
    awaits_labels: bool = False


@dataclass(frozen=True)
class Banded:
    signal: Signal
    grid: Grid
    low: Values
    high: Values
    normal: Values  # What the band is drawn from.
    limit: float | None = None

    def departure(self, incident: Incident) -> float:
        """How far it lay from the band's middle while the incident lasted, in widths of that."""
        onset = incident.onset - timedelta(microseconds=self.grid.step // 2)
        gap = (self.signal.values - (self.low + self.high) / 2).abs()
        during = gap.truncate(onset, incident.end and max(onset, incident.end))
        return float(np.nan_to_num(during.mean() / max((self.high - self.low).mean(), 1e-9)))


def with_band(figures: Figures, incident: Incident, signal: Signal, shown: Grid) -> Banded:
    """Normal is the reference where enough of it is kept, or else what came before the onset."""
    values, step = signal.values.reindex(shown.index), timedelta(microseconds=shown.step)
    normal = values.truncate(after=incident.onset - step).dropna()
    if reference := figures.status.reference_period:
        within = signal.values.truncate(reference[0]).dropna()
        within = within.truncate(after=min(reference[1], incident.onset) - step)
        normal = within if len(within) > max(len(normal) // 2, _LEAST_NORMAL) else normal
    low, high = normal_band(normal, shown, signal.cycle)
    low = low.clip(lower=0) if values.min() >= 0 else low
    high = high.clip(upper=1) if signal.is_share else high
    return Banded(replace(signal, values=values), shown, low, high, normal)


def normal_band(normal: Values, grid: Grid, cycle: int) -> tuple[Values, Values]:
    """Where 95% of further periods would lie, each against those at the same point of the cycle.

    It is a prediction interval about each phase's mean, with a pooled variance. A cycle that has
    not come round twice gives way to the day, and then to none.
    """
    starts = pd.DatetimeIndex(normal.index).as_unit("us").astype("int64").to_numpy()
    for length in (cycle, DAY, grid.step):
        groups, phase = normal.groupby(starts % length), pd.Series(grid.starts % length, grid.index)
        if (freedom := len(normal) - groups.ngroups) >= max(groups.ngroups, _LEAST_NORMAL):
            variance = ((normal - groups.transform("mean")) ** 2).sum() / freedom
            reach = stdtrit(freedom, 0.975) * np.sqrt(variance * (1 + 1 / phase.map(groups.size())))
            return phase.map(groups.mean()) - reach, phase.map(groups.mean()) + reach
    undefined = pd.Series(np.nan, grid.index)
    return undefined, undefined
