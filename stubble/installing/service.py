"""The installed proxy, from its start until it is uninstalled or makes way for a newer one."""

import logging
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
from contextlib import suppress
from functools import lru_cache
from logging.handlers import RotatingFileHandler
from pathlib import Path

import stubble
from stubble.config import Config
from stubble.config.live import LiveConfig
from stubble.errors import ConfigError
from stubble.installing.clients import CLIENTS, upstream_of
from stubble.installing.launcher import launcher_of
from stubble.installing.port import Hold, log_of
from stubble.installing.rehearsal import Rehearsal, rehearse
from stubble.installing.standby import Standby
from stubble.integrations.pool import ReloadingPool
from stubble.integrations.proxy.app import Proxy
from stubble.integrations.proxy.compaction import ModelInUse
from stubble.integrations.proxy.conversations import KnownClient
from stubble.integrations.proxy.installed import Installation, folder_of, installed, record_of
from stubble.integrations.proxy.server import serving

logger = logging.getLogger("stubble")

_LOOK_EVERY_SECONDS = 0.5
# A reply that is under way at an upgrade may take minutes. Its successor serves new requests meanwhile.
_GRACE_SECONDS = 600
_LOG_BYTES = 1_000_000


def serve(installation: Installation, hold: Hold, standby: Standby) -> None:
    client, listener = installation.client, socket.socket(fileno=hold.listener)
    if listener.getsockname()[1] != installation.port:  # It is left over from an install whose folder was deleted.
        return
    log = RotatingFileHandler(log_of(client), maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    logging.basicConfig(handlers=[log], format="%(asctime)s %(levelname)s %(message)s")
    asked_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda number, frame: asked_to_stop.set())
    seen = _what_it_runs_on(client)

    with serving({listener: _proxy(installation)}, grace_seconds=_GRACE_SECONDS):
        (folder_of(client) / "pid").write_text(str(os.getpid()))
        while not asked_to_stop.wait(_LOOK_EVERY_SECONDS):
            if not record_of(client).exists():
                standby.dismiss()
                return
            before, seen = seen, _what_it_runs_on(client)
            # Halfway through an upgrade, a new proxy could not start. This one then stays until the next change.
            if (seen != before or _is_outdated(installation)) and _could_start(client):
                break
        standby.take_over()
        os.close(hold.lock)


def _proxy(installation: Installation) -> Proxy:
    # The defaults come first, so that a broken settings file cannot keep the proxy from starting.
    settings = LiveConfig(Config.model_construct(directory=Path(installation.store)), {})
    client = installation.client

    def compacts_at(model: ModelInUse) -> int | None:
        with suppress(ConfigError):  # A broken file is for the client to report.
            if rule := _rehearsal(client, _stamp(CLIENTS[client].settings_file())).compacts_at:
                return rule(model)
        return None

    pool, known = ReloadingPool(settings, by_project=True), KnownClient(compacts_at=compacts_at)
    return Proxy(pool, upstream_of(installation), single_user=True, client=known)


@lru_cache(1)
def _rehearsal(client: str, settings_stamp: object) -> Rehearsal:
    return rehearse(client)


def _what_it_runs_on(client: str) -> list[object]:
    """One of these changes when stubble is upgraded, moved or installed again."""
    paths = [stubble.__file__, sys.executable, sysconfig.get_path("purelib"), str(launcher_of(client))]
    return [_stamp(Path(path)) for path in paths]


def _is_outdated(installation: Installation) -> bool:
    with suppress(ConfigError):
        return installed(installation.client) not in (installation, None)
    return False


def _stamp(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _could_start(client: str) -> bool:
    with suppress(OSError):
        return subprocess.run([launcher_of(client), "check"], env={}).returncode == 0
    return False
