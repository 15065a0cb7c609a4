"""What the fields' relations have lost, and which field is to blame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from baserate.arrays import Floats, Mask, ratio
from baserate.shift.signals.relations import Relations
from baserate.shift.stats.daily import DailyTest, Windows

# The least share of its strength that a field must lose; and the same if it or a partner drifts, as
# the seasons that move features bend their relations too.
_MIN_LOSS, _MIN_LOSS_IN_DRIFT = 0.15, 0.5
# The score leans on other features as traffic changes, so it must lose nearly all.
_MIN_LOSS_OF_SCORE = 0.75


@dataclass(frozen=True)
class Losses:
    """What the pairs have lost in some windows."""

    relations: Relations
    windows: Windows
    chance: float
    drifting: Mask  # By field.

    def _usable(self, left_out: Mask) -> Mask:
        """By window and pair: both its fields hold, and neither is left out."""
        holding = self._holding & ~left_out
        return np.asarray(holding[:, self.relations.pairs.ends].all(axis=2))

    def test(self, left_out: Mask) -> DailyTest:
        """Of the share of its pairs' strength that each field has lost."""
        relations, (lost, usual) = self.relations, self._by_field(left_out)
        whole = relations.usual @ self._touches
        # A pair's variance is about in proportion to its strength.
        error = ratio(relations.null.errors(self.windows), np.sqrt(usual * whole), np.inf)
        threshold, ends = relations.null.threshold(self.chance), relations.pairs.ends
        least = np.full(len(whole), _MIN_LOSS)
        least[ends[self.drifting[ends].any(axis=1)]] = _MIN_LOSS_IN_DRIFT
        least[-1] = _MIN_LOSS_OF_SCORE
        return DailyTest(self.windows, ratio(lost, usual, 0), error, threshold, least)

    def blame(self, left_out: Mask) -> Floats:
        """By field: how well one loss in all its pairs, and none elsewhere, fits. A partner of the
        guilty one has pairs that hold, or lacks some that broke. Its own with the score may hold,
        if the model is served the wrong values too."""
        both = self._by_field(left_out), self._by_field(np.append(left_out[:-1], True))
        fits = np.array([ratio(lost.clip(0) ** 2, usual, 0) for lost, usual in both])
        return np.asarray((fits * self.windows.sums.weight[:, None]).max(axis=(0, 1)))

    def partners(self, field: int, window: int, left_out: Mask) -> list[int]:
        """Those whose pairs with this field have broken, the greatest loss first."""
        pairs = self.relations.pairs
        own = np.flatnonzero(self._broken(field, window, left_out) & pairs.touches[:, field])
        own = own[np.argsort(-self._by_pair[window, own])]
        return [int(pairs.ends[one].sum()) - field for one in own]

    def cut_off(self, field: int, window: int, left_out: Mask) -> list[int]:
        """The fields that still go with this one's first partner, if they have lost all ties to the
        score while this one has not: a whole table is then on the wrong key."""
        pairs, partners = self.relations.pairs, self.partners(field, window, left_out)
        ends = pairs.ends[~self._broken(field, window, left_out)]
        graph = coo_array((np.ones(len(ends)), tuple(ends.T)), (len(pairs.fields),) * 2)
        groups = connected_components(graph, directed=False)[1]
        # A tie to the score alone is no proof, as the model may be served its wrong values.
        has_a_partner = field in ends[ends[:, 1] != len(groups) - 1]
        is_vouched_for = has_a_partner and groups[field] == groups[-1]
        if not (partners and is_vouched_for) or groups[partners[0]] == groups[-1]:
            return []
        return list(dict.fromkeys([partners[0], *np.flatnonzero(groups == groups[partners[0]])]))

    def _broken(self, field: int, window: int, left_out: Mask) -> Mask:
        """By pair: it has lost half as large a share as this field has."""
        share = self.test(left_out).effect[window, field]
        has_lost = self._by_pair[window] > share / 2 * self.relations.usual
        return np.asarray(has_lost & self._usable(left_out)[window])

    @cached_property
    def _by_pair(self) -> Floats:
        return self.relations.usual - self.relations.pairs.strengths(self.windows.sums)

    @cached_property
    def _holding(self) -> Mask:
        return self.relations.pairs.holding(self.windows.sums)

    @cached_property
    def _touches(self) -> Floats:
        return self.relations.pairs.touches.astype(np.float64)

    def _by_field(self, left_out: Mask) -> tuple[Floats, Floats]:
        usable = self._usable(left_out)
        lost, usual = self._by_pair * usable, self.relations.usual * usable
        return lost @ self._touches, usual @ self._touches
