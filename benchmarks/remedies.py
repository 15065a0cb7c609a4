"""How often `compare`'s paired intervals hold, and how much an audit beats random labels.

python -m benchmarks.remedies
"""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from baserate.config.model import Costs
from baserate.remedy.audit import chances, systematic_sample
from baserate.remedy.compare import GATE, judge
from baserate.remedy.paired import Pairs

COSTS = Costs(false_negative=9)
THRESHOLD = 0.1


def two_models(random, count, noises=(0.5, 0.9), centre=-5.5, spread=1.8):
    """Labels, and two models' scores, which see the true log odds through so much noise."""
    odds = random.normal(centre, spread, count)
    scores = [expit(odds + random.normal(0, noise, count)) for noise in noises]
    return random.random(count) < expit(odds), scores


def by_scikit_learn(labels, scores):
    alerts = scores >= THRESHOLD
    cost = COSTS.false_negative * (labels & ~alerts) + COSTS.false_positive * (alerts & ~labels)
    return {
        "roc_auc": roc_auc_score(labels, scores),
        "average_precision": average_precision_score(labels, scores),
        "recall": alerts[labels].mean(),
        "precision": labels[alerts].mean(),
        "cost_per_1000": 1000 * cost.mean(),
        "log_loss": log_loss(labels, scores),
    }


def paired(labels, scores, quiet_share=1.0):
    """As a monitor would, if it kept this share of the negatives that did not alert."""
    keys = np.arange(len(labels))

    def rows(score):
        chance = np.where(labels | (score >= THRESHOLD), 1, quiet_share)
        columns = {"key": keys, "score": score, "alert": 1 * (score >= THRESHOLD)}
        columns |= {"label": 1 * labels, "outcome": 1 * labels, "weight": 1 / chance}
        columns["is_final"] = np.ones(len(keys), bool)
        columns["in:0"] = pa.DictionaryArray.from_arrays(np.zeros(len(keys), np.int32), ["all"])
        return pa.table(columns).filter(keys < chance * len(keys))

    return list(Pairs.of(*map(rows, scores)).estimates(COSTS))


def coverage(count, repeats, quiet_share=1.0, population=4_000_000):
    """By metric, the share of 95% intervals that hold the change in a large population."""
    random = np.random.default_rng(count)
    labels, scores = two_models(random, population)
    before, after = (by_scikit_learn(labels, one) for one in scores)
    held = []
    for _ in range(repeats):
        rows = random.integers(population, size=count)
        for one in paired(labels[rows], [own[rows] for own in scores], quiet_share):
            [difference] = judge([one], GATE, 0)
            change = after[one.metric] - before[one.metric]
            held.append((one.metric, difference.change.low <= change <= difference.change.high))
    return pd.DataFrame(held).groupby(0)[1].mean()


def audits(spread, repeats, count=500, decisions=200_000, noise=0.0):
    """The mean estimate of the misses over their number, and its variance over that of a simple
    random sample. The model alerts on the top 1% of its scores."""
    random = np.random.default_rng(0)
    labels, [scores] = two_models(random, decisions, [noise], -4.6 - spread**2 / 2.4, spread)
    quiet = np.argsort(scores)[: decisions * 99 // 100]
    missed, chance = labels[quiet], chances(scores[quiet], np.ones(len(quiet)), count)
    estimates = []
    for _ in range(repeats):
        # Each audit has other labels' luck along the order of the scores, as another week's would.
        order = np.argsort(np.arange(len(quiet)) // 400 + random.random(len(quiet)))
        drawn = order[systematic_sample(chance[order], random.random())]
        estimates.append(missed[drawn] @ (1 / chance[drawn]))
    at_random = len(quiet) ** 2 * missed.var() / count * (1 - count / len(quiet))
    return {
        "roc_auc": roc_auc_score(labels, scores),
        "mean": np.mean(estimates) / missed.sum(),
        "variance": np.var(estimates) / at_random,
    }


if __name__ == "__main__":
    sizes = [(2_000, 1.0), (10_000, 1.0), (50_000, 1.0), (50_000, 0.05)]
    print(pd.DataFrame({size: coverage(size[0], 1_000, size[1]) for size in sizes}).round(3))
    models = [(1.5, 0.0), (2.0, 0.0), (2.5, 0.0), (3.0, 0.0), (2.5, 1.0)]
    print(pd.DataFrame({one: audits(one[0], 2_000, noise=one[1]) for one in models}).round(2))
