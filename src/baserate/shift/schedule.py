"""When the reference is fitted, and on which hours."""

from dataclasses import dataclass
from typing import Self

from baserate.config import Model
from baserate.config.time import HOUR

# The reference is first used after three days, and refitted each time that it has grown this much.
_FIRST_DAYS, _GROWTH = 3, 1.5
# Once complete, it is refitted at these shares of the horizon, as its labels come in.
_MATURING = (1 / 6, 1 / 2, 1)
# Beside a validation file, live traffic teaches cycles, wobble and delays over this many hours.
_BESIDE_FILE = 28 * 24


@dataclass(frozen=True)
class Period:
    """In hours."""

    first: int
    end: int

    @classmethod
    def configured(cls, model: Model, stream_start: int) -> Self:
        reference = model.reference
        if reference.start is not None and reference.end is not None:
            length = (reference.end - reference.start) // HOUR
            # A period from before the data began cannot be had; the first days stand in.
            if reference.end // HOUR < stream_start + _FIRST_DAYS * 24 // 2:
                return cls(stream_start, stream_start + length)
            return cls(max(reference.start // HOUR, stream_start), reference.end // HOUR)
        return cls(
            stream_start,
            stream_start + (reference.first // HOUR if reference.first else _BESIDE_FILE),
        )

    def fits(self, model: Model) -> list[int]:
        """The hours at whose start the reference is fitted."""
        hours, days = [], _FIRST_DAYS
        while self.first + days * 24 < self.end - 48:
            hours.append(self.first + days * 24)
            days = round(days * _GROWTH + 0.3)
        horizon = model.labels.horizon // HOUR + 1
        maturing = [
            self.end + round(share * horizon)
            for share in _MATURING
            if share == 1 or share * horizon >= 24
        ]
        return [*hours, self.end, *maturing]
