"""Talks to a running monitor: for the commands, and for a worker that asks another."""

from typing import Any

import httpx

from baserate.config.http import TOKEN_VARIABLE, is_loopback
from baserate.errors import BaserateError
from baserate.tls import trusted_authorities

# A year of daily rows for thousands of segments takes a while to work out.
_TIMEOUT = httpx.Timeout(300, connect=5)


class RefusedError(BaserateError):
    """`status` is None when no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def may_pass(self) -> bool:
        return self.status in (None, 429, 502, 503, 504)


class Client:
    def __init__(
        self, url: str, token: str | None, transport: httpx.BaseTransport | None = None
    ) -> None:
        self.url = url if "://" in url else f"http://{url}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            # A proxy named in the environment could not reach this machine's loopback.
            by_proxy = not is_loopback(httpx.URL(self.url).host)
        except httpx.InvalidURL as error:
            raise BaserateError(f"{url} is not a URL: {error}") from None
        self._http = httpx.Client(
            base_url=self.url,
            headers=headers,
            timeout=_TIMEOUT,
            transport=transport,
            trust_env=by_proxy,
            verify=trusted_authorities(),
        )

    def get(self, path: str, **query: str | None) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self.request("GET", path, params=given).json()

    def request(
        self, method: str, path: str, stream: bool = False, **options: Any
    ) -> httpx.Response:
        """With `stream`, the body of a success is left for the caller to read."""
        try:
            request = self._http.build_request(method, path, **options)
            response = self._http.send(request, stream=stream)
            if not response.is_success:
                response.read()
        except httpx.TransportError as error:
            raise RefusedError(f"no monitor answers at {self.url} ({error})") from None
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise RefusedError(f"{self.url} wants its token; put it in {TOKEN_VARIABLE}", 401)
        if not response.is_success:
            raise RefusedError(_complaint(response), response.status_code)
        return response

    def close(self) -> None:
        self._http.close()


def _complaint(response: httpx.Response) -> str:
    try:
        return str(response.json()["error"])
    except (ValueError, LookupError, TypeError):
        return f"{response.url} answered {response.status_code} {response.reason_phrase}"
