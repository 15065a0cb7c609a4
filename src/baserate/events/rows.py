"""Slim rows: what is left of events once they are checked, one Arrow table per classifier.

Both inputs have `key` (uint64) and `check` (uint32), together a 96-bit hash of the id, and `ts`
(int64 microseconds, from 1970 to 2199). `source` (text) and `position` (int64) say where a record
stood, in case it is refused later.

A decision adds `score` (float64, already mapped to 0-1) and `action` (text). The rest may be null,
and a column that is null throughout may be left out:

- text: `model_version`, `calibrator_version`, `policy_version`, `decided_by`, `degraded`,
  `predicted` (the top class of a multiclass model), `segment:<field>`, categorical `feature:<name>`
- float32, with NaN for missing: `amount`, `label_propensity`, `feature_age` (seconds),
  `raw_score` (mapped to 0-1), numeric `feature:<name>`

A label adds `label` (int8, 0 or 1) and `id` (a plain string), and an audit's adds
`audit_propensity` (float32). If the model keeps a sample, a
decision has its `id` too, and a `SKETCH` in each `embedding:<name>`.

Text columns have the type `TEXT`.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from baserate.arrays import Ints

Input = Literal["decisions", "labels"]

TEXT = pa.dictionary(pa.int32(), pa.string())
SEGMENT = "segment:"
FEATURE = "feature:"
EMBEDDING = "embedding:"
# Begins a note, which an input's name ends: records outside the model's `monitored_share`.
UNMONITORED = "unmonitored_"
_NO_POSITIONS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Rejected:
    """A refused record. `reason` is one of a small fixed set, so that it can label a metric."""

    input: Input
    reason: str
    detail: str
    source: str
    position: int
    record: str | None = None


@dataclass
class Batch:
    """Slim rows by classifier name, and what was refused or noted on the way."""

    decisions: dict[str, pa.Table] = field(default_factory=dict)
    labels: dict[str, pa.Table] = field(default_factory=dict)
    rejected: list[Rejected] = field(default_factory=list)
    # Oddities that lose no record, such as a bad feature value, by classifier name.
    notes: dict[str, Counter[str]] = field(default_factory=dict)
    # The positions of records that were in order, but outside a model's `monitored_share`.
    unmonitored: list[tuple[Input, Ints]] = field(default_factory=list)

    def accepted(self, input: Input) -> Ints:
        """The positions of one source's records that were not refused, each once."""
        tables = self.decisions if input == "decisions" else self.labels
        parts = [table["position"].to_numpy() for table in tables.values()]
        parts += [positions for own, positions in self.unmonitored if own == input]
        # One record may have become a row for each of several classifiers.
        return parts[0] if len(parts) == 1 else np.unique(np.concatenate([_NO_POSITIONS, *parts]))
