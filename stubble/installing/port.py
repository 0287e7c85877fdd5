"""Holding the proxy's port.

The port and a lock on a private file are taken together, and handed from process to process together. So while the lock
is held, the port is this user's proxy. Nothing has to be sent to the port to find that out.
"""

import fcntl
import os
import random
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from offload import StubbleError
from stubble.installing.launcher import launcher_of
from stubble.integrations.proxy.installed import Installation, folder_of, record_of
from stubble.integrations.proxy.sockets import listen

# Below the ports that systems hand out to any program that asks for a free one.
_PORTS = range(20_000, 32_000)
_TRIES = 100


class PortTaken(StubbleError):
    """Another program listens on the proxy's port."""


class Hold(NamedTuple):
    """The file descriptors of the listening socket and of the lock."""

    listener: int
    lock: int

    def command(self, client: str) -> list[str]:
        """What serves on this socket."""
        return [str(launcher_of(client)), "serve", *map(str, self)]


def log_of(client: str) -> Path:
    return folder_of(client) / "log"


@contextmanager
def alone(client: str) -> Iterator[None]:
    """Keeps out every other install and start. The functions below that use the lock are called inside this."""
    folder_of(client).mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder_of(client) / "starting.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if not record_of(client).exists():  # After an uninstall, or an install that was refused.
                shutil.rmtree(folder_of(client), ignore_errors=True)


def is_running(client: str) -> bool:
    if (lock := _lock(client)) is None:
        return True
    os.close(lock)
    return False


def is_free(port: int) -> bool:
    with suppress(OSError), listen(port=port):
        return True
    return False


def free_port() -> int:
    for port in random.sample(_PORTS, _TRIES):
        if is_free(port):
            return port
    raise StubbleError("No port on 127.0.0.1 could be opened.")


def take(installation: Installation) -> Hold | None:
    """Returns None if the proxy is running already."""
    if (lock := _lock(installation.client)) is None:
        return None
    try:
        listener = listen(port=installation.port)
    except OSError:
        os.close(lock)
        raise PortTaken(f"Another program holds port {installation.port}.") from None
    return Hold(listener.detach(), lock)


def start(installation: Installation) -> None:
    """Starts the proxy unless it is running. Clients can connect as soon as this returns."""
    if (hold := take(installation)) is None:
        return
    with log_of(installation.client).open("ab") as log:
        subprocess.Popen(
            hold.command(installation.client),
            pass_fds=hold,
            env={},
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    for descriptor in hold:
        os.close(descriptor)


def _lock(client: str) -> int | None:
    lock = os.open(folder_of(client) / "running.lock", os.O_CREAT | os.O_WRONLY, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock
