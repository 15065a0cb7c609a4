"""Posts records to `baserate serve`."""

import json
import os
import ssl
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from baserate_client.destination import Input, Receipt

# A monitor that is behind holds a post for 20 seconds before it answers.
_TIMEOUT_SECONDS = 30
_COUNTED = (HTTPStatus.OK, HTTPStatus.UNPROCESSABLE_ENTITY)
# Any other answer may be mended on the far side, while the records wait.
_FAULT_OF_THE_BODY = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


class Serve:
    """`token` defaults to `BASERATE_SEND_TOKEN`, and then to `BASERATE_TOKEN`."""

    def __init__(
        self, url: str, *, token: str | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("give the URL as http://host:port or https://host, with no password")
        if tls and parts.scheme == "http":
            raise ValueError("`tls` needs an https:// URL")
        token = token or os.environ.get("BASERATE_SEND_TOKEN") or os.environ.get("BASERATE_TOKEN")
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token := token and token.strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("a token must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        kind = partial(HTTPSConnection, context=tls) if parts.scheme == "https" else HTTPConnection
        port = parts.port or (443 if parts.scheme == "https" else 80)
        self._open = partial(kind, parts.hostname, port, timeout=_TIMEOUT_SECONDS)
        self._prefix = parts.path.rstrip("/")

    def connect(self, input: Input) -> "_Route":
        return _Route(self._open, f"{self._prefix}/v1/{input}", self._headers)


@dataclass(frozen=True)
class _Route:
    """Each post has a socket of its own, so none goes stale."""

    open: Callable[[], HTTPConnection]
    path: str
    headers: dict[str, str]

    def send(self, records: list[bytes]) -> Receipt:
        with closing(self.open()) as http:
            http.request("POST", self.path, b"\n".join(records), self.headers)
            response = http.getresponse()
            body = response.read()
        if response.status in _COUNTED:
            answer = json.loads(body)
            reason = answer["rejects"][0]["detail"] if answer["rejected"] else ""
            return Receipt(answer["rejected"], reason)
        complaint = f"{self.path} answered {response.status} {body[:200].decode(errors='replace')}"
        if response.status in _FAULT_OF_THE_BODY:
            return Receipt(len(records), complaint)
        raise ConnectionError(complaint)

    def close(self) -> None:
        pass
