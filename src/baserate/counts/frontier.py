"""How far an input has come in time, unmoved by a stray record dated far from the rest."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from baserate.config.time import DAY

# The middle one of this many latest times is trusted, so up to 15 strays change nothing.
_KEPT = 31
# In a steady stream, a record this far beyond the others, in days and in usual gaps, is a stray.
_FAR = 2 * DAY
_FAR_GAPS = 20
# A handful of records has no usual gap, so there only a wild date is a stray.
_STEADY_RECORDS = 100
_FAR_FOR_FEW = 200 * DAY


@dataclass
class Frontier:
    """Depends on the set of times alone, not on their order or batching."""

    latest: list[int] = field(default_factory=list)
    seen: int = 0

    def add(self, times: NDArray[np.int64]) -> None:
        self.seen += len(times)
        if len(times) > _KEPT * _KEPT:  # A sample's latest rule out most of the rest, quickly.
            times = times[times >= np.sort(times[:: len(times) // _KEPT**2])[-_KEPT]]
        if len(times) > _KEPT:
            times = np.partition(times, -_KEPT)[-_KEPT:]
        self.latest = sorted([*self.latest, *times.tolist()])[-_KEPT:]

    def time(self, far: int = _FAR) -> int | None:
        if not self.latest:
            return None
        gaps = sorted(later - earlier for earlier, later in pairwise(self.latest))
        steady = self.seen >= _STEADY_RECORDS
        far = max(far, _FAR_GAPS * gaps[len(gaps) // 2] if steady else _FAR_FOR_FEW)
        trusted = self.latest[(len(self.latest) - 1) // 2 :]
        return next((one for one, later in pairwise(trusted) if later - one > far), trusted[-1])
