"""Writes the sample of today's state format: `python -m tests.serve.stored_formats`.

Run it once for each new format, and keep the earlier samples.
"""

import json
import shutil
import tempfile
from pathlib import Path

from baserate.demo.simulation import CovariateShift, simulate
from baserate.runtime.embedded.journal import FORMAT
from tests.serve.driving import Driver, in_turns

SAMPLES = Path(__file__).with_name("formats")


def write_sample():
    """A folder as a crash leaves it: a checkpoint, steps after it, and a post that none reached."""
    shifts = [CovariateShift(5, deviations=3)]
    stream = simulate(8, 150, shifts=shifts, positive_rate=0.1, horizon_days=1, reference_days=4)
    settings = stream.settings
    settings["models"]["fraud"] |= {
        "segments": ["product"],
        "features": {"distance_km": "numeric", "device": "categorical"},
    }
    posts = list(in_turns(stream))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with Driver(settings, scratch / "running") as driver:
            driver.play(posts[:-3])
        with Driver(settings, scratch / "running") as driver:
            driver.play(posts[-3:-1])
            driver.post(*posts[-1])
            data = driver.crash_image(scratch / "sample" / "data")
        (data / "state.sqlite-shm").unlink()
        labelled = stream.labels["label"].to_numpy()
        facts = {
            "settings": settings,
            "decisions": len(stream.decisions),
            "positives": int(labelled.sum()),
            "last_id": stream.decisions["id"][-1].as_py(),
            "last_time": stream.decisions["ts"][-1].as_py().isoformat(),
        }
        (data.parent / "facts.json").write_text(json.dumps(facts))
        return shutil.make_archive(SAMPLES / str(FORMAT), "xztar", data.parent)


if __name__ == "__main__":
    print(write_sample())
