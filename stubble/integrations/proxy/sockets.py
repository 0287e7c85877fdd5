"""The ports that the proxy listens on."""

import socket


def listen(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    """Clients can connect as soon as this returns. Their requests wait until the socket is served."""
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Without this, each small chunk of a stream can wait 40 ms for the one before it to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def origin_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
