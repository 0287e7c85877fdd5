"""Runs a real server on the loopback interface."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pytest

STARTUP_SECONDS = 240


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, health_url, folder, environment=None):
    log = folder / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while not _answers(health_url):
                if server.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"The server did not start:\n{log.read_text(errors='replace')}")
                time.sleep(0.1)
            yield
        finally:
            server.kill()


def _answers(url):
    with suppress(OSError), urlopen(url, timeout=5):
        return True
    return False
