"""An audit's ticket: one word that says which decision was drawn, and with what chance.

A spreadsheet would round the chance, and rewrite the time and a numeric id, but leaves this alone.
"""

from base64 import b32decode, b32encode
from contextlib import suppress
from typing import Annotated, NamedTuple
from zlib import crc32

import msgspec
import numpy as np
import pyarrow as pa

from baserate.arrays import Mask

TICKET, ANSWER, PROPENSITY = "audit_ticket", "audit_label", "audit_propensity"
_PREFIX = "T"  # A letter, so that no ticket is taken for a number.
_CHECK_BYTES = 4
# A float32 holds the chance, and its weight must not overflow the sums.
_LEAST_PROPENSITY = 1e-12


class Ticket(NamedTuple):
    model: str
    id: str
    ts: str
    propensity: Annotated[float, msgspec.Meta(ge=_LEAST_PROPENSITY, le=1)]


def write_ticket(ticket: Ticket) -> str:
    """
    >>> read_ticket(write_ticket(Ticket("fraud", "007", "2026-03-02T10:00:00Z", 0.25))).id
    '007'
    """
    body = msgspec.msgpack.encode(ticket)
    return _PREFIX + b32encode(_checksum(body) + body).decode().rstrip("=")


def read_ticket(text: str) -> Ticket | None:
    """None if it has been changed or cut short."""
    letters = text.strip().upper().removeprefix(_PREFIX)
    with suppress(ValueError):
        data = b32decode(letters + "=" * (-len(letters) % 8))
        if data[:_CHECK_BYTES] == _checksum(body := data[_CHECK_BYTES:]):
            return msgspec.msgpack.decode(body, type=Ticket)
    return None


def is_audited(labels: pa.Table) -> Mask:
    """Which of these slim rows are an audit's."""
    if PROPENSITY not in labels.column_names:
        return np.zeros(len(labels), bool)
    return np.asarray(~np.isnan(labels[PROPENSITY].to_numpy()))


def _checksum(body: bytes) -> bytes:
    return crc32(body).to_bytes(_CHECK_BYTES, "big")
