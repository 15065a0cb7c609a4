"""Run one benchmark. Its last line of output is its result, as JSON."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import live, rivals, shapes, sorts, stored, wide

CASES = {
    case.__name__.replace("_", "-"): case
    for case in (
        rivals.headline,
        rivals.river_loop,
        rivals.nannyml,
        shapes.shapes,
        sorts.sorts,
        stored.stored,
        stored.segments,
        live.latency,
        live.second_worker,
        live.restore,
        live.idle,
        live.year,
        wide.start_up,
        wide.without_broker,
        wide.with_broker,
    )
}
COMPILE = "from benchmarks.ways_in import compile_kernels; compile_kernels()"

parser = argparse.ArgumentParser(
    "python -m benchmarks",
    description=__doc__,
    epilog="\n".join(f"{name:16}{case.__doc__}" for name, case in CASES.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("case", nargs="?", choices=CASES, default="headline", metavar="CASE")
parser.add_argument("--decisions", type=int, help="in place of the case's own number")
parser.add_argument("--days", type=int, help="the event time that the decisions span")
parser.add_argument("--only", nargs="+", choices=shapes.AGAINST, help="the rows of `shapes` to run")
options = {name: value for name, value in vars(parser.parse_args()).items() if value}
subprocess.run([sys.executable, "-c", COMPILE], check=True)
with tempfile.TemporaryDirectory(prefix="baserate-bench-") as folder:
    print(json.dumps(CASES[options.pop("case")](Path(folder), **options)))
