"""From a shift to its trigger, and from the applied calibrator to the end of the incident."""

import pandas as pd
import pytest

from baserate import Calibrator, Monitor
from baserate.config.time import to_datetime
from baserate.demo.simulation import PriorShift, simulate


def test_a_triggers_calibrator_restores_calibration_and_ends_the_incident():
    stream = simulate(44, 6_000, shifts=[PriorShift(24)], horizon_days=3, reference_days=18)
    decisions = stream.decisions.to_pandas().assign(calibrator_version="none")
    labels, deployed = stream.labels.to_pandas(), to_datetime(stream.time_of(33))
    with Monitor(stream.config) as monitor:
        monitor.add(decisions[decisions["ts"] < deployed], labels[labels["ts"] < deployed])
        (trigger,) = monitor.triggers().to_dict("records")
        assert (trigger["remedy"], trigger["calibrator_version"]) == ("recalibrate", "none")

        later = decisions[decisions["ts"] >= deployed]
        mended = Calibrator.from_trigger(trigger)(later["score"].to_numpy())
        assert ((mended >= trigger["threshold"]) == (later["action"] == "review")).all()
        later = later.assign(score=mended, calibrator_version="c1")
        monitor.add(later, labels[labels["ts"] >= deployed])
        daily, alerts = monitor.daily().query("segment == 'all'"), monitor.alerts()
        assert len(monitor.triggers()) == 1

    def observed_over_scored(first_day, last_day):
        days = daily[first_day:last_day]
        return days["positive_rate"].mean() / days["mean_score"].mean()

    assert observed_over_scored(24, 33) > 1.5
    assert observed_over_scored(33, 40) == pytest.approx(1, abs=0.08)
    last = alerts[alerts["id"] == trigger["incident"]].iloc[-1]
    assert last["status"] == "resolved"
    assert "The fix worked" in last["impact"]
    assert pd.Timestamp(deployed) < last["at"]
    assert alerts.groupby("id", sort=False)["kind"].last().tolist() == [
        "prior_shift",
        "version_changed",
    ]
