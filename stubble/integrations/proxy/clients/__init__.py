"""Pointing a program at the proxy for one run, without editing any of its files. One module for each client."""

from collections.abc import Callable
from pathlib import Path

from stubble.integrations.proxy.clients import claude, codex, gemini, opencode, sdks
from stubble.integrations.proxy.clients.launch import Launch

_CLIENTS: dict[str, Callable[[Launch], None]] = {
    "claude": claude.point,
    "codex": codex.point,
    "gemini": gemini.point,
    "opencode": opencode.point,
}


def point_at_proxy(launch: Launch) -> None:
    """Changes the launch's arguments and environment, and opens the ports that they name."""
    _CLIENTS.get(Path(launch.program).stem, sdks.point)(launch)
    bypass_http_proxy(launch.environment)


def bypass_http_proxy(environment: dict[str, str]) -> None:
    """A company's HTTP proxy cannot reach this machine's loopback ports. stubble itself still goes through it."""
    if not any(name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY") for name in environment):
        return
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    if not hosts:
        environment["no_proxy"] = environment["NO_PROXY"] = "127.0.0.1"
    elif hosts != "*":  # A star covers every host, but only if it stands alone.
        environment["no_proxy"] = environment["NO_PROXY"] = f"{hosts},127.0.0.1"
