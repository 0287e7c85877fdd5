"""Serving proxies on their sockets."""

import asyncio
import ctypes
import logging
import platform
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from stubble.errors import needs_extra
from stubble.integrations.proxy.app import Proxy
from stubble.pipeline.watch import WATCHERS

with needs_extra("proxy"):
    import uvicorn
    from starlette.types import Receive, Scope, Send

# Longer than any client keeps an idle connection, so that none sends a request just as the proxy closes it.
_KEEP_ALIVE_SECONDS = 620
_M_ARENA_MAX = -8  # From glibc's malloc.h.

# The proxy leaves a reply unfinished only on purpose, and logs the real cause itself.
_EXPECTED = ("ASGI callable returned without completing response", "Cancel %s running task")
logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(_EXPECTED))


@contextmanager
def serving(proxies: Mapping[socket.socket, Proxy], *, grace_seconds: int = 0) -> Iterator[None]:
    """Serves in a thread. On leaving, it stops accepting, and replies under way get `grace_seconds` to finish."""
    _share_one_heap()
    by_port = {listener.getsockname()[1]: proxy for listener, proxy in proxies.items()}

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        await by_port[scope["server"][1]](scope, receive, send)

    async def serve() -> None:
        watches = [asyncio.create_task(proxy.watch_for_erasures()) for proxy in proxies.values()]
        await server.serve(list(proxies))
        for watch in watches:
            watch.cancel()
        # A reply that was cut off has still to record what it cost.
        await asyncio.gather(*server.server_state.tasks, return_exceptions=True)
        for proxy in proxies.values():
            await proxy.aclose()

    settings = uvicorn.Config(
        application,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,  # A URL may hold an API key.
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=grace_seconds,
    )
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="stubble-proxy", daemon=True)
    WATCHERS.extend(proxy.metrics for proxy in proxies.values())
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
        for proxy in proxies.values():
            WATCHERS.remove(proxy.metrics)


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each could grow to `max_memory_bytes` and stay that large."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
