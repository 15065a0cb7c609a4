"""Stands in for your pager: prints each webhook's path and JSON on one line."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Printer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"{self.path} {json.dumps(body)}\n", end="", flush=True)
        self.do_GET()

    def do_GET(self) -> None:
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        """Health checks would drown the webhooks."""


host, port = sys.argv[1].split(":")
ThreadingHTTPServer((host, int(port)), Printer).serve_forever()
