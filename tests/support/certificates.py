"""Certificates for servers on loopback."""

import ssl
import subprocess


def serve_privately(server, folder, monkeypatch):
    """Puts an HTTP server behind a certificate that only the system's own store will trust.

    Returns a function that installs it there.
    """
    store = folder / "authorities"
    store.mkdir()
    for name in ("server", "other"):
        request = "req -x509 -newkey ed25519 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
        outputs = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run(
            ["openssl", *request.split(), *outputs], cwd=folder, check=True, capture_output=True
        )
    # OpenSSL takes the system's store from these two. httpx by itself reads only the first.
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "other.crt"))
    monkeypatch.setenv("SSL_CERT_DIR", str(store))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)

    def install():
        (folder / "server.crt").rename(store / "server.crt")
        subprocess.run(["openssl", "rehash", store], check=True)

    return install
