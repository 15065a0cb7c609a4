"""How far an input has come in time, unmoved by records dated far from the rest."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from baserate.arrays import Ints
from baserate.config.time import DAY

# The middle one of this many latest times is trusted, so up to 15 strays change nothing.
_KEPT = 31
# In a steady stream, a record this far beyond the others, in days and in usual gaps, is a stray.
_FAR = 2 * DAY
_FAR_GAPS = 20
# A handful of records has no usual gap, so there only a wild date is a stray.
_STEADY_RECORDS = 100
_FAR_FOR_FEW = 200 * DAY
# More strays are told by their share. The records beyond a gap are believed once they are this
# share of those that the gap would have held, or of all. A stream that resumes soon gets there.
_TELLING_SHARE = 0.05
# No stream pauses this long, so only a majority is believed beyond it.
_WILD_GAP = 5 * 365 * DAY
_MAX_CLUSTERS = 10_000
# For a frontier that is saved with each commit, as with a worker's offsets, which have 4 KB.
FEW_CLUSTERS = 16


class Cluster(NamedTuple):
    """Times with no gap over `_FAR` between them, or several such that were all believed."""

    first: int
    last: int
    size: int


@dataclass
class Frontier:
    """Depends on the set of times alone, not on their order or batching, up to `max_clusters`."""

    latest: list[int] = field(default_factory=list)
    seen: int = 0
    clusters: list[Cluster] = field(default_factory=list)
    live_until: int = 0

    def add(self, times: Ints, max_clusters: int = _MAX_CLUSTERS) -> None:
        if not len(times):
            return
        if not self.clusters and (time := self.time()) is not None:  # Format 1 had none.
            self.clusters = [Cluster(time, time, self.seen)]
        self.clusters = _pruned(_united([*self.clusters, *_clusters_of(times)]), max_clusters)
        self.seen += len(times)
        if len(times) > _KEPT * _KEPT:  # A sample's latest rule out most of the rest, quickly.
            times = times[times >= np.sort(times[:: len(times) // _KEPT**2])[-_KEPT]]
        if len(times) > _KEPT:
            times = np.partition(times, -_KEPT)[-_KEPT:]
        self.latest = sorted([*self.latest, *times.tolist()])[-_KEPT:]

    def vouch(self, now: int) -> None:
        """Records that are dated as they arrive are live traffic, whatever history came first."""
        if self.latest and abs(now - self.latest[-1]) < DAY:
            self.live_until = self.latest[-1]

    def time(self) -> int | None:
        if not self.latest:
            return None
        gaps = sorted(later - earlier for earlier, later in pairwise(self.latest))
        steady = self.seen >= _STEADY_RECORDS
        far = max(_FAR, _FAR_GAPS * gaps[len(gaps) // 2] if steady else _FAR_FOR_FEW)
        trusted = self.latest[(len(self.latest) - 1) // 2 :]
        time = next((one for one, later in pairwise(trusted) if later - one > far), trusted[-1])
        if len(self.clusters) < 2:
            return time
        believed = self.clusters[_last_believed(self.clusters)].last
        return min(time, max(believed, self.live_until or believed))


def _clusters_of(times: Ints) -> list[Cluster]:
    first, last = int(times.min()), int(times.max())
    if last - first <= _FAR:
        return [Cluster(first, last, len(times))]
    times = np.sort(times)
    starts = np.append(0, np.flatnonzero(np.diff(times) > _FAR) + 1)
    ends = np.append(starts[1:], len(times))
    columns = (times[starts], times[ends - 1], ends - starts)
    return list(map(Cluster, *(column.tolist() for column in columns)))


def _united(clusters: list[Cluster], within: int = _FAR) -> list[Cluster]:
    united: list[Cluster] = []
    for one in sorted(clusters):
        if united and one.first - (earlier := united[-1]).last <= within:
            united[-1] = Cluster(
                earlier.first, max(earlier.last, one.last), earlier.size + one.size
            )
        else:
            united.append(one)
    return united


def _last_believed(clusters: list[Cluster]) -> int:
    """Goes outwards from the median record's cluster, until too few records lie beyond a gap."""
    before = np.cumsum([0, *(one.size for one in clusters)]).tolist()
    total = before[-1]
    middle = int(np.searchsorted(before, total / 2, side="right")) - 1
    for index in range(middle, len(clusters) - 1):
        last, beyond = clusters[index].last, total - before[index + 1]
        gap = clusters[index + 1].first - last
        rate = (before[index + 1] - before[middle]) / max(DAY, last - clusters[middle].first)
        if gap > _WILD_GAP or beyond < _TELLING_SHARE * min(total, rate * gap):
            return index
    return len(clusters) - 1


def _pruned(clusters: list[Cluster], limit: int) -> list[Cluster]:
    """Closes the narrowest gaps between those believed, and drops the least and furthest strays."""
    if len(clusters) <= limit:
        return clusters
    mirrored = [Cluster(-one.last, -one.first, one.size) for one in reversed(clusters)]
    first, end = len(clusters) - 1 - _last_believed(mirrored), _last_believed(clusters) + 1
    room, body = limit // 2, clusters[first:end]
    if len(body) > room:
        body = _united(body, sorted(b.first - a.last for a, b in pairwise(body))[-room])
    # The nearest one ahead is where a stream that has paused will resume.
    strays = [*clusters[:first], *clusters[end + 1 :]]
    strays.sort(key=lambda one: (-one.size, abs(one.first - body[-1].last)))
    return sorted([*body, *clusters[end : end + 1], *strays[: room - 1]])
