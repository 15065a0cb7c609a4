"""Decisions with their labels so far, one row per hour, group, action and score cell."""

from dataclasses import dataclass

import numpy as np

from baserate.arrays import Floats, Ints
from baserate.config.time import HOUR
from baserate.counts.table import Grouping
from baserate.counts.timeline import HOURLY
from baserate.counts.views import Tally
from baserate.quality.delay import Delay
from baserate.quality.likelihood import residual_and_information


@dataclass(frozen=True)
class Cohorts:
    hour: Ints
    group: Ints
    action: Ints
    cell: Ints
    outcomes: Floats  # Decisions, negative labels, positive labels.
    age: Ints  # At the latest delivery of labels.
    # The chance that a negative's, and a positive's, label has come by now.
    negative_in: Floats
    positive_in: Floats

    @classmethod
    def of(cls, cells: Tally, group: Ints, delay: Delay, deliveries: Ints) -> "Cohorts":
        keys = HOURLY.pack(
            hour=cells.time // HOUR, segment=group, action=cells.action, cell=cells.bin
        )
        merged = Grouping(keys, cells.count, presorted=True).sum(
            np.eye(3).take(cells.outcome, axis=0)
        )
        hour, group, action, cell = (
            HOURLY.unpack(merged.keys, name) for name in ("hour", "segment", "action", "cell")
        )
        age = deliveries[action] - hour
        return cls(hour, group, action, cell, merged.sums, age, *delay.arrived_by(action, age))

    def score(self, chance: Floats) -> tuple[Floats, Floats]:
        """The likelihood's slope and expected curvature in each cohort's log odds."""
        return residual_and_information(chance, self.negative_in, self.positive_in, self.outcomes)
