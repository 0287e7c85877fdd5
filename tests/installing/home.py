"""A scratch home in which stubble can be installed, and the processes that an install starts there."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from stubble.installing.port import is_free
from tests.cli.command import STUBBLE, run_stubble
from tests.proxy.real_clients import Machine

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It finds processes in /proc.")


def until(condition):
    """Waits for something that another process does. The limit only ends a test that has failed."""
    deadline = time.monotonic() + 90
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return result


class Home(Machine):
    def __init__(self, folder):
        super().__init__(folder)
        self.state = self.home / ".local/state/stubble"
        self.claude_file, self.codex_file = self.home / ".claude/settings.json", self.home / ".codex/config.toml"

    def stubble(self, *arguments, **variables):
        return run_stubble(*arguments, cwd=self.project, env=self.environment | variables)

    def install(self, *arguments):
        return self.run(STUBBLE, "install", *arguments).stdout

    def port(self, client):
        return json.loads((self.state / "installed" / client / "proxy.json").read_text())["port"]

    def launcher(self, client):
        return self.state / "installed" / client / "stubble-proxy"

    def hook(self, client, port=None, **variables):
        command = [self.launcher(client), "ensure", str(port or self.port(client))]
        return subprocess.run(command, env=self.environment | variables, capture_output=True, text=True)

    def processes(self):
        """Those that hold this home's lock, by their ids: "proxy" or "standby"."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                files = [str(each.readlink()) for each in (process / "fd").iterdir()]
                if any(file.startswith(str(self.state)) and "running.lock" in file for file in files):
                    is_standby = b"stubble-standby" in (process / "cmdline").read_bytes()
                    found[int(process.name)] = "standby" if is_standby else "proxy"
        return found

    def pid_of(self, role):
        until(lambda: sorted(self.processes().values()) == ["proxy", "standby"])
        return next(pid for pid, each in self.processes().items() if each == role)

    def kill_all(self):
        """As a power cut would. The processes share a group, so they die together."""

        def are_gone():
            processes = self.processes()
            for pid in processes:
                with suppress(ProcessLookupError):
                    if os.getpgid(pid) != os.getpgrp():
                        os.killpg(os.getpgid(pid), signal.SIGKILL)
            return not processes

        clients = [record.parent.name for record in self.state.glob("installed/*/proxy.json")]
        ports = [self.port(client) for client in clients] if self.processes() else []
        until(are_gone)
        # A killed process drops out of that list before its last thread has let go of the port.
        until(lambda: all(map(is_free, ports)))
