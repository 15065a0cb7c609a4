"""Sends records to `serve`, and waits out its back-pressure and restarts."""

import time
from typing import Any

from baserate.events.limits import MAX_UPLOAD_BYTES
from baserate.events.rows import Input
from baserate.join.join import FORGOTTEN_RECORDS
from baserate.runtime.http.client import Client, RefusedError

# A post that is sent twice counts once, so any doubt is settled by sending it again.
RETRY_FOR_SECONDS = 300
_RETRY_EVERY_SECONDS = 1
_NONE_ACCEPTED = 422


class ServeSink:
    def __init__(self, client: Client) -> None:
        self._client = client
        client.request("GET", "/healthz")  # A wrong address fails now, not after the retries.
        self._forgotten_before: int | None = None

    def send(self, input: Input, records: list[bytes]) -> int:
        if self._forgotten_before is None:
            self._forgotten_before = self._forgotten()
        body = b"\n".join(records)
        if len(body) > MAX_UPLOAD_BYTES and (half := len(records) // 2):
            return self.send(input, records[:half]) + self.send(input, records[half:])
        if body.count(b"\n") >= len(records):  # They come from an indented file.
            body = b"\n".join(record.replace(b"\n", b" ") for record in records)
        headers = {"Content-Type": "application/x-ndjson"}
        try:
            answer = self._request("POST", f"/v1/{input}", content=body, headers=headers)
        except RefusedError as error:
            if error.status == _NONE_ACCEPTED:
                return len(records)
            raise
        return int(answer["rejected"])

    def count_forgotten(self) -> int:
        """Since the first post. The join runs after a post's answer, but before any read."""
        return 0 if self._forgotten_before is None else self._forgotten() - self._forgotten_before

    def _forgotten(self) -> int:
        models = self._request("GET", "/v1/models")
        return sum(model["totals"].get(FORGOTTEN_RECORDS, 0) for model in models)

    def _request(self, method: str, path: str, **options: Any) -> Any:
        give_up_at = time.monotonic() + RETRY_FOR_SECONDS
        while True:
            try:
                return self._client.request(method, path, **options).json()
            except RefusedError as error:
                if not error.may_pass or time.monotonic() > give_up_at:
                    raise
            time.sleep(_RETRY_EVERY_SECONDS)

    def close(self) -> None:
        self._client.close()
