"""A period's joined, matured rows as a Parquet file."""

from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq

from baserate.advice.printing import say
from baserate.advice.row_files import replacing
from baserate.advice.selection import Selection, between, times
from baserate.config.time import DAY, format_duration
from baserate.errors import BaserateError

# The period is read in this many parts, which bounds the copies that are held at once.
_PARTS = 16


def export(selection: Selection, out: Path) -> None:
    (start, end), model = selection.span, selection.extent.model
    step = -(-(end - start) // (_PARTS * DAY)) * DAY
    count = positives = decisions = 0
    with replacing(out) as draft, ExitStack() as stack:
        writer = None
        for first in range(start // DAY * DAY, end, step):
            span = max(first, start), min(first + step, end)
            rows = selection.source.rows("export", selection.name, span)
            writer = writer or stack.enter_context(pq.ParquetWriter(draft, rows.schema))
            writer.write_table(rows)
            count += len(rows)
            positives += rows["label"].to_numpy().sum()
            decisions += rows["sample_weight"].to_numpy().sum()
        if not count:
            raise BaserateError(
                f"no decision {between(times(selection.span))} is past labels.horizon "
                f"({format_duration(model.labels.horizon)}) with a known outcome, and still kept"
            )
    say(f"Wrote {count:,} rows, {positives:,} of them positive, to {out}.")
    if round(decisions) > count:
        say(f"They are a sample of {decisions:,.0f} decisions: train with `sample_weight`.", "bold")
    if selection.extent.positives_only:
        say("Some actions only ever get positive labels, so their negatives are missing.", "yellow")
