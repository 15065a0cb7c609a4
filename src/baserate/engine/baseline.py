"""What an explanation sets a period against: the reference, or another period."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from baserate.arrays import Floats
from baserate.counts.bins import CELL_LOG_ODDS
from baserate.counts.rows import MAX_ACTIONS
from baserate.counts.views import View
from baserate.quality.decomposition import Profile
from baserate.quality.delay import Delay, fit_delay
from baserate.quality.nowcast import LabelNoise, fit_steady
from baserate.quality.sheet import Sheet
from baserate.shift.reference import Reference
from baserate.slices.studies import Expectation, Span


@dataclass(frozen=True)
class Baseline:
    usual: Expectation
    # Of one segment. A validation file has none: its actions were not the live policy's.
    profile: Profile | None

    @classmethod
    def of_reference(cls, reference: Reference, segment: str) -> Self:
        index, usual = reference.segments.indexes.get(segment), reference.usual
        if index is None or reference.from_file:
            return cls(reference.expectation, None)
        profile = Profile.of(
            reference.scores.decisions[index],
            reference.log_odds[index],
            usual.decisions[index],
            usual.positives[index],
            float(usual.miss_amount[index]),
        )
        return cls(reference.expectation, profile)

    @classmethod
    def of_period(cls, view: View, span: Span, segment: str, noise: LabelNoise) -> Self:
        cells = view.cells(*span, 0)
        delay = fit_delay(view, cells, *span)
        curve = fit_steady(view, delay, cells, noise)
        offsets = curve.actions.of(np.arange(MAX_ACTIONS))[0]
        usual = Expectation(span, curve.log_odds[0], offsets, delay)
        return cls(usual, profile_of(view, span, segment, delay, noise))


def profile_of(
    view: View,
    span: Span,
    segment: str,
    delay: Delay,
    noise: LabelNoise,
    log_odds: Floats = CELL_LOG_ODDS,
) -> Profile | None:
    """Pending decisions follow a curve that is fitted on this period, starting from `log_odds`."""
    cells = view.cells(*span, view.counts.vocabulary.segments.codes[segment])
    if not len(cells.time):
        return None
    nowcast = fit_steady(view, delay, cells, noise, log_odds)
    return Profile.of_sheet(Sheet(view, nowcast, cells, np.zeros_like(cells.time), 1))
