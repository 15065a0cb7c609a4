"""Keeps out callers without the token, and web pages that the user's browser has open."""

import base64
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from baserate.config.http import is_loopback

PROBES = ("/healthz", "/readyz")


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, public_url: str | None) -> None:
        self._app, self._token = app, token
        self._public_host = public_url and urlsplit(public_url).hostname

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._objection(scope) or self._app)(scope, receive, send)

    def _objection(self, scope: Scope) -> Response | None:
        if scope["path"] in PROBES:
            return None
        headers = Headers(scope=scope)
        # Browsers put these on every post, and a page cannot take them off.
        from_a_page = "origin" in headers or "sec-fetch-site" in headers
        if from_a_page and scope["method"] not in ("GET", "HEAD"):
            return refusal(403, "web pages may not post to this monitor")
        if self._token is None:
            # A page can point its own name at 127.0.0.1, but its requests still carry that name.
            host = _host_name(headers.get("host", "localhost"))
            if not (is_loopback(host) or host == self._public_host):
                return refusal(403, "use localhost, or name this host in http.public_url")
        elif not hmac.compare_digest(_offered_token(headers), self._token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="baserate"'}
            return refusal(401, "send the token as `Authorization: Bearer ...`", challenge)
        return None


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
