"""`baserate.sorting` against numpy, on the keys that the join and the counts give it."""

import numpy as np

from baserate.counts.timeline import HOURLY
from baserate.sorting import number_keys, order_of, order_of_hashes
from benchmarks.meter import timed

TRIES = 15


def sorts(folder, decisions=100_000):
    """How many times quicker our sorts are than numpy's: the best of 15 tries of each."""
    random = np.random.default_rng(0)
    hashes = random.integers(1 << 64, size=decisions, dtype=np.uint64)
    ids = random.integers(decisions, size=decisions)

    def table_keys(hours, segments):
        limits = {"hour": hours, "segment": segments, "action": 2, "cell": 100}
        return HOURLY.pack(**{one: random.integers(limits[one], size=decisions) for one in limits})

    def stable(keys):
        return np.argsort(keys, kind="stable")

    def unique(keys):
        return np.unique(keys, return_inverse=True)

    races = {
        "order_of_hashes": (order_of_hashes, stable, hashes),
        "order_of": (order_of, stable, ids),
        "number_keys, dense": (number_keys, unique, table_keys(24, 8)),
        "number_keys, sparse": (number_keys, unique, table_keys(720, 10_000)),
    }
    result = {}
    for name, (ours, numpys, keys) in races.items():
        np.testing.assert_equal(ours(keys), numpys(keys))
        result[name] = round(_best(numpys, keys) / _best(ours, keys), 1)
    return result


def _best(sort, keys):
    return min(timed(lambda: sort(keys), 0).cpu_seconds for _ in range(TRIES))
