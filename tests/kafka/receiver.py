"""A webhook receiver that can be taken down."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    """`deliveries` holds each accepted request's path, `webhook-id` and body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.deliveries, self.refusals, self.is_down = [], 0, False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def lines(self, path):
        """The alerts and triggers sent to a path, once for each `webhook-id`."""
        return list({id: body["data"] for to, id, body in self.deliveries if to == path}.values())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if is_down := self.server.is_down:
            self.server.refusals += 1
        else:
            self.server.deliveries.append((self.path, self.headers["webhook-id"], json.loads(body)))
        self.send_response(503 if is_down else 204)
        self.end_headers()

    def log_message(self, *_):
        pass
