"""The status page. Any process shows every model, asking its peers where it must."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import msgspec
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from baserate.engine.explaining import SHIFTS
from baserate.engine.explanations import Explainer
from baserate.outputs.report import page
from baserate.outputs.report.address import Address
from baserate.outputs.report.standing import Fleet, Standing
from baserate.runtime.http.backend import Backend, UnavailableError
from baserate.runtime.http.client import RefusedError
from baserate.runtime.http.queries import Queries, encode, json_response, named_classifiers
from baserate.slices.explanation import Explanation

# A peer that takes longer leaves its models unknown, and the rest of the page up to date.
_PEER_SECONDS = 5
_KEPT_EXPLANATIONS = 16
# In another site's frame, people could be led to press its buttons.
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'self'", "Cache-Control": "no-store"}
_TITLES = {404: "Not found", 503: "Not ready"}


class StatusPage(Queries):
    def __init__(self, backend: Backend, token: str | None, takes_posts: bool) -> None:
        super().__init__(backend, token)
        self._takes_posts = takes_posts
        self._explained = lru_cache(_KEPT_EXPLANATIONS)(self._explain)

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
        address, fleet, status = Address.of(request.query_params), self._fleet(), 200
        try:
            article = self._article(address, fleet)
        except HTTPException as error:
            status, article = error.status_code, _message(error.status_code, error.detail)
        except UnavailableError as error:
            status, article = 503, _message(503, str(error))
        view = page.render_view(article, address, fleet, self._backend.config, self._takes_posts)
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
        return Fleet.of(
            standings,
            vitals.rejected or {},
            records=dict(vitals.records or {}),
            unread=sum((vitals.lag or {}).values()),
            is_ready=backend.ready,
        )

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
        names, explanation = named_classifiers(backend.config, address.model), None
        if address.incident and address.model in names:
            hour = self._read(address.model, lambda one: one.state.judge.next_hour)
            explanation = self._explained(address.model, address.incident, hour)
        with backend.lock:
            figures = {name: one for name, one in backend.figures().items() if name in names}
            if len(figures) < len(names):
                raise _restoring(address)
            article = page.render_article(figures, backend.own_incidents(), address, explanation)
        if article is None:
            raise _no_such_incident(address)
        return article

    def _explain(self, name: str, id: str, _hour: int | None) -> Explanation | None:
        """It takes too long for each refresh, or for the lock, and so is kept for a judged hour."""
        explainer, shown = self._read(name, lambda one: (Explainer(one), one.incidents))
        is_shift = all(one.kind in SHIFTS for one in shown if one.id == id)
        return explainer.incident(id) if is_shift and explainer.knows(id) else None


def _message(status: int, why: str) -> Markup:
    return page.render_message(_TITLES.get(status, "Not shown"), f"{why[0].upper()}{why[1:]}.")


def _restoring(address: Address) -> UnavailableError:
    told = "is being restored or handed over, or its worker is not answering"
    return UnavailableError(f"the model {address.model} {told}. This page tries again by itself")


def _no_such_incident(address: Address) -> HTTPException:
    return HTTPException(404, f"there is no incident {address.incident}, or it is long forgotten")
