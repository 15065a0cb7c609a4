"""Binds the port, and serves an app from a thread of its own."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from baserate.config.http import TOKEN_VARIABLE, Http, is_loopback
from baserate.errors import BaserateError

log = logging.getLogger(__name__)

# Within the 30 s that Kubernetes allows, with time left for a last checkpoint.
_DRAIN_SECONDS = 15


def listen(host: str, port: int, http: Http) -> socket.socket:
    """Port 0 takes any free one."""
    check_exposure(host, http)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise BaserateError(f"cannot listen on {host}:{port}: {error}") from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_exposure(host: str, http: Http) -> None:
    """Also fails if a token cannot be read."""
    if not http.rights() and not is_loopback(host):
        raise BaserateError(
            f"on {host} other machines could read and post, so a token is needed: "
            f"set {TOKEN_VARIABLE}, or http.token in the configuration"
        )


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def serving(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """On the way out, requests that are under way are answered first."""
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )
    url = url_of(listener)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    log.info("listening on %s", url, extra={"url": url})
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
