"""Writes a snapshot in today's format: `python -m tests.engine.stored_formats`.

Run it once for each new format, and keep the earlier samples. Unlike a young folder of `serve`,
this evaluator has long dropped the hours of its reference.
"""

import tempfile
from pathlib import Path

from baserate.config import Config
from baserate.config.time import DAY
from baserate.demo.simulation import START, CovariateShift, Miscalibration, simulate
from baserate.engine import snapshot
from baserate.engine.evaluator import Evaluator
from baserate.events.parser import Parser
from baserate.join.join import Join

SAMPLES = Path(__file__).with_name("formats")
SAVED_ON, ENDS_ON = 48, 60


def stream_and_config():
    """Two shifts are open when it is saved. One then ends, and a third begins."""
    shifts = [
        Miscalibration(42, odds=5),
        CovariateShift(44, 52, deviations=2),
        CovariateShift(56, feature="amount", deviations=1.5),
    ]
    stream = simulate(
        ENDS_ON, 300, shifts=shifts, positive_rate=0.1, horizon_days=1, reference_days=7
    )
    model = stream.settings["models"]["fraud"] | {
        "segments": [],
        "features": {"distance_km": "numeric", "amount": "numeric"},
        "detail": "2d",
    }
    inputs = {"decisions": {"fields": {"amount": "features.amount"}}}
    return stream, Config.model_validate({"models": {"fraud": model}, "inputs": inputs})


def play(evaluator, stream, config, first_day, end_day):
    """A day at a time. The join is given the earlier days too, so that their labels find them."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        join, parser = Join(config, Path(folder)), Parser(config)
        for day in range(max(first_day - 2, 0), end_day):
            start = START + day * DAY
            for input in ("decisions", "labels"):
                table = getattr(stream, input)
                time = table["ts"].cast("int64").to_numpy()
                rows = table.filter((time >= start) & (time < start + DAY))
                changes = join.apply(parser.table(input, rows, input), 0).changes["fraud"]
                if day >= first_day:
                    evaluator.count(changes)
            lines += evaluator.advance(start + DAY, start) if day >= first_day else []
    return lines


if __name__ == "__main__":
    stream, config = stream_and_config()
    evaluator = Evaluator(config.classifiers["fraud"])
    for line in play(evaluator, stream, config, 0, SAVED_ON):
        print(line.at, line.summary)
    (SAMPLES / f"{snapshot.FORMAT}.snapshot").write_bytes(evaluator.snapshot())
