"""`POST /v1/decisions` and `POST /v1/labels`: bounded bodies in, receipts out."""

import asyncio
import io
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, Protocol

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from baserate.events.limits import MAX_UPLOAD_BYTES
from baserate.events.parser import INPUTS
from baserate.events.rows import Input, Rejected
from baserate.runtime.http.backend import OverloadedError, UnavailableError
from baserate.runtime.http.queries import encode

# Of all the posts that have yet to be answered.
MAX_HELD_BYTES = 2 * MAX_UPLOAD_BYTES
MAX_OPEN_POSTS = 2_000
STALLED_AFTER_SECONDS = 60.0
_SHOWN_REJECTS = 100


class Upload(NamedTuple):
    input: Input
    body: bytes
    content_type: str


class Receipt(NamedTuple):
    accepted: int
    rejected: list[Rejected]


class Inbox(Protocol):
    def submit(self, upload: Upload) -> Future[Receipt]:
        """Must not block. The receipt comes once the records are durable."""

    def turned_away(self, input: Input, error: UnavailableError) -> None: ...


def ingest_routes(inbox: Inbox) -> list[Route]:
    door = _Door(inbox)
    return [Route(f"/v1/{one}", partial(door.post, one), methods=["POST"]) for one in INPUTS]


class _Door:
    """Runs on the event loop alone, so it needs no lock."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._held_bytes = self._open_posts = 0

    async def post(self, input: Input, request: Request) -> Response:
        _check_headers(request)
        body = io.BytesIO()
        self._open_posts += 1
        try:
            await self._read(request, body)
            upload = Upload(input, body.getvalue(), request.headers.get("content-type", ""))
            return _answer(await asyncio.wrap_future(self._inbox.submit(upload)))
        except UnavailableError as error:
            self._inbox.turned_away(input, error)
            raise
        except (ClientDisconnect, TimeoutError):
            raise HTTPException(408, "the body did not arrive in full") from None
        finally:
            self._open_posts -= 1
            self._held_bytes -= body.tell()

    async def _read(self, request: Request, body: io.BytesIO) -> None:
        async with asyncio.timeout(STALLED_AFTER_SECONDS) as deadline:
            async for part in request.stream():
                deadline.reschedule(asyncio.get_running_loop().time() + STALLED_AFTER_SECONDS)
                self._held_bytes += body.write(part)
                _check_size(body.tell())
                if self._held_bytes > MAX_HELD_BYTES or self._open_posts > MAX_OPEN_POSTS:
                    raise OverloadedError("too many posts are under way; send this again shortly")


def _check_headers(request: Request) -> None:
    headers = request.headers
    _check_size(int(headers.get("content-length", 0)))
    # The parser knows gzip by its first bytes.
    if headers.get("content-encoding", "gzip").lower() not in ("gzip", "identity"):
        raise HTTPException(415, "the only content encoding that is read is gzip")
    if headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, as `curl --data-binary` does")


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"a post holds at most {MAX_UPLOAD_BYTES >> 20} MiB; split it")


def _answer(receipt: Receipt) -> Response:
    shown = [
        {"position": one.position, "reason": one.reason, "detail": one.detail}
        for one in receipt.rejected[:_SHOWN_REJECTS]
    ]
    answer = {"accepted": receipt.accepted, "rejected": len(receipt.rejected), "rejects": shown}
    if receipt.accepted or not receipt.rejected:
        return Response(encode(answer), media_type="application/json")
    answer["error"] = f"no record was accepted: {receipt.rejected[0].detail}"
    return Response(encode(answer), 422, media_type="application/json")
