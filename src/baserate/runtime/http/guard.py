"""Keeps out callers without the token, and web pages that the user's browser has open."""

import base64
import hmac
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from baserate.config.http import Right, is_loopback

PROBES = ("/healthz", "/readyz")


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


class Guard:
    def __init__(
        self, app: ASGIApp, rights: Mapping[str, set[Right]], public_url: str | None
    ) -> None:
        self._app, self._rights = app, rights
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
        if not self._rights:
            # A page can point its own name at 127.0.0.1, but its requests still carry that name.
            host = _host_name(headers.get("host", "localhost"))
            if not (is_loopback(host) or host == self._public_host):
                return refusal(403, "use localhost, or name this host in http.public_url")
            return None
        offered = _offered_token(headers)
        held = [
            rights
            for token, rights in self._rights.items()
            if hmac.compare_digest(offered, token.encode())
        ]
        if not held:
            challenge = {"WWW-Authenticate": 'Basic realm="baserate"'}
            return refusal(401, "send the token as `Authorization: Bearer ...`", challenge)
        if (needed := _needed(scope)) and needed not in held[0]:
            return refusal(403, f"this takes the token to {needed}")
        return None


def _needed(scope: Scope) -> Right | None:
    """Any token reads the totals, by which a sender learns whether its records were counted."""
    if scope["method"] in ("GET", "HEAD"):
        return None if scope["path"] in ("/v1/status", "/v1/models") else "read"
    return "send" if scope["path"] in ("/v1/decisions", "/v1/labels") else "act"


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
