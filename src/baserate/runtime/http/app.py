"""The routes that `serve` and `worker` share."""

from collections.abc import Sequence
from typing import cast
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from baserate.errors import BaserateError
from baserate.outputs.prometheus import CONTENT_TYPE, Exporter
from baserate.outputs.report import render_report
from baserate.runtime.http.actions import Actions
from baserate.runtime.http.backend import Backend, OverloadedError, UnavailableError
from baserate.runtime.http.guard import Guard, refusal
from baserate.runtime.http.queries import named_classifiers


def make_app(backend: Backend, more_routes: Sequence[Route] = ()) -> ASGIApp:
    http = backend.config.http
    queries = Actions(backend, http.token_to("act") or http.token_to("read"))

    exporter = Exporter(
        backend.config, backend.lock, backend.figures, backend.vitals, backend.own_incidents
    )

    def metrics(_: Request) -> Response:
        return Response(exporter.scrape(), media_type=CONTENT_TYPE)

    def page(request: Request) -> Response:
        return _status_page(backend, request.query_params.get("model"))

    # The probes are coroutines, so that they never wait for a free thread.
    async def healthz(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        return PlainTextResponse(*(("ready\n", 200) if backend.ready else ("not ready\n", 503)))

    routes = [
        *more_routes,
        Route("/", page),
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
    ]
    handlers = {HTTPException: _refuse_as_told, BaserateError: _refuse}
    return Guard(
        Starlette(routes=routes, exception_handlers=handlers), http.rights(), http.public_url
    )


def _status_page(backend: Backend, model: str | None) -> Response:
    """The models that are evaluated here. If those asked for are not, their process shows them."""
    names = named_classifiers(backend.config, model)
    rejected = backend.vitals().rejected
    with backend.lock:
        figures = {name: one for name, one in backend.figures().items() if name in names}
        if figures:
            incidents = backend.own_incidents()
            shown = {one.classifier.model_name for one in figures.values()}
            others = [name for name in backend.config.models if name not in shown]
            page = render_report(
                figures, rejected=rejected, incidents=incidents, live=True, other_models=others
            )
            return HTMLResponse(page)
    if url := backend.elsewhere().get(names[0]):
        return RedirectResponse(f"{url}/?{urlencode({'model': model})}" if model else url)
    raise UnavailableError("the stored state is being restored; try again")


async def _refuse_as_told(_: Request, error: Exception) -> Response:
    told = cast(HTTPException, error)
    return refusal(told.status_code, told.detail, dict(told.headers or {}))


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, UnavailableError):
        status = 429 if isinstance(error, OverloadedError) else 503
        return refusal(status, str(error), {"Retry-After": "1"})
    return refusal(400, str(error))
