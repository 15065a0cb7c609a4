import numpy as np
import pandas as pd
import pytest

from baserate import Monitor
from baserate.demo.simulation import simulate

# Each character that HTML, Plotly, PromQL or the text format gives a meaning to.
AWKWARD = '</script><img src=x onerror=alert(1)> "it\'s" \\d{2} $1 東京'
SHOPS = 300


@pytest.fixture(scope="session")
def awkward():
    return AWKWARD


@pytest.fixture(scope="session")
def monitor():
    """Many segments, one of them awkwardly named, a null feature, an orphan and an incident."""
    stream = simulate(days=14, per_day=1_500, horizon_days=2, reference_days=7)
    decisions = stream.decisions.flatten().to_pandas().rename(columns=lambda c: c.split(".")[-1])
    decisions["region"] = decisions["region"].replace("apac", AWKWARD)
    decisions["device"] = decisions["device"].replace("web", AWKWARD)
    draws = np.random.default_rng(0).random(len(decisions))
    decisions["shop"] = (draws**3 * SHOPS).astype(int).astype(str)
    labels = stream.labels.to_pandas()
    labels = pd.concat([labels[:1].assign(id="never decided"), labels], ignore_index=True)
    model = stream.settings["models"]["fraud"]
    model["segments"].append("shop")
    model["features"]["never_sent"] = "numeric"
    model["rules"] = [{"when": "decisions > 0", "segment": f"region={AWKWARD}"}]
    with Monitor(stream.settings) as monitor:
        yield monitor.add(decisions, labels)


@pytest.fixture(scope="session")
def figures(monitor):
    return {"fraud": monitor.figures("fraud")}


@pytest.fixture(scope="session")
def page(monitor):
    return monitor.report()
