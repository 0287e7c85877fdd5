"""The requests that the proxy answers itself, with an error."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse

MAX_BODY_BYTES = 100_000_000

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self) -> JSONResponse:
        """Every provider's SDK finds the message in this shape."""
        error = {"type": "proxy_error", "code": self.status, "message": f"stubble: {self}"}
        return JSONResponse({"type": "error", "error": error}, self.status)


def admit(request: Request, allowed_hosts: Collection[str]) -> None:
    """Raises `Refused` for a request that must not be relayed."""
    headers, path = request.headers, request.scope["path"]
    host, own_address = headers.get("host", ""), request.scope["server"][0]
    # A web page can reach a local port, by its own name if it points that name here. These two headers give it away.
    if _hostname(host) not in (*_LOOPBACK, own_address, *allowed_hosts):
        raise Refused(403, "The Host header does not name this proxy. Allow the name with --allow-host.")
    if headers.get("origin") not in (None, f"http://{host}"):
        raise Refused(403, "Requests from web pages are refused.")
    if not request.scope["raw_path"].startswith(b"/") or ".." in path.split("/"):
        raise Refused(400, 'The target must be a path with no "..". Use the proxy as a base URL, not as HTTP_PROXY.')
    if headers.get("upgrade", "").lower() == "websocket":
        # On this status Codex falls back to HTTP at once. On any other it tries again for several seconds.
        raise Refused(426, "WebSockets are not relayed. Use HTTP.")
    check_size(int(headers.get("content-length", 0)))


async def read_body(request: Request) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        check_size(size)
        chunks.append(chunk)
    return b"".join(chunks)


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refused(413, f"The request is too large. The proxy takes up to {MAX_BODY_BYTES:,} bytes, uncompressed.")


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
