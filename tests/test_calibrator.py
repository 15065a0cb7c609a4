import subprocess
import sys

import pytest

from baserate.calibrator import Calibrator

TRIGGER = {"remedy": "recalibrate", "calibrator": {"x": [0, 500, 999], "y": [0, 0.1, 0.9]}}


def test_it_imports_nothing_but_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import baserate.calibrator;"
        "print(*sorted(name for name in set(sys.modules) - before"
        " if name.split('.')[0] not in {*sys.stdlib_module_names, 'numpy'}))"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert imported.split() == ["baserate", "baserate.calibrator"]


def test_it_maps_one_score_or_many_and_holds_its_ends():
    calibrator = Calibrator.from_trigger(TRIGGER)
    assert calibrator(250) == 0.05
    assert calibrator([-1, 500, 2_000]).tolist() == [0, 0.1, 0.9]


@pytest.mark.parametrize(
    "calibrator",
    [None, {"x": [0, 1], "y": [0]}, {"x": [1, 0], "y": [0, 1]}, {"x": [0, 1], "y": [0, 2]}],
)
def test_a_record_without_a_sound_calibrator_is_refused(calibrator):
    with pytest.raises(ValueError, match=r"calibrator|must"):
        Calibrator.from_trigger({"calibrator": calibrator})
