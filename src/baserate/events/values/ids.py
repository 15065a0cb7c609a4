"""Ids as text, whatever their type, and their 96-bit hash."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numpy.typing import NDArray

from baserate.events.limits import MAX_ID_BYTES
from baserate.events.records import Records
from baserate.events.values.cells import UNUSABLE, Mask, as_text, mask
from baserate.text import PADDING

# The hash is stored, so none of these may ever change. The seeds are digits of pi.
_SEEDS = (np.uint64(0x243F6A8885A308D3), np.uint64(0x13198A2E03707344))
_MULTIPLIERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))  # SplitMix64's.
_WORD = 8
_LAST_ASCII = 127
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(_WORD + 1)], np.uint64)

_NOT_IDS = pa.array([*UNUSABLE, "", "true", "false", "null", "None", "NaN", "nan"])
_LONGEST_NOT_ID = pc.max(pc.binary_length(_NOT_IDS)).as_py()
_PART_RESPELLINGS = {
    r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:(\.\d*[1-9])0*|\.0+)?(?:Z|\+00:?00)?$": r"\1 \2\3",
    r"^(\d{4}-\d\d-\d\d) 00:00:00$": r"\1",
    r"[\\|]": r"\\\0",  # So that no part can pass for two.
}


def read_ids(records: Records, names: list[str]) -> pa.Array:
    """Several parts are joined with `|`. A refused record has the empty id."""
    ids, *others = parts = [_read_part(records, name) for name in names]
    if others:
        ids = pc.binary_join_element_wise(*map(as_part, parts), "|")
    return ids if records.accepted.all() else pc.if_else(records.accepted, ids, "")


def as_part(texts: pa.Array) -> pa.Array:
    """A part is often a date or a time, which two exports will spell differently."""
    for pattern, plain in _PART_RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts


def _read_part(records: Records, name: str) -> pa.Array:
    """17, 17.0, "17" and "17.0" are all "17"."""
    ids = as_text(records.column(name)).fill_null("")
    if _bytes(ids).max(initial=0) > _LAST_ASCII:
        ids = pc.utf8_trim_whitespace(pc.utf8_normalize(ids, "NFC"))
    if _bytes(ids).min(initial=_LAST_ASCII) <= ord(max(PADDING)):
        ids = pc.ascii_trim(ids, PADDING)
    lengths = pc.binary_length(ids).to_numpy()
    if (lengths <= _LONGEST_NOT_ID).any():
        records.refuse(mask(pc.is_in(ids, _NOT_IDS)), "bad_id", name, "not an id")
    records.refuse(lengths > MAX_ID_BYTES, "bad_id", name, f"an id is at most {MAX_ID_BYTES} bytes")
    written = _bytes(ids)
    if (written == ord("+")).any() or pa.types.is_floating(records.column(name).type):
        rounded = mask(pc.match_substring_regex(ids, r"^-?\d(\.\d+)?[eE]\+\d+$|^-?inf$"))
        records.refuse(rounded, "bad_id", name, "it has lost digits; export ids as text")
    if (written == ord(".")).any():
        ids = pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")
    return ids


def hash_ids(ids: pa.Array) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """Two SplitMix64 chains over the length and then each little-endian word of the UTF-8."""
    edges = np.frombuffer(ids.buffers()[1], np.int32, len(ids) + 1, ids.offset * 4).copy()
    padded = np.concatenate([_bytes(ids), np.zeros(_WORD, np.uint8)])
    word_at = np.ndarray((len(padded) - _WORD + 1,), "<u8", padded, strides=(1,))
    keys, checks = np.empty(len(ids), np.uint64), np.empty(len(ids), np.uint32)
    _hash(word_at, edges, keys, checks)
    return keys, checks


def is_within_share(checks: NDArray[np.uint32], share: float) -> Mask:
    """By the top bits of `check`: shards go by its remainder, and the row sample by `key`."""
    return checks < share * 2.0**32


@njit(cache=True)  # type: ignore[untyped-decorator]
def _hash(
    word_at: NDArray[np.uint64],
    edges: NDArray[np.int32],
    keys: NDArray[np.uint64],
    checks: NDArray[np.uint32],
) -> None:
    for row in range(len(keys)):
        length = np.uint64(edges[row + 1] - edges[row])
        key, check = _mix(_SEEDS[0] + length), _mix(_SEEDS[1] + length)
        for start in range(edges[row], edges[row + 1], _WORD):
            word = word_at[start] & _LOW_BYTES[min(edges[row + 1] - start, _WORD)]
            key, check = _mix(key ^ word), _mix(check ^ word)
        keys[row], checks[row] = key, check


@njit(inline="always")  # type: ignore[untyped-decorator]
def _mix(state: np.uint64) -> np.uint64:
    state = (state ^ state >> np.uint64(30)) * _MULTIPLIERS[0]
    state = (state ^ state >> np.uint64(27)) * _MULTIPLIERS[1]
    return state ^ state >> np.uint64(31)


def _bytes(texts: pa.Array) -> NDArray[np.uint8]:
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)
