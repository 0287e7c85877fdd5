"""What an install adds to each client's settings. One module for each client."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from stubble.installing.clients import claude, codex
from stubble.installing.edits import Addition
from stubble.integrations.proxy.clients.launch import Settings
from stubble.integrations.proxy.installed import Installation
from stubble.integrations.proxy.routes import ChooseUpstream, Upstream


class Client(Protocol):
    """`BASE_PATH` is the part of the API's path that a base URL holds, and `PROVIDER` serves a client with none."""

    TITLE: str
    BASE_PATH: str
    PROVIDER: ChooseUpstream
    LIMITS: tuple[str, ...]

    def settings_file(self) -> Path: ...

    def environment(self, settings: Settings) -> dict[str, str]:
        """The variables that the client runs with, which may say how to reach its provider."""

    def obstacle(self, settings: Settings) -> str | None:
        """What in the client's settings keeps an install from working, and how to mend it."""

    def additions(self, installation: Installation, read: Callable[[Path], Settings]) -> dict[Path, list[Addition]]:
        """`read` gives a file's settings without what an earlier install added."""


CLIENTS: dict[str, Client] = {"claude": claude, "codex": codex}


def upstream_of(installation: Installation) -> ChooseUpstream:
    client = CLIENTS[installation.client]
    if installation.upstream is None:
        return client.PROVIDER
    return Upstream(installation.upstream, client.BASE_PATH).choose
