"""Other ways to notice a shift. Each gives its alarms at a range of settings, the keenest first."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from river import drift
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

# river is fed the means of this many rows, in their own standard deviations.
LOT = 50


@dataclass
class Log:
    """Times are in days. `usual` is a stretch of steady flow on which a peer may learn."""

    decisions: pd.DataFrame  # With `day`, `score`, `alerted`, `feature` and the final `label`.
    labels: pd.DataFrame  # The same columns and `known`, in the order in which they come.
    horizon: float
    usual: tuple[float, float]

    def inputs(self):
        """Each as a series by the day on which it is known."""
        decisions, labels = self.decisions.set_index("day"), self.labels.set_index("known")
        return {
            "scores": decisions["score"],
            "log odds": logit(decisions["score"]),
            "the feature": np.log(decisions["feature"] + 0.01),
            "errors": (labels["label"] != labels["alerted"]) * 1.0,
            "residuals": labels["label"] - labels["score"],
        }

    def standardised(self, series):
        """Less its usual mean at that hour of the day, in lots."""
        hour = pd.Series((series.index % 1 * 24).astype(int), series.index)
        usual = slice(*self.usual)
        left = series - hour.map(series.loc[usual].groupby(hour.loc[usual]).mean()).fillna(0)
        whole = len(left) // LOT * LOT
        means = left.to_numpy()[:whole].reshape(-1, LOT).mean(axis=1)
        lots = pd.Series(means, left.index[LOT - 1 : whole : LOT]).loc[self.usual[0] :]
        return lots / lots.loc[usual].std()


def river_alarms(log):
    detectors = {
        "ADWIN": [
            lambda delta=delta: drift.ADWIN(delta, clock=4) for delta in 10.0 ** -np.r_[0:8, 8:40:4]
        ],
        "Page-Hinkley": [
            lambda threshold=threshold: drift.PageHinkley(delta=0.25, threshold=threshold)
            for threshold in np.geomspace(8, 300, 16)
        ],
    }
    for input, series in log.inputs().items():
        lots = list(log.standardised(series).items())
        for name, settings in detectors.items():
            yield name, input, [_fed(make(), lots) for make in settings]


def _fed(detector, lots):
    alarms = []
    for day, value in lots:
        detector.update(value)
        if detector.drift_detected:
            alarms.append(day)
    return np.array(alarms)


def calibration_cusum(log):
    """Page's CUSUM of the log-likelihood ratio of a miscalibration against the scores."""
    matured = log.decisions.assign(known=log.decisions["day"] + log.horizon)
    for order, rows in (("labels as they come", log.labels), ("matured decisions", matured)):
        rows = rows[rows["known"].between(log.usual[0], log.decisions["day"].max())]
        scored, label, sums = logit(rows["score"].to_numpy()), rows["label"].to_numpy(), []
        for other in (scored + np.log(2), scored - np.log(2), 0.6 * scored - 0.8):
            ratio = np.log(
                np.where(label, expit(other) / expit(scored), expit(-other) / expit(-scored))
            )
            total = np.cumsum(ratio)
            sums.append(total - np.minimum.accumulate(np.minimum(total, 0)))
        yield "Calibration CUSUM", order, _crossings(rows["known"], np.max(sums, axis=0), 4, 400)


def matured_days(log):
    """ROC-AUC and the positive rate of the latest days that are past the horizon."""
    days = log.decisions.groupby(log.decisions["day"].astype(int))
    figures = pd.DataFrame(
        {
            "rate": days["label"].mean(),
            "area": {day: roc_auc_score(rows["label"], rows["score"]) for day, rows in days},
        }
    )
    usual = figures[figures.index < log.usual[1] - log.usual[0]]
    figures.index += 1 + log.horizon
    for length in (1, 3, 7):
        means = figures.rolling(length).mean().loc[: log.decisions["day"].max()].dropna()
        sigmas = ((means - usual.mean()) / usual.std()).abs().max(axis=1) * np.sqrt(length)
        yield "Matured days", f"{length} at a time", _crossings(sigmas.index, sigmas, 2, 20)


def _crossings(days, statistic, least, most):
    """The days on which it is over each threshold, having been under it the day before."""
    days, statistic, alarms = np.asarray(days), np.asarray(statistic), []
    for threshold in np.geomspace(least, most, 40):
        over = days[statistic > threshold]
        alarms.append(over[np.diff(over, prepend=-np.inf) > 1.5])
    return alarms


PEERS = [river_alarms, calibration_cusum, matured_days]
