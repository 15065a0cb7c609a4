"""Time to alert on simulated shifts, beside peers that are held to the same false alarms.

python -m benchmarks.detection [--seeds 3]
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd

from baserate import Monitor
from baserate.demo.simulation import (
    START,
    ConceptShift,
    CovariateShift,
    Miscalibration,
    PriorShift,
    simulate,
)
from benchmarks.detection_peers import PEERS, Log

PER_DAY, REFERENCE_DAYS, QUIET_DAYS, PATIENCE_DAYS = 5_000, 21, 20, 12
ORIGIN, DAY = pd.Timestamp(START, unit="us", tz="UTC"), pd.Timedelta(days=1)
SHIFTS = {
    "prior x2": lambda day: PriorShift(day, odds=2),
    "prior x3, one region": lambda day: PriorShift(day, segment="region=us"),
    "feature +0.4 sd": lambda day: CovariateShift(day, deviations=0.4),
    "odds x2 at the same scores": lambda day: Miscalibration(day, odds=2),
    "ranking lost": ConceptShift,
}
# These leave the scores alone, so that only labels can tell.
NEED_LABELS = ["odds x2 at the same scores"]


@dataclass(frozen=True)
class World:
    horizon: int
    shifts: list[str]
    positives_first: bool = True  # Spread over the horizon; or else all labels come at its end.
    negatives_last: bool = False


OF_OUTCOMES = ["prior x2", "odds x2 at the same scores", "ranking lost"]
WORLDS = {
    "within 7 days": World(7, list(SHIFTS)),
    "all at 30 days": World(30, OF_OUTCOMES, positives_first=False, negatives_last=True),
    "positives first, negatives at 30 days": World(30, OF_OUTCOMES, negatives_last=True),
}


def trial(world, name, seed):
    """Each contender's alarms, by setting; the onset; and when a label could first have told."""
    random, quiet_from = np.random.default_rng(seed), world.horizon + REFERENCE_DAYS
    onset = quiet_from + QUIET_DAYS + random.uniform()
    shift, days = SHIFTS[name](onset), int(onset) + world.horizon + PATIENCE_DAYS
    stream = simulate(
        days, PER_DAY, shifts=[shift], seed=seed, label_negatives=True,
        horizon_days=world.horizon, reference_days=REFERENCE_DAYS,
    )  # fmt: skip
    rows = stream.truth.to_pandas()
    rows["day"] = (rows["ts"] - ORIGIN) / DAY
    rows["feature"] = stream.decisions.flatten()["features.distance_km"].to_numpy()
    early = np.where(rows["label"], world.positives_first, not world.negatives_last)
    rows["known"] = rows["day"] + world.horizon * np.where(
        early, random.beta(1.6, 3.2, len(rows)), 0.99
    )
    labels = rows[rows["known"] < days].sort_values("known")

    with Monitor(stream.config) as monitor:
        sent = labels[["id", "label"]].assign(ts=(ORIGIN + labels["known"] * DAY).dt.floor("s"))
        lines = monitor.add(stream.decisions, sent).alerts()
    opened = lines[lines["status"] == "firing"]
    own = ((pd.to_datetime(opened["at"], utc=True) - ORIGIN) / DAY).to_numpy()
    first = opened[own > onset].head(1)
    last = lines[lines["id"].isin(first["id"])].tail(1)
    log = Log(rows, labels, world.horizon, (world.horizon, quiet_from))
    alarms = {(peer, input): found for each in PEERS for peer, input, found in each(log)}
    told = labels["known"][labels["day"] > onset].min() if name in NEED_LABELS else onset
    return {
        "shift": name,
        "alarms": {("baserate", ""): [own]} | alarms,
        "quiet": (quiet_from, onset),
        "told": told,
        "named": [
            (said[["kind", "segment"]] == [shift.kind, shift.segment]).all(axis=1).sum()
            for said in (first, last)
        ],
    }


def false_alarms(trials, contender, setting):
    """Days with one."""
    return sum(
        len(
            {
                int(day)
                for day in one["alarms"][contender][setting]
                if one["quiet"][0] < day <= one["quiet"][1]
            }
        )
        for one in trials
    )


def compare(trials):
    """Each peer runs at its keenest with no more false alarms than baserate, or than one."""
    allowed, rows = max(false_alarms(trials, ("baserate", ""), 0), 1), []
    for contender, settings in trials[0]["alarms"].items():
        calm = (
            one for one in range(len(settings)) if false_alarms(trials, contender, one) <= allowed
        )
        if (setting := next(calm, None)) is None:
            continue
        for one in trials:
            alarms = one["alarms"][contender][setting]
            day = min(alarms[alarms > one["told"]], default=np.inf)
            rows.append((*contender, one["shift"], 24 * (day - one["told"])))
    table = pd.DataFrame(rows, columns=["detector", "input", "shift", "hours"])
    medians = table.groupby(["detector", "input", "shift"], sort=False)["hours"].median()
    return medians.groupby(["detector", "shift"], sort=False).min().unstack(sort=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds, ratios = parser.parse_args().seeds, []
    print("Median hours from the first event that could have told; each peer on its best input.")
    for labels, world in WORLDS.items():
        trials = [
            trial(world, name, 1_000 * (index + 1) + seed)
            for index, name in enumerate(world.shifts)
            for seed in range(seeds)
        ]
        table = compare(trials)
        ratios += list(table.loc["baserate"] / table.drop("baserate").min())
        first, last = np.sum([one["named"] for one in trials], axis=0)
        print(f"\nLabels {labels}\n{table.round(1).to_string()}")
        print(
            f"baserate: {false_alarms(trials, ('baserate', ''), 0)} false alarms in "
            f"{len(trials) * QUIET_DAYS} days; of {len(trials)} shifts, kind and segment right "
            f"in {first} first verdicts and {last} last ones."
        )
    print(f"\nGeometric mean of the ratios to the best peer: {np.exp(np.log(ratios).mean()):.2f}")


if __name__ == "__main__":
    main()
