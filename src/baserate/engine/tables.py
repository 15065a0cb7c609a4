"""Measures periods a few at a time, and puts their columns together as a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from baserate.config.time import DAY
from baserate.counts.tallies import TALLY
from baserate.counts.views import Tally, View
from baserate.engine.state import Columns, State
from baserate.quality.measure import Periods, measure
from baserate.quality.nowcast import Nowcast

EVERY_VERSION = "all"
# Periods times segments that are measured at once, which bounds the memory that it takes.
_GROUPS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Tables:
    model: str
    view: View
    state: State

    @cached_property
    def nowcast(self) -> Nowcast:
        return self.state.nowcast(self.view)

    def by_version(self, window: str, start: int, end: int) -> list[Columns]:
        periods = Periods(start, end, max(min(end, self.view.clock + 1) - start, 1))
        whole = self._measure(periods)
        codes = np.unique(self.view.cells(start, end, 0).version)
        split = whole
        if len(codes) > 1:
            by_code = replace(
                periods,
                count=len(codes),
                index=lambda tally: np.searchsorted(codes, tally.version).clip(0, len(codes) - 1),
            )
            split = self._measure(by_code)
        names = np.array(self.view.counts.tallies.versions.names)[codes[split["period"]]]
        return [
            {
                "window": np.full(len(versions), window),
                "model_version": versions,
                "start": np.full(len(versions), start),
                "end": np.full(len(versions), end),
            }
            | part
            for versions, part in (
                (np.full(len(whole["period"]), EVERY_VERSION), whole),
                (names, split),
            )
        ]

    def tumbling(
        self, length: int, start: int, end: int, segment: int | None = None
    ) -> list[Columns]:
        tallies, parts = self.view.counts.tallies, []
        segments = len(self.view.counts.vocabulary.segments) if segment is None else 1
        at_once = max(1, _GROUPS_AT_ONCE // segments)
        while (bucket := tallies.cells.next_time(TALLY, start // tallies.bucket)) is not None:
            first = bucket * tallies.bucket // length * length
            if first >= end:
                break
            count = min(at_once, max(1, (min(end, self.view.clock + length) - first) // length))
            start = first + count * length
            periods = Periods(first, start, length, count, _period_index(first, length))
            part = measure(self.view, self.nowcast, periods, segment)
            if len(part["period"]):
                parts.append({"start": first + part["period"] * length} | part)
        return parts

    def _measure(self, periods: Periods) -> Columns:
        return measure(self.view, self.nowcast, periods)

    def frame(self, parts: list[Columns], leading: list[str]) -> pd.DataFrame:
        parts = parts or [
            dict.fromkeys(leading, np.empty(0, np.int64)) | self._measure(Periods(0, 0, DAY))
        ]
        columns = {
            name: np.concatenate([_column(part, name) for part in parts])
            for name in dict.fromkeys(name for part in parts[::-1] for name in part)
            if name != "period"
        }
        names = np.array(self.view.counts.vocabulary.segments.names, dtype=object)
        table = pd.DataFrame(
            {"model": self.model, "segment": names[columns.pop("segment")]} | columns
        )
        for name in {"start", "end"} & set(columns):
            table[name] = pd.to_datetime(table[name], unit="us", utc=True)
        order = np.lexsort(
            [pd.factorize(table[name], sort=True)[0] for name in ("segment", *leading[::-1])]
        )
        return table.iloc[order].reset_index(drop=True)


def _column(part: Columns, name: str) -> NDArray[Any]:
    """Days that were archived before a figure existed do not have it."""
    return part[name] if name in part else np.full(len(part["segment"]), np.nan)


def _period_index(first: int, length: int) -> Callable[[Tally], np.ndarray]:
    return lambda tally: (tally.time - first) // length
