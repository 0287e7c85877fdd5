"""A company's network on loopback: its certificate authority, and a proxy that speaks both HTTP and SOCKS5."""

import os
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
import trustme

from stubble.integrations.proxy.network_variables import network_variables


@pytest.fixture
def company(tmp_path, monkeypatch):
    """An authority, in place of the machine's own. `file` is its certificate, and `tls` has one that it signed."""
    for name in network_variables(os.environ):
        monkeypatch.delenv(name)
    authority = trustme.CA()
    authority.file, authority.tls = str(tmp_path / "authority.pem"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(authority.file)
    authority.issue_cert("127.0.0.1").configure_cert(authority.tls)
    return authority


class Tunnel(StreamRequestHandler):
    def handle(self):
        kind = "socks" if self.rfile.peek(1).startswith(b"\5") else "http"
        port = self.socks() if kind == "socks" else self.connect()
        self.server.used.append(kind)
        if port != self.server.leads_to:
            return
        with socket.create_connection(("127.0.0.1", port)) as target, suppress(ConnectionError):
            other = {target: self.connection, self.connection: target}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def socks(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        request = self.rfile.read(10)  # It names an IPv4 address, and ends in the port.
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return int.from_bytes(request[-2:])

    def connect(self):
        method, target, _ = self.rfile.readline().split()
        while self.rfile.readline().strip():
            pass
        if method != b"CONNECT":
            return None
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return int(target.rpartition(b":")[2])


@contextmanager
def company_proxy(upstream):
    """It leads to this upstream alone. `used` has the protocol of each connection."""
    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.used, server.leads_to = True, [], upstream.server_port
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
