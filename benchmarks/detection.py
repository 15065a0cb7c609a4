"""False alarms and time to alert on simulated shifts, beside river's detectors at their defaults.

python -m benchmarks.detection [--seeds 3]
"""

import argparse

import numpy as np
import pandas as pd
from river import drift

from baserate import Monitor
from baserate.config.time import DAY
from baserate.demo.simulation import (
    ConceptShift,
    CovariateShift,
    Miscalibration,
    PriorShift,
    simulate,
)

DAYS, PER_DAY, REFERENCE_DAYS, HORIZON_DAYS = 50, 10_000, 21, 7
FIRST_ONSET = 40
SHIFTS = {
    "prior x2": lambda day: PriorShift(day, odds=2),
    "prior x3, one region": lambda day: PriorShift(day, segment="region=us"),
    "feature +0.4 sd": lambda day: CovariateShift(day, deviations=0.4),
    "odds x2 at the same scores": lambda day: Miscalibration(day, odds=2),
    "ranking lost": ConceptShift,
}


def in_days(stream, times):
    return (pd.Series(times).astype("datetime64[us, UTC]").astype("int64") - stream.start) / DAY


def baserate_alarms(stream):
    """The day on which each incident opened, with the kind and segment that it settled on."""
    with Monitor(stream.config) as monitor:
        lines = monitor.add(stream.decisions, stream.labels).alerts()
    return [
        (in_days(stream, own["at"]).iloc[0], (own["kind"].iloc[-1], own["segment"].iloc[-1]))
        for _, own in lines.groupby("id", sort=False)
    ]


def on_scores(detector, hourly=False):
    def alarms(stream):
        truth = stream.truth.to_pandas()
        series = truth["score"].set_axis(in_days(stream, truth["ts"]))
        if hourly:
            series = series.groupby(np.ceil(series.index * 24) / 24).mean()
        return fed(detector(), series)

    return alarms


def on_errors(detector):
    def alarms(stream):
        alerted = stream.truth.to_pandas().set_index("id")["alerted"]
        labels = stream.labels.to_pandas()
        wrong = labels["label"] != alerted[labels["id"]].to_numpy()
        return fed(detector(), wrong.astype(int).set_axis(in_days(stream, labels["ts"])))

    return alarms


def fed(detector, series):
    alarms = []
    for day, value in series.items():
        detector.update(value)
        if detector.drift_detected:
            alarms.append((day, None))
    return alarms


CONTENDERS = {
    "baserate": baserate_alarms,
    "ADWIN on scores": on_scores(drift.ADWIN),
    "Page-Hinkley on scores": on_scores(drift.PageHinkley),
    "KSWIN on hourly mean scores": on_scores(lambda: drift.KSWIN(seed=0), hourly=True),
    "ADWIN on errors as labels come": on_errors(drift.ADWIN),
    "DDM on errors as labels come": on_errors(drift.binary.DDM),
}


def trial(name, seed):
    onset = FIRST_ONSET + np.random.default_rng(seed).uniform(0, 1)
    shift = SHIFTS[name](onset)
    stream = simulate(
        DAYS,
        PER_DAY,
        shifts=[shift],
        seed=seed,
        horizon_days=HORIZON_DAYS,
        reference_days=REFERENCE_DAYS,
    )
    for contender, alarms_of in CONTENDERS.items():
        alarms = alarms_of(stream)
        day, verdict = next((one for one in alarms if one[0] > onset), (np.inf, None))
        yield {
            "detector": contender,
            "shift": name,
            "false_days": len({int(day) for day, _ in alarms if REFERENCE_DAYS < day <= onset}),
            "quiet_days": onset - REFERENCE_DAYS,
            "hours": 24 * (day - onset),
            "named": verdict == (shift.kind, shift.segment),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    rows = pd.DataFrame(
        row
        for index, name in enumerate(SHIFTS)
        for seed in range(seeds)
        for row in trial(name, 1_000 * (index + 1) + seed)
    )
    totals = rows.groupby("detector", sort=False)[["false_days", "quiet_days", "named"]].sum()
    table = rows.pivot_table("hours", "detector", "shift", "median", sort=False)
    table.insert(0, "false alarm days in 30", 30 * totals["false_days"] / totals["quiet_days"])
    table["kind and segment right"] = totals["named"].astype(str) + f" of {seeds * len(SHIFTS)}"
    print("Median hours to the first alarm after each shift; inf is none in nine days.")
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
