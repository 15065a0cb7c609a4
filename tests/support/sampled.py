"""Decisions whose features go together, and whose embeddings have topics."""

import numpy as np
import pandas as pd
from scipy.special import expit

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

    def _some(self, share, first, end):
        inside = (self.day >= first) & (self.day < end)
        return np.flatnonzero(inside & (self.random.random(len(inside)) < share))

    def _around(self, centres):
        vectors = centres + 0.7 * self.random.normal(size=centres.shape)
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
