"""Takes the configuration file anew while the monitor runs: on SIGHUP, or `POST /v1/reload`."""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing
from http import HTTPStatus
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from baserate.config import load_config
from baserate.errors import BaserateError
from baserate.outputs.webhooks.sender import check_secrets
from baserate.runtime.http.app import make_app
from baserate.runtime.http.backend import Reloadable, UnavailableError
from baserate.runtime.http.client import Client, RefusedError
from baserate.runtime.http.queries import LOCAL
from baserate.runtime.http.server import check_exposure

log = logging.getLogger(__name__)

_PATH = "/v1/reload"


class ReloadingApp:
    """The app for the configuration in force, whose tokens and limits are built into it."""

    def __init__(
        self, backend: Reloadable, file: Path | None, host: str, more_routes: Sequence[Route] = ()
    ) -> None:
        self._backend, self._file, self._host = backend, file, host
        self._routes = [*more_routes, Route(_PATH, self._reload_all, methods=["POST"])]
        self._app = make_app(backend, self._routes)
        self._one_at_a_time = threading.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def reload(self) -> None:
        """Logs what came of it. If it raises, the old configuration stays."""
        with self._one_at_a_time:
            try:
                if self._file is None:
                    raise BaserateError("this monitor was not started from a configuration file")
                config = load_config(self._file)
                check_exposure(self._host, config.http)
                check_secrets(config.webhooks)
                self._backend.reconfigure(config)
            except BaserateError as error:
                log.error("the configuration was not reloaded: %s", error)
                raise
            self._app = make_app(self._backend, self._routes)
            log.info("reloaded %s", self._file)

    def _reload_all(self, request: Request) -> Response:
        """Each worker reads its own file. They go by the caller's token, which they still take."""
        is_passed_on = LOCAL in request.query_params
        if not (is_passed_on or self._backend.ready):  # It does not know its peers yet.
            raise UnavailableError("not ready to reload; try again, or send SIGHUP")
        peers = [] if is_passed_on else self._backend.peers()
        self.reload()
        headers = {
            name: value for name, value in request.headers.items() if name == "authorization"
        }
        failures = []
        for url in peers:
            try:
                with closing(Client(url, None)) as peer:
                    peer.request("POST", _PATH, params={LOCAL: "1"}, headers=headers)
            except RefusedError as error:
                failures.append(f"{url} did not: {error}")
        if failures:
            raise HTTPException(
                HTTPStatus.CONFLICT, "\n".join(["this worker took the file, but", *failures])
            )
        models = list(self._backend.config.models)
        return JSONResponse({"models": models, "processes": 1 + len(peers)})
