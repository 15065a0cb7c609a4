"""The JSON API. Any process answers for every classifier, asking its peers where it must."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import lru_cache, partial
from http import HTTPStatus
from typing import Any, TypeVar

import httpx
import msgspec
import pandas as pd
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from baserate.config import Config
from baserate.config.time import DAY, parse_instant, to_datetime
from baserate.engine.classes import class_averages, confusion
from baserate.engine.figures import EVERY_VERSION, Figures, Window
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.runtime.http.backend import Backend, UnavailableError
from baserate.runtime.http.client import Client, RefusedError

# Marks a request from a peer, which is never passed on again.
LOCAL = "local"
_ROWS = ("model", "segment", "start", "end")
# About 2 MB of JSON.
ROWS_AT_ONCE = 500
_LAST_INSTANT = parse_instant("2200-01-01")

_Read = TypeVar("_Read")
# One classifier's part of an answer, as a JSON array.
Part = Callable[[str], bytes]


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())


def json_response(body: bytes) -> Response:
    return Response(body, media_type="application/json")


def named_classifiers(config: Config, model: str | None) -> list[str]:
    """A model's name stands for all of its classes, and no name for every model."""
    known = config.classifiers
    names = [name for name, one in known.items() if model in (None, name, one.model_name)]
    if not names:
        raise HTTPException(404, f"there is no model {model!r}; there is {', '.join(known)}")
    return names


class Queries:
    def __init__(self, backend: Backend, token: str | None) -> None:
        self._backend = backend
        self._peer = lru_cache(partial(Client, token=token))

    def daily(self, request: Request) -> Response:
        """Streamed: with thousands of segments it runs to hundreds of megabytes."""
        # All that can be refused is done before the first byte.
        parts = [
            _passed_on(self._ask(url, name, request, stream=True))
            if url
            else _in_pieces(_narrowed(self._read(name, Figures.daily), request))
            for name, url in self._homes(request, _ROWS).items()
        ]
        return StreamingResponse(_as_array(parts), media_type="application/json")

    def windows(self, request: Request) -> Response:
        return self._table(request, Figures.windows, ("model", "segment", "window", "version"))

    def incidents(self, request: Request) -> Response:
        def read(figures: Figures) -> list[IncidentEvent]:
            name, own = figures.classifier.name, self._backend.own_incidents()
            return [*figures.incidents, *(alert for alert in own if alert.model == name)]

        return self._list(request, read)

    def triggers(self, request: Request) -> Response:
        return self._list(request, lambda figures: figures.triggers)

    def models(self, request: Request) -> Response:
        return self._list(request, lambda one: [{"model": one.classifier.name} | vars(one.status)])

    def vintages(self, request: Request) -> Response:
        return self._table(request, Figures.vintages, ("model",))

    def record(self, request: Request) -> Response:
        return self._list(request, lambda one: [one.record.as_json(one.classifier.name)])

    def status(self, request: Request) -> Response:
        """This process's own health, which it can tell even while it restores."""
        vitals = vars(self._backend.vitals()).items()
        return json_response(encode({key: _flat(one) for key, one in vitals if one is not None}))

    def outcomes(self, request: Request) -> Response:
        query = request.query_params

        def read(figures: Figures) -> bytes:
            start, end = instant(request, "start"), instant(request, "end")
            window: Window = query.get("window") or (start or 0, end or figures.view.clock + DAY)
            segment, version = query.get("segment") or "all", query.get("version") or EVERY_VERSION
            return encode([figures.outcomes(window, segment, version)])

        allowed = (*_ROWS, "window", "version")
        return json_response(self._one(request, lambda one: self._read(one, read), allowed))

    def extents(self, request: Request) -> Response:
        def part(name: str) -> bytes:
            return self._read(name, lambda figures: encode([figures.extent]))

        return json_response(self._gather(request, part, ("model",)))

    def confusion(self, request: Request) -> Response:
        return self._table(request, lambda one: confusion([one]), ("model", "segment", "window"))

    def averages(self, request: Request) -> Response:
        # A model's classes may be evaluated by different workers, so their rows are gathered first.
        as_windows = Request({**request.scope, "path": "/v1/windows"})
        rows = pd.DataFrame(msgspec.json.decode(self.windows(as_windows).body))
        table = class_averages(self._backend.config, rows) if len(rows) else rows
        return json_response(table.to_json(orient="records", double_precision=15).encode())

    def _list(self, request: Request, read: Callable[[Figures], object]) -> Response:
        def part(name: str) -> bytes:
            return self._read(name, lambda figures: encode(read(figures)))

        return json_response(self._gather(request, part, ("model",)))

    def _table(
        self, request: Request, table: Callable[[Figures], pd.DataFrame], allowed: Iterable[str]
    ) -> Response:
        def part(name: str) -> bytes:
            return _as_json(_narrowed(self._read(name, table), request))

        return json_response(self._gather(request, part, allowed))

    def _read(self, name: str, read: Callable[[Figures], _Read]) -> _Read:
        with self._backend.lock:
            figures = self._backend.figures()
            if name not in figures:
                raise UnavailableError(f"{name} is being restored or handed over; try again")
            return read(figures[name])

    def _gather(self, request: Request, part: Part, allowed: Iterable[str]) -> bytes:
        parts = [
            self._ask(url, name, request).content if url else part(name)
            for name, url in self._homes(request, allowed).items()
        ]
        # A peer's answer about one thing is that thing alone.
        items = (one[1:-1] if one.startswith(b"[") else one for one in parts)
        return b"[%b]" % b",".join(filter(None, items))

    def _one(self, request: Request, part: Part, allowed: Iterable[str]) -> bytes:
        """One classifier's answer, from wherever it is evaluated."""
        if len(names := self._chosen(request)) > 1:
            raise BaserateError(f"give `model`, one of {', '.join(names)}")
        return self._gather(request, part, allowed)[1:-1]

    def _homes(self, request: Request, allowed: Iterable[str]) -> dict[str, str | None]:
        """For each classifier that is asked for, the peer that has it."""
        if unknown := set(request.query_params) - {*allowed, LOCAL}:
            raise BaserateError(f"`{min(unknown)}` is not one of {', '.join(allowed)}")
        peers = {} if LOCAL in request.query_params else self._backend.elsewhere()
        return {name: peers.get(name) for name in self._chosen(request)}

    def _chosen(self, request: Request) -> list[str]:
        return named_classifiers(self._backend.config, request.query_params.get("model") or None)

    def _ask(self, url: str, name: str, request: Request, stream: bool = False) -> httpx.Response:
        query = {**request.query_params, "model": name, LOCAL: "1"}
        try:
            return self._peer(url).request(request.method, request.url.path, stream, params=query)
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND and not request.query_params.get("model"):
                # In a rolling restart, the peer's newer file has no such model.
                return httpx.Response(200, content=b"[]")
            raise HTTPException(error.status or 503, str(error)) from None


def _as_json(rows: pd.DataFrame) -> bytes:
    options: Any = {"date_format": "iso", "date_unit": "s", "double_precision": 15}
    return str(rows.to_json(orient="records", **options)).encode()


def _in_pieces(rows: pd.DataFrame) -> Iterator[bytes]:
    """What stands between the brackets of their JSON."""
    for first in range(0, len(rows), ROWS_AT_ONCE):
        yield b"," * bool(first) + _as_json(rows[first : first + ROWS_AT_ONCE])[1:-1]


def _passed_on(answer: httpx.Response) -> Iterator[bytes]:
    """What stands between the brackets of a peer's array, as it comes."""
    with closing(answer):
        pieces = answer.iter_bytes()
        held = next(pieces)[1:]
        for piece in pieces:
            yield held
            held = piece
        yield held[:-1]


def _as_array(parts: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    """Each part is what stands between the brackets of an array."""
    yield b"["
    comma = b""
    for part in parts:
        for index, piece in enumerate(filter(None, part)):
            yield piece if index else comma + piece
            comma = b","
    yield b"]"


def _flat(value: object) -> object:
    """JSON keys are text, so a pair such as an input and a reason becomes `labels/too_late`."""
    if not isinstance(value, Mapping):
        return value
    return {
        "/".join(map(str, key)) if isinstance(key, tuple) else key: one
        for key, one in value.items()
    }


def _narrowed(rows: pd.DataFrame, request: Request) -> pd.DataFrame:
    query = request.query_params
    for key, column in {
        "segment": "segment",
        "window": "window",
        "version": "model_version",
    }.items():
        if key in query:
            rows = rows[rows[column] == query[key]]
    if start := instant(request, "start"):
        rows = rows[rows["start"] >= to_datetime(start)]
    if end := instant(request, "end"):
        rows = rows[rows["start"] < to_datetime(end)]
    return rows


def instant(request: Request, name: str) -> int | None:
    text = request.query_params.get(name)
    try:
        time = parse_instant(text) if text else None
    except ValueError:
        raise BaserateError(f"`{name}` must be a date or an ISO 8601 time, not {text!r}") from None
    if time is not None and not 0 <= time < _LAST_INSTANT:
        raise BaserateError(f"`{name}` must be between 1970 and 2199")
    return time
