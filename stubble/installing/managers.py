"""The system's service manager, which starts the proxy at login and whenever all of its processes have died."""

import os
import plistlib
import pwd
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_config_path

from stubble.installing import documents
from stubble.installing.launcher import launcher_of

_COMMAND_SECONDS = 30

# With ExitType=cgroup, the service lives on while the standby takes over, so the port stays held.
_UNIT = """\
[Unit]
Description=stubble's proxy for {client}
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh "{launcher}" watch
ExitType=cgroup
Restart=always
RestartSec=2
TimeoutStopSec=5

[Install]
WantedBy=default.target
"""


class Service(NamedTuple):
    """A file for the manager, and its commands. `probe` succeeds if the manager is there for this user."""

    manager: str
    file: Path
    content: bytes
    probe: list[str]
    enable: list[str]
    disable: list[str]
    is_active: list[str]


def systemd_unit(client: str) -> Service:
    name, systemctl = f"stubble-{client}.service", ["systemctl", "--user"]
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"})
    return Service(
        "systemd",
        user_config_path("systemd") / "user" / name,
        os.fsencode(_UNIT.format(client=client, launcher=str(launcher_of(client)).translate(escapes))),
        probe=[*systemctl, "show-environment"],
        enable=[*systemctl, "enable", "--now", name],
        disable=[*systemctl, "disable", "--now", name],
        is_active=[*systemctl, "is-active", name],
    )


def launchd_agent(client: str) -> Service:
    label, domain = f"stubble.{client}", f"gui/{os.getuid()}"
    file = Path.home() / "Library" / "LaunchAgents" / f"{label}.plist"
    job = {"Label": label, "ProgramArguments": [str(launcher_of(client)), "watch"]}
    return Service(
        "launchd",
        file,
        # Abandoning the process group lets the standby outlive the proxy.
        plistlib.dumps({**job, "RunAtLoad": True, "KeepAlive": True, "AbandonProcessGroup": True}),
        probe=["launchctl", "print", domain],
        enable=["launchctl", "bootstrap", domain, str(file)],
        disable=["launchctl", "bootout", f"{domain}/{label}"],
        is_active=["launchctl", "print", f"{domain}/{label}"],
    )


def available(client: str) -> Service | None:
    service = _service(client)
    # launchd knows a job by its label alone, so an install in a scratch home would take the real one's place.
    if service.manager == "launchd" and Path.home() != Path(pwd.getpwuid(os.getuid()).pw_dir):
        return None
    return service if succeeds(service.probe) else None


def register(service: Service) -> bool:
    """Returns False, and leaves no file, if the manager does not take it."""
    documents.write(service.file, service.content, mode=0o644)
    if succeeds(service.enable) or succeeds(service.is_active):
        return True
    service.file.unlink()
    return False


def unregister(client: str) -> None:
    service = _service(client)
    if service.file.exists():
        succeeds(service.disable)
        service.file.unlink()


def succeeds(command: list[str]) -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, capture_output=True, timeout=_COMMAND_SECONDS).returncode == 0
    return False


def _service(client: str) -> Service:
    if sys.platform == "darwin":
        return launchd_agent(client)
    return systemd_unit(client)
