"""The ports that the proxy listens on."""

import socket


def listen(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    """Clients can connect as soon as this returns. Their requests wait until the socket is served."""
    family = socket.AF_INET
    if ":" in host:
        family = socket.AF_INET6
    listener = socket.create_server((host, port), family=family)
    # Without this, each small chunk of a stream can wait 40 ms for the one before it to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def origin_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ":" in host:  # A URL has an IPv6 address in brackets.
        host = f"[{host}]"
    return f"http://{host}:{port}"
