"""Posts' bodies as batches. A parse has a fixed cost, so small posts that queue up share one."""

import re
import zlib
from dataclasses import replace

import numpy as np

from baserate.config.inputs import ROW
from baserate.errors import BaserateError
from baserate.events.formats.streams import BETWEEN_OBJECTS
from baserate.events.parser import Parser
from baserate.events.rows import Batch
from baserate.runtime.http.ingest import Receipt, Upload

# Up to about here, a parse's fixed cost outweighs that of the records.
_SMALL_BYTES = 64 << 10
# Text that reads as a CSV header with no rows, but is none: an unended line, or bare words.
_STRAY_TEXT = re.compile(rb'(?:\xef\xbb\xbf)?[\w"][^\r\n]*|\w[\w ]*+\s*')


def can_share(parser: Parser, upload: Upload) -> bool:
    """Whether it is plainly JSON Lines, and reads the same after other posts' lines."""
    settings, body = parser.settings(upload.input), upload.body
    return (
        len(body) < _SMALL_BYTES
        and body.startswith(b'{"')
        and b"\r" not in body
        and not BETWEEN_OBJECTS.search(body)
        and not upload.content_type.lower().startswith(("text/csv", "text/tab"))
        and settings.encoding == "utf-8"
        and settings.fields.id != ROW
    )


def parse(parser: Parser, uploads: list[Upload], now: int) -> tuple[Batch, list[Receipt]]:
    """One post of any kind, or several to one input that `can_share`."""
    input, body, content_type = uploads[0]
    lines_before = [0]
    if len(uploads) > 1:
        body, content_type = b"\n".join(upload.body for upload in uploads), "application/json"
        lines_before += np.cumsum([one.body.count(b"\n") + 1 for one in uploads[:-1]]).tolist()
    # Named by its content, so that rows without ids get the same ones when it is sent again.
    batch = parser.upload(input, body, content_type, f"post {zlib.crc32(body):08x}", now)

    accepted = batch.accepted(input)
    if not (len(accepted) or batch.rejected) and _STRAY_TEXT.fullmatch(body):
        raise BaserateError(
            "the body is one line of text, with no record in it; to keep a file's line breaks, "
            "send it with `curl --data-binary`"
        )
    counts = np.bincount(np.searchsorted(lines_before[1:], accepted), minlength=len(uploads))
    if len(uploads) == 1:
        return batch, [Receipt(int(counts[0]), batch.rejected)]
    receipts = [Receipt(int(count), []) for count in counts]
    for record in batch.rejected:
        post = int(np.searchsorted(lines_before[1:], record.position))
        receipts[post].rejected.append(
            replace(record, position=record.position - lines_before[post])
        )
    return batch, receipts
