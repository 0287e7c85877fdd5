"""A Redis server of the tests' own. Import `redis_url` into a conftest file to use it."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator

import pytest

_STARTUP_SECONDS = 20


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """Tests share the server, so each must use a conversation id of its own."""
    pytest.importorskip("redis", reason="the redis extra is not installed")
    program = shutil.which("redis-server")
    if program is None:
        pytest.skip("redis-server is not installed")
    folder = tmp_path_factory.mktemp("redis")
    log = folder / "log"
    log.touch()
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(folder), "--logfile", str(log)]
    with subprocess.Popen([program, *options]) as server:
        try:
            deadline = time.monotonic() + _STARTUP_SECONDS
            while "Ready to accept connections" not in log.read_text():
                if server.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"redis-server did not start:\n{log.read_text()}")
                time.sleep(0.01)
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.terminate()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
