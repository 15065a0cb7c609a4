"""A webhook receiver on loopback, which keeps what it is sent and answers as it is told."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


def wait_until(condition, seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return value


@dataclass
class Delivery:
    path: str
    headers: dict
    body: bytes
    status: int
    at: float

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """It answers from `answers`, pairs of status and headers, and after those with `status`."""

    def __init__(self, port=0):
        self.attempts, self.answers, self.status = [], deque(), 200
        self.awake = threading.Event()  # Cleared, it leaves its callers waiting.
        self.awake.set()
        self.server = ThreadingHTTPServer(("127.0.0.1", port), self._handler())
        self.port = self.server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def delivered(self):
        return [one for one in self.attempts if one.status < 300]

    def wait_for(self, count, seconds=30):
        wait_until(lambda: len(self.delivered) >= count, seconds)
        return self.delivered

    def close(self):
        self.awake.set()
        self.server.shutdown()
        self.server.server_close()

    def _handler(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                receiver.awake.wait()
                answers = receiver.answers
                status, extra = answers.popleft() if answers else (receiver.status, {})
                headers = {name.lower(): value for name, value in self.headers.items()}
                receiver.attempts.append(Delivery(self.path, headers, body, status, time.time()))
                self.send_response(status)
                for name, value in (extra | {"Content-Length": "0"}).items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        return Handler


@pytest.fixture
def receiver():
    started = Receiver()
    yield started
    started.close()
