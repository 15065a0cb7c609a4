"""Where outcomes come from: event files played through the engine, or a running monitor."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from baserate.config import Config, Model, load_config
from baserate.config.http import Http
from baserate.config.model import Reference, Sample
from baserate.config.time import DAY, to_datetime
from baserate.console import warn
from baserate.engine.audits import audit_result
from baserate.engine.extent import Extent
from baserate.engine.figures import Figures
from baserate.engine.row_forms import Form, rows_of
from baserate.errors import BaserateError
from baserate.events.fields import fold
from baserate.quality.outcomes import Outcomes
from baserate.runtime.http.client import Client
from baserate.runtime.replay import play_files
from baserate.runtime.terminal import progress_bar

Span = tuple[int, int]

# Files are what the user chose to give, whereas a monitor holds months that no longer apply.
_MONITOR_LOOK_BACK = 28 * DAY
_EVERY_ROW = Sample(per_day=2**40)
# No shift is looked for until the reference is complete, which on every row would be slow.
_NEVER_COMPLETE = Reference.model_validate({"first": "3650d"})


class Source(Protocol):
    """`name` is a classifier's."""

    extents: dict[str, Extent]
    usual_length: int | None

    def outcomes(self, name: str, span: Span, segment: str, version: str) -> Outcomes: ...

    def rows(self, form: Form, name: str, span: Span, count: int = 0) -> pa.Table: ...

    def audited(self, name: str, span: Span) -> dict[str, Any]: ...


@dataclass(frozen=True)
class WholeRows:
    """The models or classes, or None for all, whose every row is kept when files are played."""

    names: Collection[str] | None
    with_features: bool = False

    def kept_in(self, config: Config) -> Config:
        wanted = {
            one.model_name
            for one in config.classifiers.values()
            if self.names is None or one.name in self.names or one.model_name in self.names
        }
        models = {
            name: self._keeping(model) if name in wanted else model
            for name, model in config.models.items()
        }
        return Config.model_validate(config.by_key() | {"models": models})

    def _keeping(self, model: Model) -> Model:
        # Without a feature called `amount`, its column would be read as what scales costs.
        features = {
            name: model.features[name]
            for name in model.counted_features
            if self.with_features or fold(name) == "amount"
        }
        settings = {"sample": _EVERY_ROW, "reference": _NEVER_COMPLETE, "features": features}
        return model.model_copy(update=settings | {"rules": (), "detectors": ()})


@contextmanager
def open_source(
    config: Path,
    decisions: list[str] | None,
    labels: list[str] | None,
    url: str | None,
    whole: WholeRows | None = None,
) -> Iterator[Source]:
    """Give `whole` if rows will be read."""
    if url and not (decisions or labels):
        token = Http().token_to("act") if whole else None
        with closing(Client(url, token or Http().token_to("read"))) as client:
            yield _Monitor(client)
    elif decisions and not url:
        settings = load_config(config)
        with progress_bar() as on_progress:
            replayed = play_files(
                whole.kept_in(settings) if whole else settings,
                decisions,
                labels or [],
                on_progress=on_progress,
                keep_detail=True,
            )
        replayed.check()
        if refused := replayed.refusals.counts.total():
            warn(f"Refused records are left out: {refused:,}. `baserate check` gives the reasons.")
        yield _Played(replayed.playback.figures)
    else:
        raise BaserateError("give either event files, with --decisions, or a monitor, with --url")


class _Played(Source):
    def __init__(self, figures: dict[str, Figures]) -> None:
        self._figures, self.usual_length = figures, None
        self.extents = {name: one.extent for name, one in figures.items()}

    def outcomes(self, name: str, span: Span, segment: str, version: str) -> Outcomes:
        return self._figures[name].outcomes(span, segment, version)

    def rows(self, form: Form, name: str, span: Span, count: int = 0) -> pa.Table:
        return rows_of(self._figures[name], form, *span, count)

    def audited(self, name: str, span: Span) -> dict[str, Any]:
        return audit_result(self._figures[name], *span)


class _Monitor(Source):
    def __init__(self, client: Client) -> None:
        self._client, self.usual_length = client, _MONITOR_LOOK_BACK
        extents = msgspec.convert(client.get("/v1/extents"), list[Extent])
        self.extents = {one.name: one for one in extents}

    def outcomes(self, name: str, span: Span, segment: str, version: str) -> Outcomes:
        query = _query(name, span) | {"segment": segment, "version": version}
        return _outcomes_from(self._client.get("/v1/outcomes", **query))

    def rows(self, form: Form, name: str, span: Span, count: int = 0) -> pa.Table:
        query = _query(name, span) | {"form": form, "count": str(count)}
        body = self._client.request("GET", "/v1/rows", params=query).content
        return pq.read_table(pa.BufferReader(body)).unify_dictionaries()

    def audited(self, name: str, span: Span) -> dict[str, Any]:
        return dict(self._client.get("/v1/audit", **_query(name, span)))


def _query(name: str, span: Span) -> dict[str, str]:
    start, end = (to_datetime(time).isoformat() for time in span)
    return {"model": name, "start": start, "end": end}


def _outcomes_from(fields: dict[str, Any]) -> Outcomes:
    arrays = {key: np.array(one, float) for key, one in fields.items() if isinstance(one, list)}
    raw = fields.get("raw") and _outcomes_from(fields["raw"])
    parts: dict[str, Any] = {**fields, **arrays, "raw": raw}
    return Outcomes(**parts)
