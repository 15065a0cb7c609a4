"""The routes that `serve` and `worker` share."""

from collections.abc import Sequence
from typing import cast

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from baserate.errors import BaserateError
from baserate.outputs.prometheus import CONTENT_TYPE, Exporter
from baserate.runtime.http.actions import Actions
from baserate.runtime.http.backend import Backend, OverloadedError, UnavailableError
from baserate.runtime.http.explanations import Explanations
from baserate.runtime.http.guard import SENDING, Guard, refusal
from baserate.runtime.http.rows import RowQueries
from baserate.runtime.http.status_page import StatusPage


def make_app(backend: Backend, more_routes: Sequence[Route] = ()) -> ASGIApp:
    http = backend.config.http
    token = http.token_to("act") or http.token_to("read")
    queries = Actions(backend, token)

    exporter = Exporter(
        backend.config, backend.lock, backend.figures, backend.vitals, backend.own_incidents
    )

    def metrics(_: Request) -> Response:
        return Response(exporter.scrape(), media_type=CONTENT_TYPE)

    # The probes are coroutines, so that they never wait for a free thread.
    async def healthz(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        return PlainTextResponse(*(("ready\n", 200) if backend.ready else ("not ready\n", 503)))

    takes_posts = any(route.path in SENDING for route in more_routes)
    routes = [
        *more_routes,
        *StatusPage(backend, http.token_to("read"), takes_posts).routes,
        *Explanations(backend, http.token_to("read")).routes,
        Route("/metrics", metrics),
        Route("/healthz", healthz),
        Route("/readyz", readyz),
        Route("/v1/daily", queries.daily),
        Route("/v1/windows", queries.windows),
        Route("/v1/incidents", queries.incidents),
        Route("/v1/triggers", queries.triggers),
        Route("/v1/vintages", queries.vintages),
        Route("/v1/record", queries.record),
        Route("/v1/outcomes", queries.outcomes),
        Route("/v1/extents", queries.extents),
        Route("/v1/averages", queries.averages),
        Route("/v1/confusion", queries.confusion),
        Route("/v1/models", queries.models),
        Route("/v1/status", queries.status),
        *queries.routes,
        *RowQueries(backend, token).routes,
    ]
    handlers = {HTTPException: _refuse_as_told, BaserateError: _refuse}
    return Guard(
        Starlette(routes=routes, exception_handlers=handlers), http.rights(), http.public_url
    )


async def _refuse_as_told(_: Request, error: Exception) -> Response:
    told = cast(HTTPException, error)
    return refusal(told.status_code, told.detail, dict(told.headers or {}))


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, UnavailableError):
        status = 429 if isinstance(error, OverloadedError) else 503
        return refusal(status, str(error), {"Retry-After": "1"})
    return refusal(400, str(error))
