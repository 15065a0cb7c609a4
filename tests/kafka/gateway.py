"""Stands in for a managed service's front door: TLS and a sign-in, ahead of a real broker."""

import shutil
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import suppress
from socketserver import ThreadingTCPServer

import pytest
from kafka import TopicPartition

from baserate.runtime.kafka.client import clients
from baserate.runtime.kafka.client.group import read_range
from tests.support.kafka import create_topics

SASL_HANDSHAKE, SASL_AUTHENTICATE = 17, 36
# Brokers that offer a later version would be sent one with tagged fields.
_SIGN_IN_VERSIONS = {struct.pack(">3h", 36, 0, 2): struct.pack(">3h", 36, 0, 1)}


def self_signed(folder, name, *options):
    if not shutil.which("openssl"):
        pytest.skip("the TLS tests need openssl")
    key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    outputs = ["-subj", f"/CN={name}", "-keyout", key, "-out", certificate]
    command = ["openssl", *request.split(), *outputs, *options]
    subprocess.run(command, check=True, capture_output=True, cwd=folder)
    (folder / f"{name}.pem").write_text(key.read_text() + certificate.read_text())


def assert_all_clients_work(servers, kafka):
    topic = create_topics(servers, secure=1)["secure"]
    large = bytes(range(256)) * 3000
    with clients.open_admin(kafka) as admin, clients.open_producer(kafka) as producer:
        assert topic in admin.list_topics()
        producer.send(topic, large).get(30)
    assert list(read_range(kafka, TopicPartition(topic, 0))) == [(None, large)]


class Gateway(ThreadingTCPServer):
    """Lets anyone in, and keeps what they said in `sign_ins`. `swaps` change bytes either way."""

    daemon_threads = True

    def __init__(self, servers, key_and_certificate, swaps=None):
        super().__init__(("127.0.0.1", 0), None)
        host, port = servers.split(":")
        self._broker = host, int(port)
        self.servers = "{}:{}".format(*self.server_address)
        self.sign_ins = []
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(key_and_certificate)
        advertised = {_address(*self._broker): _address(*self.server_address)}
        self._swaps = advertised | _SIGN_IN_VERSIONS | (swaps or {})

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, _):
        with (
            suppress(OSError, struct.error),
            self._tls.wrap_socket(request, server_side=True) as client,
            socket.create_connection(self._broker) as broker,
            client.makefile("rb") as requests,
            broker.makefile("rb") as replies,
        ):
            while True:
                request = self._read(requests)
                if not (reply := self._own_reply(request)):
                    broker.sendall(_sized(request))
                    reply = self._read(replies)
                client.sendall(_sized(reply))

    def _read(self, stream):
        frame = stream.read(*struct.unpack(">i", stream.read(4)))
        for found, put in self._swaps.items():
            frame = frame.replace(found, put)
        return frame

    def _own_reply(self, request):
        api, _, correlation, name_bytes = struct.unpack_from(">hhih", request)
        body, success = request[10 + name_bytes :], struct.pack(">ih", correlation, 0)
        if api == SASL_HANDSHAKE:
            self._mechanism = body[2:]
            return success + struct.pack(">i", 1) + body
        if api == SASL_AUTHENTICATE:
            self.sign_ins.append(body[4:])
            answer = b"{}" if self._mechanism == b"AWS_MSK_IAM" else b""
            no_message, no_expiry = struct.pack(">h", -1), struct.pack(">q", 0)
            return success + no_message + _sized(answer) + no_expiry
        return None


def _address(host, port):
    return host.encode() + struct.pack(">i", port)


def _sized(data):
    return struct.pack(">i", len(data)) + data
