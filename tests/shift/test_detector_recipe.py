import re
from dataclasses import field, make_dataclass
from pathlib import Path

from baserate import Monitor
from baserate.shift.detectors import Detectors
from tests.support.traffic import incidents, traffic


def test_the_manuals_detector_needs_only_its_place_in_the_list():
    page, defined = Path(__file__).parents[2] / "docs" / "detectors.md", {"__name__": "builtins"}
    exec(re.search(r"```python\n(.*?)```", page.read_text(), re.S)[1], defined)
    burst = ("burst", object, field(default_factory=defined["BurstDetector"]))
    flow = traffic(6, 3_000, reference_days=4)
    flow.decisions.loc[flow.between(5.5, 5.52), "action"] = "review"
    with Monitor({"models": {"fraud": flow.model}}) as monitor:
        judge = monitor.figures("fraud")._state.judge
        judge.detectors = make_dataclass("More", [burst], bases=(Detectors,))()
        found = incidents(monitor.add(flow.decisions, flow.labels))
    (own,) = found[found["summary"].str.startswith("An hour had")].itertuples()
    assert 5.5 < own.opened < own.closed < 5.6
