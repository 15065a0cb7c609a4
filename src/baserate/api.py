"""The Python API: pandas or an Arrow stream in, pandas out, over the commands' own engine."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import msgspec
import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from baserate.config import Config, load_config
from baserate.config.problems import explain
from baserate.config.time import parse_duration, parse_instant
from baserate.counts.tallies import END_OF_TIME
from baserate.engine.audits import audit_result
from baserate.engine.classes import class_averages, confusion
from baserate.engine.explanations import Asked, Explainer
from baserate.engine.figures import Figures
from baserate.engine.row_forms import Form, rows_of
from baserate.engine.track_record import TrackRecord
from baserate.errors import BaserateError
from baserate.events.parser import Parser
from baserate.events.rows import Batch, Input, Rejected
from baserate.incidents.events import IncidentEvent
from baserate.outputs.report import notebook, render_report
from baserate.private_files import private
from baserate.remedy.trigger import Trigger
from baserate.runtime.embedded.kept import KeptPlayback
from baserate.runtime.playback import Playback, Played, combined
from baserate.runtime.sorter import STEP_ROWS


@runtime_checkable
class ArrowStream(Protocol):
    """What pyarrow's tables, polars' frames, DuckDB's results and ADBC's readers have in common."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Events: TypeAlias = pd.DataFrame | ArrowStream


class Monitor:
    """Monitors events that you hold in memory.

    `config` is the YAML file's path, or its content as a mapping. With `state`, the monitor goes on
    from that data folder, and each `add` is saved there; `notify` then sends the webhooks too.

    >>> settings = {"models": {"fraud": {"labels": {"horizon": "14d", "missing": "unknown"}}}}
    >>> decisions = pd.DataFrame(
    ...     {"id": [1, 2], "ts": "2026-03-02", "score": [0.9, 0.1], "action": ["block", "allow"]}
    ... )
    >>> labels = pd.DataFrame({"id": [1, 2], "ts": "2026-03-03", "label": 1})
    >>> with Monitor(settings) as monitor:
    ...     monitor.add(decisions, labels).daily()["recall"].tolist()
    [0.5]
    """

    def __init__(
        self,
        config: str | Path | Mapping[str, Any] | Config,
        state: str | Path | None = None,
        notify: bool = False,
    ) -> None:
        if isinstance(config, str | Path):
            config = load_config(Path(config))
        elif not isinstance(config, Config):
            config = _checked(config)
        self._parsers = {alone: Parser(config, label_column=alone) for alone in (False, True)}
        self._rejected: list[Rejected] = []
        self._playback: Played
        self._state = None if state is None else Path(state)
        if self._state:
            self._playback = KeptPlayback(config, self._state, self._rejected.extend, notify)
            self._playback.play([])
        elif notify:
            raise BaserateError("`notify` needs `state`, which remembers what was sent")
        else:
            self._playback = Playback(
                config, self._rejected.extend, keep_detail=True, may_forget=False
            )
        self._calls, self._is_closed = 0, False

    def add(self, decisions: Events | None = None, labels: Events | None = None) -> Self:
        """Play these events, in any order, and judge the hours that they complete.

        Counts never depend on how events are split over calls. Verdicts do not either, if each call
        brings both inputs up to the same time. Without `labels`, a `label` column is read.
        """
        if self._is_closed:
            raise BaserateError("the monitor is closed; add events inside its `with` block")
        sides: dict[Input, Events | None] = {"decisions": decisions, "labels": labels}
        for input, events in sides.items():
            if not isinstance(events, Events | None):
                kind = type(events).__name__
                raise BaserateError(
                    f"{input} must be a pandas table, or give an Arrow stream as those of pyarrow, "
                    f"polars and DuckDB do; this is a {kind}"
                )
        self._calls += 1
        parser = self._parsers[labels is None]

        def batches(input: Input, events: Events | None) -> Iterator[Batch]:
            first = 1
            for part in () if events is None else _in_steps(events):
                yield parser.table(input, part, f"{input} of call {self._calls}", first)
                first += len(part)

        every = (batch for input, events in sides.items() for batch in batches(input, events))
        self._playback.play(every)
        return self

    def daily(self) -> pd.DataFrame:
        """The rows of `metrics.parquet`."""
        return self._playback.daily()

    def every(self, period: str) -> pd.DataFrame:
        """The same figures over tumbling periods, such as `6h` or `7d`."""
        return combined(
            one.every(parse_duration(period)) for one in self._playback.figures.values()
        )

    def windows(self) -> pd.DataFrame:
        """The same figures over the sliding windows and the latest matured week, by version too."""
        return self._playback.windows()

    def vintages(self) -> pd.DataFrame:
        """For each month's approvals, the share gone bad by each age, with the rest forecast."""
        return self._playback.vintages()

    def averages(self, rows: pd.DataFrame | None = None) -> pd.DataFrame:
        """Macro, weighted and micro averages over classes: of `daily()`, or of the rows given."""
        return class_averages(self._playback.config, self.daily() if rows is None else rows)

    def confusion(self) -> pd.DataFrame:
        """Each multiclass model's confusion matrix, as a row per actual and predicted class."""
        return confusion(self._playback.figures.values())

    def alerts(self) -> pd.DataFrame:
        return _frame(self._playback.alerts, IncidentEvent)

    def triggers(self) -> pd.DataFrame:
        return _frame(self._playback.triggers, Trigger)

    def record(self, model: str) -> TrackRecord:
        """How its past intervals and incidents have fared against the final labels."""
        return self.figures(model).record

    def export(self, model: str, start: str | None = None, end: str | None = None) -> pd.DataFrame:
        """Joined, matured rows to retrain on. Past `sample.per_day`, they are a weighted sample."""
        return self._rows(model, "export", start, end)

    def audit(
        self, model: str, count: int, start: str | None = None, end: str | None = None
    ) -> pd.DataFrame:
        """Unlabelled decisions to have labelled. Fill in `audit_label`, and add as labels."""
        return self._rows(model, "audit", start, end, count)

    def audit_result(self, model: str) -> dict[str, Any]:
        """Recall, with its interval, over the latest audited days."""
        return audit_result(self.figures(model), 0, END_OF_TIME)

    def _rows(
        self, model: str, form: Form, start: str | None, end: str | None, count: int = 0
    ) -> pd.DataFrame:
        span = parse_instant(start) if start else 0, parse_instant(end) if end else END_OF_TIME
        rows: pd.DataFrame = rows_of(self.figures(model), form, *span, count).to_pandas()
        return rows

    def rejected(self) -> pd.DataFrame:
        return _frame(self._rejected, Rejected)

    def figures(self, model: str) -> Figures:
        """A model's reliability, delays, feature drift and status, valid until the next `add`."""
        figures = self._playback.figures
        if model not in figures:
            raise BaserateError(f"there is no model {model!r}; there are {', '.join(figures)}")
        return figures[model]

    def explain(
        self,
        incident: str | None = None,
        *,
        model: str | None = None,
        segment: str = "all",
        start: str | datetime | None = None,
        end: str | datetime | None = None,
        baseline_start: str | datetime | None = None,
        baseline_end: str | datetime | None = None,
    ) -> dict[str, Any]:
        """An incident's line of `explanations.jsonl`; or the same for a period.

        A period is set against the reference, or against the one that begins at `baseline_start`.
        """
        asked = Asked(incident, model, segment, start, end, baseline_start, baseline_end)
        return asked.answer(self._playback.figures).as_json()

    def report(self, path: str | Path | None = None) -> str:
        """The text of `report.html`, which is also written to `path` if that is given.

        As a cell's last value, the monitor itself shows this report in a notebook.
        """
        rejected = Counter((one.input, one.reason) for one in self._rejected)
        figures = self._playback.figures
        explained = [shift for one in figures.values() for shift in Explainer(one).shifts()]
        page = render_report(figures, rejected=rejected, explanations=explained, state=self._state)
        if path is not None:
            try:
                private(Path(path)).write_text(page, encoding="utf-8")
            except OSError as error:
                raise BaserateError(f"cannot write to {path}: {error.strerror}") from None
        return page

    def charts(
        self, model: str, segment: str = "all", period: str | None = None
    ) -> dict[str, notebook.Plot]:
        """The report's charts, by title. Those over time are of `segment`, and by `period`."""
        return notebook.plots(self.figures(model), segment, period)

    def _repr_html_(self) -> str:
        return notebook.framed(self.report(), notebook.REPORT_HEIGHT)

    def close(self) -> None:
        self._is_closed = True
        self._playback.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _checked(settings: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:  # Its own text shows the values, which may be secret.
        raise BaserateError("\n".join(what for _, what in explain(error, settings))) from None


def _in_steps(events: Events) -> Iterator[pa.Table]:
    """A stream is read a step at a time, so it need not fit in memory."""
    if isinstance(events, pd.DataFrame | pa.Table):
        for first in range(0, len(events), STEP_ROWS):
            part = events[first : first + STEP_ROWS]
            yield _arrow(part) if isinstance(part, pd.DataFrame) else part
        return
    held: list[pa.RecordBatch] = []
    count = 0
    try:
        for rows in pa.RecordBatchReader.from_stream(events):
            held.append(rows)
            if (count := count + len(rows)) >= STEP_ROWS:
                yield from _in_steps(pa.Table.from_batches(held))
                held, count = [], 0
    except (pa.ArrowException, OSError) as error:
        raise BaserateError(f"cannot read the {type(events).__name__}: {error}") from None
    if held:
        yield pa.Table.from_batches(held)


def _arrow(events: pd.DataFrame) -> pa.Table:
    only_in_index = [name for name in events.index.names if name and name not in events.columns]
    events = events.reset_index(only_in_index) if only_in_index else events
    columns = [_column(column) for _, column in events.items()]
    return pa.table(columns, names=list(map(str, events.columns)))


def _column(column: "pd.Series[Any]") -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        # Mixed types, and those that Arrow lacks, go in as text, so each value is checked alone.
        if not isinstance(next(iter(column.dropna()), None), dict):
            return pa.array(column.astype("string"), from_pandas=True)
        nested = _arrow(pd.DataFrame([row if isinstance(row, dict) else {} for row in column]))
        return nested.to_struct_array()


def _frame(
    records: Sequence[object], kind: type[IncidentEvent | Trigger | Rejected]
) -> pd.DataFrame:
    rows = msgspec.to_builtins(list(records), builtin_types=[datetime])
    return pd.DataFrame(rows, columns=[one.name for one in fields(kind)])
