"""The routes that act on incidents, and those that tell what was done."""

import json
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any, TypedDict
from urllib.parse import urlencode

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from baserate.config.kinds import Kind
from baserate.config.time import DAY, HOUR, parse_duration, to_datetime
from baserate.engine.commands import (
    Accept,
    Acknowledge,
    Command,
    Dismiss,
    Note,
    Reset,
    Silence,
    Undo,
)
from baserate.engine.figures import Figures
from baserate.errors import BaserateError
from baserate.incidents.log import Entry, conditions_of
from baserate.runtime.http.queries import LOCAL, Queries, encode, instant, json_response
from baserate.runtime.process import wall_time

_USUAL_REFERENCE = 28 * DAY
# A silence that is forgotten must end some day.
_LONGEST_SILENCE = 366 * DAY
# A note has to fit in a Slack section, and in a URL when it is passed to a peer.
_LONGEST_TEXT, _MOST_BYTES = 1_000, 16_384
_COMMON = ("model", "id", "by", "note")
_PERIOD = ("start", "until", "for")
_MATCHED = ("segment", "kind", "feature")

Handler = Callable[[Request], Response]


class _Signature(TypedDict):
    classifier: str
    id: str
    by: str
    at: int
    note: str


class Actions(Queries):
    """A command goes to each classifier that it concerns, wherever that is, under one id."""

    @property
    def routes(self) -> list[Route]:
        def answering(verb: type[Acknowledge | Accept | Dismiss]) -> Handler:
            return lambda request: self._answer(request, verb)

        posts = {
            "/v1/incidents/{incident}/acknowledge": answering(Acknowledge),
            "/v1/incidents/{incident}/accept": answering(Accept),
            "/v1/incidents/{incident}/dismiss": answering(Dismiss),
            "/v1/incidents/{incident}/silence": self._silence_one,
            "/v1/silences": self._silence_matching,
            "/v1/notes": self._note,
            "/v1/reference": self._reset,
            "/v1/commands/{command}/undo": self._undo,
        }
        return [
            Route("/v1/incidents/{incident}", lambda one: json_response(encode(self._find(one)))),
            Route("/v1/commands", self._commands),
            Route("/v1/silences", self._silences),
            *(_post(path, handler) for path, handler in posts.items()),
        ]

    def _commands(self, request: Request) -> Response:
        return self._list(request, lambda one: list(one.commands.entries.values()))

    def _silences(self, request: Request) -> Response:
        return self._list(request, lambda one: one.commands.silences(to_datetime(wall_time())))

    def _find(self, request: Request) -> dict[str, Any]:
        """An incident's latest line, with its earlier ones and the commands about it."""
        id = request.path_params["incident"]

        def read(figures: Figures) -> list[object]:
            name, log = figures.classifier.name, figures.commands
            known = (*figures.alerts, *figures.incidents, *self._backend.own_incidents())
            own = {one.sequence: one for one in known if (one.id, one.model) == (id, name)}
            if not (lines := list(own.values())):
                return []
            about = {
                "lines": lines,
                "commands": [one for one in log.entries.values() if one.incident == id],
                "silence": log.silence_of(lines[-1], to_datetime(wall_time())),
            }
            return [asdict(lines[-1]) | about]

        found = json.loads(bytes(self._list(request, read).body)) if _is_id(id) else []
        # A peer that does not have it says so with an empty object.
        incident: dict[str, Any] = next(filter(None, found), {})
        if not incident and LOCAL not in request.query_params:
            raise HTTPException(404, f"there is no incident {id}")
        return incident

    def _to_its_model(self, request: Request) -> Request:
        """For an open incident."""
        if LOCAL in request.query_params:
            return request
        id = request.path_params["incident"]
        scope = {"method": "GET", "path": f"/v1/incidents/{id}", "query_string": b""}
        found = self._find(Request({**request.scope, **scope}))
        # If it was this very command that closed it, the caller is trying again.
        is_repeat = any(one["id"] == request.query_params["id"] for one in found["commands"])
        if found["status"] == "resolved" and not is_repeat:
            raise HTTPException(409, f"the incident {id} is resolved. {found['impact']}")
        return _with(request, {"model": found["model"]})

    def _answer(self, request: Request, verb: type[Acknowledge | Accept | Dismiss]) -> Response:
        id = request.path_params["incident"]
        return self._send(self._to_its_model(request), lambda by: verb(incident=id, **by))

    def _silence_one(self, request: Request) -> Response:
        id, (start, end) = request.path_params["incident"], _period(request)
        return self._send(
            self._to_its_model(request),
            lambda by: Silence(start=start, end=end, incident=id, **by),
            _PERIOD,
        )

    def _silence_matching(self, request: Request) -> Response:
        (start, end), query = _period(request), request.query_params
        segment, kind, feature = (query.get(name) or None for name in _MATCHED)
        if LOCAL not in query:
            self._check_can_match(request, segment, kind, feature)
        return self._send(
            request,
            lambda by: Silence(
                start=start, end=end, segment=segment, kind=kind, feature=feature, **by
            ),
            (*_PERIOD, *_MATCHED),
        )

    def _check_can_match(
        self, request: Request, segment: str | None, kind: str | None, feature: str | None
    ) -> None:
        """A slip of the pen would otherwise be found out by a page at night."""
        if not (segment or kind or feature or request.query_params.get("model")):
            raise BaserateError("give `model`, `segment`, `kind` or `feature`")
        models = [self._backend.config.classifiers[name].model for name in self._chosen(request)]
        features = {name for model in models for name in (*model.features, *model.segment_fields)}
        crossings = [fields for model in models for fields in model.segments]
        named = {
            one.partition("=")[0] if "=" in one else "" for one in conditions_of(segment or "")
        }
        if kind and kind not in list(Kind):
            raise BaserateError(f"`kind` must be one of {', '.join(Kind)}")
        if feature and feature not in features:
            raise BaserateError(f"there is no feature {feature!r}")
        if segment not in (None, "all") and not any(map(named.issubset, crossings)):
            forms = (",".join(f"{field}=VALUE" for field in fields) for fields in crossings)
            raise BaserateError(f"`segment` must be one of {'; '.join(['all', *forms])}")

    def _note(self, request: Request) -> Response:
        if not request.query_params.get("note", "").strip():
            raise BaserateError("give the text as `note`")
        start = instant(request, "start") or wall_time()
        return self._send(request, lambda by: Note(start=start, **by), ["start"])

    def _undo(self, request: Request) -> Response:
        id = request.path_params["command"]

        def undo(by: _Signature) -> Undo | None:
            is_here = self._read(by["classifier"], lambda one: id in one.commands.entries)
            return Undo(undoes=id, **by) if is_here else None

        answer = self._send(request, undo) if _is_id(id) else None
        if not answer or (answer.body == b"[]" and LOCAL not in request.query_params):
            raise HTTPException(404, f"there is no command {id}")
        return answer

    def _reset(self, request: Request) -> Response:
        query, models = request.query_params, self._backend.config.models
        if len(models) > 1 and not query.get("model"):
            raise BaserateError(f"give `model`, one of {', '.join(models)}")
        if (dry_run := query.get("dry_run", "false")) not in ("true", "false"):
            raise BaserateError("`dry_run` must be true or false")

        def plan(figures: Figures) -> tuple[Reset, dict[str, object]]:
            name, model = figures.classifier.name, figures.classifier.model
            start = instant(request, "start") or figures.view.clock // HOUR * HOUR
            if not start:
                raise BaserateError(f"{name} has no decisions yet")
            end = instant(request, "end") or start + (model.reference.first or _USUAL_REFERENCE)
            closes, resume = figures.if_reset(start, end)
            command = Reset(start=start, end=end, **_signature(request, name))
            return command, {"closes": closes, "verdicts_resume": to_datetime(resume)}

        def part(name: str) -> bytes:
            command, effects = self._read(name, plan)
            entry = command.entry if dry_run == "true" else self._carry_out(command)
            return encode([asdict(entry) | effects])

        return json_response(self._gather(request, part, (*_COMMON, "start", "end", "dry_run")))

    def _send(
        self,
        request: Request,
        make: Callable[[_Signature], Command | None],
        allowed: Iterable[str] = (),
    ) -> Response:
        def part(name: str) -> bytes:
            command = make(_signature(request, name))
            return encode([self._carry_out(command)] if command else [])

        return json_response(self._gather(request, part, (*_COMMON, *allowed)))

    def _carry_out(self, command: Command) -> Entry:
        """Its entry in the log, which for a repeat is the first one's."""
        self._backend.command(command)
        if logged := self._read(
            command.classifier, lambda one: one.commands.entries.get(command.id)
        ):
            return logged
        # Something came between its check and its turn, and now the check says what. Or else a
        # worker is behind, and has yet to come to it.
        self._backend.command(command)
        return command.entry


def _post(path: str, handler: Handler) -> Route:
    """Parameters come in the query or as a JSON object, and go on to peers in the query."""

    async def endpoint(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _MOST_BYTES:
                raise HTTPException(413, f"a command has at most {_MOST_BYTES:,} bytes")
        try:
            fields = msgspec.json.decode(body or b"{}", type=dict[str, str | bool | None])
        except (msgspec.DecodeError, UnicodeError) as error:
            raise BaserateError(f"the body must be a JSON object of texts: {error}") from None
        given = {"id": secrets.token_hex(6), **request.query_params}
        for name, value in fields.items():
            if value is not None:
                given[name] = value if isinstance(value, str) else json.dumps(value)
        if not _is_id(given["id"]):
            raise BaserateError("`id` must be 1 to 64 letters, digits, dashes or underscores")
        if any(len(value) > _LONGEST_TEXT for value in given.values()):
            raise BaserateError(f"a parameter has at most {_LONGEST_TEXT:,} characters")
        return await run_in_threadpool(handler, _with(request, given))

    return Route(path, endpoint, methods=["POST"])


def _is_id(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,64}", text, re.ASCII))


def _with(request: Request, parameters: dict[str, str]) -> Request:
    query = urlencode({**request.query_params, **parameters})
    return Request({**request.scope, "query_string": query.encode()})


def _signature(request: Request, classifier: str) -> _Signature:
    query = request.query_params
    by, note = query.get("by") or "unknown", query.get("note", "")
    return _Signature(classifier=classifier, id=query["id"], by=by, at=wall_time(), note=note)


def _period(request: Request) -> tuple[int, int]:
    start, length = instant(request, "start") or wall_time(), request.query_params.get("for")
    until = instant(request, "until")
    if bool(length) == bool(until):
        raise BaserateError("give either `until`, a time, or `for`, a duration such as 4h")
    try:
        end = until or start + parse_duration(length)
    except (ValueError, OverflowError) as error:
        raise BaserateError(f"`for`: {error}") from None
    if end - start > _LONGEST_SILENCE:
        raise BaserateError("a silence lasts at most a year")
    return start, end
