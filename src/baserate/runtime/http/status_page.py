"""The status page. Any process shows every model, asking its peers where it must."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus

import msgspec
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from baserate.outputs.report import page
from baserate.outputs.report.address import Address
from baserate.outputs.report.standing import Fleet, Standing
from baserate.runtime.http.backend import Backend
from baserate.runtime.http.client import RefusedError
from baserate.runtime.http.queries import Queries, encode, json_response, named_classifiers

# A peer that takes longer leaves its models unknown, and the rest of the page up to date.
_PEER_SECONDS = 5
# In another site's frame, people could be led to press its buttons.
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'self'", "Cache-Control": "no-store"}
_TITLES = {HTTPStatus.NOT_FOUND: "Not found", HTTPStatus.SERVICE_UNAVAILABLE: "Not ready"}


class StatusPage(Queries):
    def __init__(self, backend: Backend, token: str | None, takes_posts: bool) -> None:
        super().__init__(backend, token)
        self._takes_posts = takes_posts

    @property
    def routes(self) -> list[Route]:
        compressed = [Middleware(GZipMiddleware, compresslevel=4)]
        return [
            Route("/", lambda one: self._answer(one, page.render_page), middleware=compressed),
            Route("/view", lambda one: self._answer(one, str), middleware=compressed),
            # For peers.
            Route("/view/fleet", lambda _: json_response(encode(self._own_fleet()))),
            Route("/view/article", self._article_for_peer),
        ]

    def _answer(self, request: Request, wrap: Callable[[Markup], str]) -> Response:
        fleet, status = self._fleet(), 200
        try:
            article = self._article(Address.of(request.query_params), fleet)
        except HTTPException as error:
            status, text = error.status_code, f"{error.detail[0].upper()}{error.detail[1:]}."
            article = page.render_message(_TITLES.get(HTTPStatus(status), "Not shown"), text)
        view = page.render_view(article, fleet, self._backend.config, self._takes_posts)
        return HTMLResponse(wrap(view), status, _HEADERS)

    def _fleet(self) -> Fleet:
        backend, parts = self._backend, [self._own_fleet()]
        for url in backend.peers():
            with suppress(RefusedError):
                answer = self._peer(url).request("GET", "/view/fleet", timeout=_PEER_SECONDS)
                parts.append(msgspec.json.decode(answer.content, type=Fleet))
        expected = backend.config.classifiers.values()
        return Fleet.together(
            parts, (Standing(one.name, one.model_name, is_known=False) for one in expected)
        )

    def _own_fleet(self) -> Fleet:
        backend = self._backend
        with backend.lock:
            figures, others = backend.figures(), backend.own_incidents()
            standings = [Standing.of(one, others) for one in figures.values()]
        vitals = backend.vitals()
        records = dict(vitals.records or {})
        return Fleet.of(standings, vitals.rejected or {}, records=records, is_ready=backend.ready)

    def _article(self, address: Address, fleet: Fleet) -> Markup:
        config = self._backend.config
        having = (
            one.name for one in fleet.standings for own in one.open if own.id == address.incident
        )
        only = next(iter(config.models)) if len(config.models) == 1 else ""
        address = replace(address, model=next(having, address.model or only))
        if not (address.model or address.incident):
            return page.render_overview(fleet)
        if not address.model:
            raise _no_such_incident(address)
        name, *_ = named_classifiers(config, address.model)
        if not any(one.name == name and one.is_known for one in fleet.standings):
            raise _restoring(address)
        if not (url := self._backend.elsewhere().get(name)):
            return self._own_article(address)
        try:
            return Markup(
                self._peer(url).request("GET", "/view/article", params=address.query).text
            )
        except RefusedError as error:
            raise HTTPException(error.status or 503, str(error)) from None

    def _article_for_peer(self, request: Request) -> Response:
        return HTMLResponse(self._own_article(Address.of(request.query_params)), headers=_HEADERS)

    def _own_article(self, address: Address) -> Markup:
        backend = self._backend
        names = named_classifiers(backend.config, address.model)
        with backend.lock:
            figures = {name: one for name, one in backend.figures().items() if name in names}
            if len(figures) < len(names):
                raise _restoring(address)
            article = page.render_article(figures, backend.own_incidents(), address)
        if article is None:
            raise _no_such_incident(address)
        return article


def _restoring(address: Address) -> HTTPException:
    told = "is being restored or handed over, or its worker is not answering"
    return HTTPException(503, f"the model {address.model} {told}. This page tries again by itself")


def _no_such_incident(address: Address) -> HTTPException:
    return HTTPException(404, f"there is no incident {address.incident}, or it is long forgotten")
