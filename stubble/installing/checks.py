"""The links between a client and its provider, each checked in turn. Nothing is changed, and no key is sent."""

import asyncio
import os
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from offload import StubbleError
from stubble.config import Config
from stubble.errors import needs_extra
from stubble.installing import documents, managers, port
from stubble.installing.clients import CLIENTS, upstream_of
from stubble.installing.launcher import launcher_of
from stubble.installing.plan import is_stubble, leftovers, plan_store, recorded_edits
from stubble.installing.rehearsal import rehearse
from stubble.integrations.proxy.clients.launch import nested, parse_settings
from stubble.integrations.proxy.installed import Installation, folder_of
from stubble.settings_file import user_file

with needs_extra("proxy"):
    import httpx2

    from stubble.integrations.proxy.network import Network

_UPSTREAM_SECONDS = 10


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAULT"]
    text: str


def check_settings() -> Finding:
    try:
        config = Config()
    except StubbleError as error:
        return Finding("FAULT", f"{error}\nMend that. Until then, a running proxy keeps its last good settings.")
    if config.mode != "on":
        return Finding("note", f'The mode is "{config.mode}", so no request is changed. See {user_file()}.')
    return Finding("ok", f"stubble's settings can be read. Your own file is {user_file()}.")


def check_install(installation: Installation) -> Iterator[Finding]:
    for check in (_client_files, _overrides, _launcher, _manager, _proxy, _upstream, _store):
        try:
            yield from check(installation)
        except (StubbleError, OSError) as error:
            yield Finding("FAULT", str(error))
    for limit in CLIENTS[installation.client].LIMITS:
        yield Finding("note", limit)


def check_leftovers(client: str) -> Finding:
    if advice := leftovers(client):
        return Finding("FAULT", advice)
    return Finding("note", f"Not installed. To install it, run: stubble install {client}")


def without_secrets(url: str) -> str:
    return str(httpx2.URL(url).copy_with(userinfo=b"", query=None))


def _install_again(installation: Installation, fault: str) -> Finding:
    return Finding("FAULT", f"{fault} Run: stubble install {installation.client}")


def _client_files(installation: Installation) -> Iterator[Finding]:
    client = CLIENTS[installation.client]
    file = client.settings_file()
    if obstacle := client.obstacle(documents.load(file)):
        yield Finding("FAULT", obstacle)
    for edit in recorded_edits(installation.client):
        # The user is free to choose another status line.
        if lost := dict.fromkeys(".".join(each.keys) for each in edit.lost() if each.keys != ("statusLine",)):
            yield _install_again(installation, f"{edit.path} has lost or moved stubble's {', '.join(lost)}.")
        else:
            yield Finding("ok", f"{edit.path} has all that stubble added.")
    if not installation.serves(rehearse(installation.client).base_url):
        yield _install_again(installation, f"With {file}, {client.TITLE} does not go through stubble.")


def _overrides(installation: Installation) -> Iterator[Finding]:
    """What this shell or this folder does to the base URL."""
    if installation.client == "codex":  # Claude Code's own settings carry its NO_PROXY.
        if urllib.request.getproxies().keys() & {"http", "all"} and not urllib.request.proxy_bypass("127.0.0.1"):
            yield Finding("FAULT", "Your HTTP proxy cannot reach stubble. Add 127.0.0.1 to NO_PROXY.")
        return
    exported = os.environ.get("ANTHROPIC_BASE_URL")
    if exported and exported != installation.upstream and not installation.serves(exported):
        yield Finding("note", "This shell's ANTHROPIC_BASE_URL is ignored. To use it, install with --upstream.")
    for path in Path.cwd().glob(".claude/settings*.json"):
        if (url := nested(parse_settings(path), "env", "ANTHROPIC_BASE_URL")) and not installation.serves(url):
            yield Finding("note", f"{path} sets its own base URL, so this project needs `stubble run`.")


def _launcher(installation: Installation) -> Iterator[Finding]:
    launcher = launcher_of(installation.client)
    if not os.access(launcher, os.X_OK):
        yield _install_again(installation, f"The hooks cannot run {launcher}.")
    elif (done := subprocess.run([launcher, "check"], capture_output=True, text=True)).returncode:
        yield _install_again(installation, f"The hooks cannot start the proxy. {done.stderr.strip()}")
    else:
        yield Finding("ok", "The hooks can start the proxy.")


def _manager(installation: Installation) -> Iterator[Finding]:
    if (service := managers.available(installation.client)) is None:
        yield Finding("ok", "There is no service manager, so the hooks start the proxy after a reboot.")
    elif managers.succeeds(service.is_active):
        yield Finding("ok", f"{service.manager} starts the proxy at login.")
    else:
        yield Finding("note", f"{service.manager} does not run {service.file.name}. Installing again retries that.")


def _proxy(installation: Installation) -> Iterator[Finding]:
    client = installation.client
    with port.alone(client):
        is_running, is_free = port.is_running(client), port.is_free(installation.port)
    if is_running and is_stubble(installation.origin):
        yield Finding("ok", f"The proxy answers at {installation.origin}. Its log is {port.log_of(client)}.")
    elif is_running:
        advice = f"Run: kill -9 $(cat {folder_of(client) / 'pid'})"
        yield Finding("FAULT", f"The proxy does not answer. See {port.log_of(client)}. {advice}")
    elif is_free:
        yield Finding("note", f"The proxy is not running. It starts when {CLIENTS[client].TITLE} does.")
    else:
        yield _install_again(installation, f"Another program holds port {installation.port}, so the proxy must move.")


def _upstream(installation: Installation) -> Iterator[Finding]:
    if (upstream := upstream_of(installation)("/", {})) is None:
        return
    url = without_secrets(upstream.url)
    try:
        _reach(url, installation)
    except httpx2.TransportError:
        advice = f"Check your network, or run: stubble install {installation.client} --upstream URL"
        yield Finding("FAULT", f"The upstream {url} does not answer. {advice}")
    else:
        yield Finding("ok", f"The upstream {url} answers.")


def _reach(url: str, installation: Installation) -> None:
    """Through the proxy if it runs, since its variables may name another HTTP proxy than this shell's do."""
    with port.alone(installation.client):
        is_running = port.is_running(installation.client)
    if not is_running:
        asyncio.run(_get_as_the_proxy_would(url, installation.client))
    elif "proxy_error" in httpx2.get(installation.origin, timeout=_UPSTREAM_SECONDS, trust_env=False).text:
        raise httpx2.ConnectError(url)


async def _get_as_the_proxy_would(url: str, client: str) -> None:
    async with httpx2.AsyncClient(transport=Network(rehearse(client).network)) as http:
        await http.get(url, timeout=_UPSTREAM_SECONDS)


def _store(installation: Installation) -> Iterator[Finding]:
    store = Path(installation.store)
    if plan_store() != (installation.store, None):
        yield _install_again(installation, f"The proxy's store is {store}, but {user_file()} no longer names it.")
    else:
        yield from _other_store(store)
    try:
        with tempfile.TemporaryFile(dir=next(folder for folder in (store, *store.parents) if folder.exists())):
            yield Finding("ok", f"The store {store} can be written.")
    except OSError as error:
        yield Finding("FAULT", f"The store {store} cannot be written ({error.strerror}). Mend it, or set `directory`.")


def _other_store(store: Path) -> Iterator[Finding]:
    """The installed proxy keeps to its store, but the commands follow a project's settings and the shell's."""
    with suppress(StubbleError):  # `check_settings` reports that.
        config = Config()
        if config.redis_url or config.directory.resolve() != store.resolve():
            advice = "Remove `directory` and `redis_url` from the project's settings, and their variables."
            yield Finding("note", f"Here `stubble status`, `list` and `view` look in another store. {advice}")
