"""Explanations over HTTP. Each is worked out beside the counting, and not under its lock."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from baserate.engine.explanations import UNKNOWN, Explainer
from baserate.runtime.http.queries import LOCAL, Queries, encode, instant, json_response

_TIMES = ("start", "end", "baseline_start", "baseline_end")


class Explanations(Queries):
    @property
    def routes(self) -> list[Route]:
        return [
            Route("/v1/incidents/{incident}/explanation", self._of_incident),
            Route("/v1/explanation", self._of_period),
        ]

    def _of_incident(self, request: Request) -> Response:
        id = request.path_params["incident"]

        def part(name: str) -> bytes:
            explainer = self._read(name, Explainer)
            return encode([explainer.incident(id)] if explainer.knows(id) else [])

        found = self._gather(request, part, ("model",)) if id.isalnum() else b"[]"
        if LOCAL in request.query_params:  # A peer may not have it.
            return json_response(found)
        if found == b"[]":
            raise HTTPException(404, UNKNOWN.format(id))
        return json_response(found[1:-1])

    def _of_period(self, request: Request) -> Response:
        times = [instant(request, name) for name in _TIMES]

        def part(name: str) -> bytes:
            segment = request.query_params.get("segment") or "all"
            return encode([self._read(name, Explainer).period(segment, *times)])

        return json_response(self._one(request, part, ("model", "segment", *_TIMES)))
