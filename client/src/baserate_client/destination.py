"""What the client asks of the place that it sends to."""

from typing import Literal, NamedTuple, Protocol

Input = Literal["decisions", "labels"]


class Receipt(NamedTuple):
    """`rejected` records will never be taken, and `reason` is that of one of them."""

    rejected: int = 0
    reason: str = ""


class Connection(Protocol):
    def send(self, records: list[bytes]) -> Receipt:
        """May block. If it raises, all are sent again: the monitor counts a repeat once."""

    def close(self) -> None: ...


class Destination(Protocol):
    def connect(self, input: Input) -> Connection:
        """May block or raise. Only the calling thread will use the connection."""
