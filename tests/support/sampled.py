"""Decisions whose features go together, and whose embeddings have topics."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from baserate.config.time import DAY
from baserate.events.rows import TEXT
from baserate.events.values.embeddings import read_embeddings
from tests.support.traffic import ORIGIN

MODEL = {
    "threshold": 0.3,
    "labels": {"horizon": "1d", "missing": "unknown"},
    "reference": {"first": "8d"},
}
_TOPICS = 12


class Rows:
    """`a`, `b` and `c` share a factor, and make the score. `shop` goes with `town` and `price`."""

    def __init__(self, days, per_day, seed=0, width=0):
        self.random = random = np.random.default_rng(seed)
        self.day = np.sort(random.uniform(0, days, count := days * per_day))
        factor, shop = random.normal(size=count), random.integers(0, 12, count)
        self.columns = {name: factor + random.normal(size=count) for name in "abc"}
        town = np.where(random.random(count) < 0.6, shop % 4, random.integers(0, 4, count))
        self.columns |= {
            "d": random.normal(size=count),
            "price": shop % 3 + random.normal(size=count),
        }
        self.features = dict.fromkeys(self.columns, "numeric")
        self.features |= {"shop": "categorical", "town": "categorical"}
        self.columns |= {"shop": shop.astype(str), "town": town.astype(str)}
        self.columns["score"] = expit(sum(self.columns[name] for name in "abc") / 3 - 3)
        self.columns["label"] = (random.random(count) < self.columns["score"]).astype(int)
        if width:
            self._centres = np.random.default_rng(width).normal(size=(_TOPICS, width))
            self.columns["text"] = self._around(self._centres[random.integers(0, _TOPICS, count)])
            self.features["text"], self.is_new = "embedding", np.zeros(count, bool)

    def misjoin(self, names, first, end=np.inf, share=1.0):
        """One column, or a list of them that stay together."""
        wrong = self._some(share, first, end)
        others = self.random.permutation(wrong)
        for name in np.atleast_1d(names):
            self.columns[name][wrong] = self.columns[name][others]
        return self

    def new_topic(self, share, first, end=np.inf):
        new, centre = self._some(share, first, end), self.random.normal(size=self._centres.shape[1])
        self.columns["text"][new] = self._around(np.tile(centre, (len(new), 1)))
        self.is_new[new] = True
        return self

    def table(self):
        times = (ORIGIN + pd.to_timedelta(self.day, "D")).floor("s")
        columns = {name: list(one) if name == "text" else one for name, one in self.columns.items()}
        return pd.DataFrame({"id": np.arange(len(times)), "ts": times} | columns)

    def repeated(self, times):
        """Each customer comes back, looking the same."""
        rows = np.repeat(np.arange(len(self.day)), self.random.geometric(1 / times, len(self.day)))
        self.day, self.columns = (
            self.day[rows],
            {name: one[rows] for name, one in self.columns.items()},
        )
        return self

    def sampled(self, first, end):
        """These days' rows, as a sample that has lost none gives them."""
        keys = np.random.default_rng(0).integers(0, 2**64, len(self.day), np.uint64)
        columns = {"key": keys, "ts": (self.day * DAY).astype(int), "weight": np.ones(len(keys))}
        columns["score"] = self.columns["score"]
        for name, kind in self.features.items():
            values = self.columns[name]
            if kind == "embedding":
                vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
                columns[f"embedding:{name}"] = read_embeddings(vectors)[0]
            else:
                type = pa.float32() if kind == "numeric" else TEXT
                columns[f"feature:{name}"] = pa.array(values.tolist(), type)
        return pa.table(columns).filter((self.day >= first) & (self.day < end))

    def _some(self, share, first, end):
        inside = (self.day >= first) & (self.day < end)
        return np.flatnonzero(inside & (self.random.random(len(inside)) < share))

    def _around(self, centres):
        vectors = centres + 0.7 * self.random.normal(size=centres.shape)
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
