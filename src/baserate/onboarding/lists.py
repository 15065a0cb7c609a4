"""Which of a sample's columns are lists of numbers, all of one length."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baserate.events.fields import Field
from baserate.events.formats.json_columns import JsonColumns
from baserate.events.values.cells import as_text
from baserate.events.values.embeddings import read_embeddings, sketches_of

_RECORDS_READ = 200
# A few may be damaged. Lists of tags or tokens differ in length far more often.
_ALIKE = 0.9


def find_lists(paths: list[str], records: list[bytes]) -> dict[str, int]:
    """The length at each such path, as the monitor would read it."""
    some = pa.array(records[:: len(records) // _RECORDS_READ + 1], pa.large_binary())
    found = JsonColumns([Field(path, "label", (path,)) for path in paths]).read(some)[0]
    lengths = {path: _length(as_text(column)) for path, column in found.items()}
    return {path: length for path, length in lengths.items() if length > 1}


def _length(texts: pa.Array) -> int:
    # Without brackets, `1,5` is one number.
    lists = texts.filter(pc.match_substring_regex(texts, r"^\s*[\[{(]"))
    counts = np.bincount(sketches_of(read_embeddings(lists)[0])[0]["length"], minlength=1)
    return int(counts.argmax()) if counts.max() >= _ALIKE * len(texts.drop_null()) else 0
