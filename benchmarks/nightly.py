"""What a night of `replay --state` costs as the history grows: `python -m benchmarks.nightly`."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from baserate.config.time import DAY
from baserate.demo.simulation import simulate
from baserate.runtime.process import folder_bytes

PER_DAY, HORIZON_DAYS = 5_000, 7
MEASURED_DAYS = (30, 90, 360)


def main() -> None:
    stream = simulate(MEASURED_DAYS[-1], PER_DAY, horizon_days=HORIZON_DAYS, reference_days=14)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "baserate.yaml").write_text(yaml.safe_dump(stream.settings))

        def cpu_seconds(first: int, end: int) -> float:
            command = [sys.executable, "-m", "baserate", "replay", "--config=baserate.yaml"]
            for input, table in (("decisions", stream.decisions), ("labels", stream.labels)):
                days = (table["ts"].cast(pa.int64()).to_numpy() - stream.start) // DAY
                rows = table.filter((days >= first) & (days < end))
                pq.write_table(rows, folder / f"{input}.parquet")
                command.append(f"--{input}={input}.parquet")
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([*command, "--state=state"], cwd=folder, check=True, capture_output=True)
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

        for done, day in zip((0, *MEASURED_DAYS), MEASURED_DAYS, strict=False):
            load = cpu_seconds(done, day - 2)
            cpu_seconds(day - 2, day - 1)
            print(
                f"night {day}: {cpu_seconds(day - 1, day):.1f} CPU-seconds, with a state of "
                f"{folder_bytes(folder / 'state') / 1e6:.0f} MB; loading days {done} to {day - 2} "
                f"took {load:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
