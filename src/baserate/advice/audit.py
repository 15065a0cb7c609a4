"""An audit as a file to fill in, and its result."""

from pathlib import Path

import pyarrow.parquet as pq

from baserate.advice.printing import Result, percent, print_table, say
from baserate.advice.row_files import replacing, write_csv
from baserate.advice.selection import Selection, between
from baserate.events.tickets import ANSWER, TICKET


def draw(selection: Selection, count: int, out: Path) -> None:
    rows = selection.source.rows("audit", selection.name, selection.span, count)
    with replacing(out) as draft:
        (pq.write_table if out.suffix == ".parquet" else write_csv)(rows, draft)
    first, last = (rows["ts"][index].as_py() for index in (0, -1))
    say(f"Wrote {len(rows):,} decisions of {first:%Y-%m-%d} to {last:%Y-%m-%d} to {out}.")
    if len(rows) < count:
        say("There are no more to choose from.", "yellow")
    due = (rows.schema.metadata or {}).get(b"due")
    say(
        f"Fill in every `{ANSWER}`, keep `{TICKET}` as it is, and send the file as labels"
        f"{f' before {due.decode()}' if due else ''}. `baserate audit --result` then gives recall."
    )


def show(result: Result) -> None:
    say(f"{result['model']}, {between(result['window'])}, weighted by its audit", "bold")
    print_table(
        ["", "estimate", "95% from", "to"],
        [
            [name, *(percent(result[f"{name}_{part}"]) for part in ("estimate", "low", "high"))]
            for name in ("recall", "precision", "positive_rate")
        ],
    )
