"""What the join hands on: rows to add to the counts, and rows to take back."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa

from baserate.events.batches import concat, decode_table, encode_table


@dataclass
class Changes:
    """One classifier's changes. They commute: any order gives the same counts.

    Both tables hold a decision's slim columns and a `sign` of 1 or -1. `labels` adds the `label`
    and when it became `known`; it has no embeddings, and an `id` only for a positive.
    """

    decisions: pa.Table | None = None
    labels: pa.Table | None = None
    # The latest accepted label's time; one that repeats an earlier label moves only the clock.
    latest_label: int = 0
    # The change in labels that have no decision, by the day of the label.
    unmatched: Counter[int] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)


_Wire = tuple[bytes | None, bytes | None, int, dict[int, int], dict[str, int]]


def merge_changes(parts: Iterable[dict[str, Changes]]) -> dict[str, Changes]:
    by_name: dict[str, list[Changes]] = {}
    for part in parts:
        for name, changes in part.items():
            by_name.setdefault(name, []).append(changes)
    return {name: _merge(changes) for name, changes in by_name.items()}


def _merge(parts: list[Changes]) -> Changes:
    decisions = [part.decisions for part in parts if part.decisions is not None]
    labels = [part.labels for part in parts if part.labels is not None]
    merged = Changes(
        concat(decisions) if decisions else None,
        concat(labels) if labels else None,
        max(part.latest_label for part in parts),
    )
    for part in parts:
        merged.unmatched.update(part.unmatched)
        merged.notes.update(part.notes)
    return merged


def encode_changes(changes: dict[str, Changes]) -> bytes:
    return msgspec.msgpack.encode(
        {
            name: (
                None if one.decisions is None else encode_table(one.decisions),
                None if one.labels is None else encode_table(one.labels),
                one.latest_label,
                dict(one.unmatched),
                dict(one.notes),
            )
            for name, one in changes.items()
        }
    )


def decode_changes(data: bytes) -> dict[str, Changes]:
    wire = msgspec.msgpack.decode(data, type=dict[str, _Wire])
    return {
        name: Changes(
            decode_table(decisions) if decisions else None,
            decode_table(labels) if labels else None,
            latest_label,
            Counter(unmatched),
            Counter(notes),
        )
        for name, (decisions, labels, latest_label, unmatched, notes) in wire.items()
    }
