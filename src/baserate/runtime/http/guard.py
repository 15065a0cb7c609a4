"""Keeps out callers without the token, and other sites' pages that the user's browser has open."""

import base64
import hmac
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from baserate.config.http import Right, is_loopback
from baserate.outputs.report.page import render_refusal

PROBES = ("/healthz", "/readyz")
SENDING = ("/v1/decisions", "/v1/labels")
_SIGN_IN = "Reload this page, and give the token to read or to act as the password, under any name."
_CANNOT_READ = "That token may only send events. Sign in with the token to read or to act."


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


class Guard:
    def __init__(
        self, app: ASGIApp, rights: Mapping[str, set[Right]], public_url: str | None
    ) -> None:
        self._app, self._rights = app, rights
        self._public = urlsplit(public_url or "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._objection(scope) or self._app)(scope, receive, send)

    def _objection(self, scope: Scope) -> Response | None:
        if scope["path"] in PROBES:
            return None
        headers = Headers(scope=scope)
        if scope["method"] not in ("GET", "HEAD") and self._is_from_another_site(headers):
            return refusal(403, "only this monitor's own page may post to it")
        if not self._rights:
            # A page can point its own name at 127.0.0.1, but its requests still carry that name.
            host = _host_name(headers.get("host", "localhost"))
            if not (is_loopback(host) or host == self._public.hostname):
                why = "use localhost, or name this host in http.public_url"
                return _shut_out(scope, 403, why, f"{why.capitalize()}.")
            return None
        offered = _offered_token(headers)
        held = [
            rights
            for token, rights in self._rights.items()
            if hmac.compare_digest(offered, token.encode())
        ]
        if not held:
            return _shut_out(scope, 401, "send the token as `Authorization: Bearer ...`", _SIGN_IN)
        if (needed := _needed(scope)) and needed not in held[0]:
            return _shut_out(scope, 403, f"this takes the token to {needed}", _CANNOT_READ)
        return None

    def _is_from_another_site(self, headers: Headers) -> bool:
        """A page can neither set nor remove these. Over plain HTTP, browsers send only `Origin`."""
        if "sec-fetch-site" in headers:
            return headers["sec-fetch-site"] != "same-origin"
        own = [f"{scheme}://{headers.get('host')}" for scheme in ("http", "https")]
        public = f"{self._public.scheme}://{self._public.netloc}"
        return "origin" in headers and headers["origin"] not in (*own, public)


def _shut_out(scope: Scope, status: int, to_programs: str, to_people: str) -> Response:
    headers = {"WWW-Authenticate": 'Basic realm="baserate"'} if status == 401 else {}
    if scope["path"] == "/":
        return HTMLResponse(render_refusal(to_people), status, headers)
    return refusal(status, to_programs, headers)


def _needed(scope: Scope) -> Right | None:
    """Any token reads the totals, by which a sender learns whether its records were counted."""
    if scope["path"] == "/v1/rows":
        return "act"  # Rows are personal data, and Prometheus holds the token to read.
    if scope["method"] in ("GET", "HEAD"):
        return None if scope["path"] in ("/v1/status", "/v1/models") else "read"
    return "send" if scope["path"] in SENDING else "act"


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _offered_token(headers: Headers) -> bytes:
    """A browser can send it only as the password of a sign-in, under any user name."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode()
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
