"""Pointing a program at the proxy for one run, without editing any of its files. One module for each client."""

from collections.abc import Callable
from pathlib import Path

from stubble.integrations.proxy.clients import claude, codex, gemini, opencode, sdks
from stubble.integrations.proxy.clients.launch import Launch, past_http_proxy

_CLIENTS: dict[str, Callable[[Launch], None]] = {
    "claude": claude.point,
    "codex": codex.point,
    "gemini": gemini.point,
    "opencode": opencode.point,
}


def point_at_proxy(launch: Launch) -> None:
    """Changes the launch's arguments and environment, and opens the ports that they name."""
    _CLIENTS.get(Path(launch.program).stem, sdks.point)(launch)
    launch.environment |= past_http_proxy(launch.environment | launch.network)
