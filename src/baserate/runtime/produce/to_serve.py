"""Sends records to `serve`, and waits out its back-pressure and restarts."""

import time

from baserate.events.limits import MAX_UPLOAD_BYTES
from baserate.events.rows import Input
from baserate.runtime.http.client import Client, RefusedError

# A post that is sent twice counts once, so any doubt is settled by sending it again.
RETRY_FOR_SECONDS = 300
_RETRY_EVERY_SECONDS = 1
_NONE_ACCEPTED = 422


class ServeSink:
    def __init__(self, client: Client) -> None:
        self._client = client
        client.request("GET", "/healthz")  # A wrong address fails now, not after the retries.

    def send(self, input: Input, records: list[bytes]) -> int:
        body = b"\n".join(records)
        if len(body) > MAX_UPLOAD_BYTES and (half := len(records) // 2):
            return self.send(input, records[:half]) + self.send(input, records[half:])
        if body.count(b"\n") >= len(records):  # They come from an indented file.
            body = b"\n".join(record.replace(b"\n", b" ") for record in records)
        give_up_at = time.monotonic() + RETRY_FOR_SECONDS
        while True:
            try:
                headers = {"Content-Type": "application/x-ndjson"}
                answer = self._client.request("POST", f"/v1/{input}", content=body, headers=headers)
                return int(answer.json()["rejected"])
            except RefusedError as error:
                if error.status == _NONE_ACCEPTED:
                    return len(records)
                if not error.may_pass or time.monotonic() > give_up_at:
                    raise
            time.sleep(_RETRY_EVERY_SECONDS)

    def close(self) -> None:
        self._client.close()
