"""Working out what an install changes. Nothing is written here."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from offload.tool_name import TOOL_NAME
from stubble.errors import ConfigError, needs_extra
from stubble.installing import documents, port
from stubble.installing.clients import CLIENTS
from stubble.installing.edits import Addition, Edit, edit_of
from stubble.installing.launcher import launcher_of
from stubble.installing.rehearsal import rehearse
from stubble.integrations.proxy.installed import (
    Installation,
    folder_of,
    installed,
    past_installed_proxy,
    state_folder,
)
from stubble.integrations.proxy.routes import Upstream
from stubble.settings_file import user_file, user_settings

with needs_extra("proxy"):
    import httpx2

_ANSWER_SECONDS = 20


@dataclass(frozen=True)
class Plan:
    """`edits` are those of the client's files. `undone` is each file of an earlier install, without its additions."""

    installation: Installation
    edits: list[Edit]
    undone: dict[Path, bytes | None]

    def contents(self) -> dict[Path, bytes | None]:
        return self.undone | {edit.path: edit.after for edit in self.edits}

    def news(self) -> list[tuple[Path, Addition]]:
        """The additions that their files do not hold yet."""
        return [(edit.path, addition) for edit in self.edits for addition in edit.lost()]


def plan_install(client: str, stubble: str, *, store: str, upstream: str | None = None) -> Plan:
    """`upstream` is an origin to use in place of the client's own base URL."""
    undone = {edit.path: edit.undone() for edit in recorded_edits(client)}

    def content_of(path: Path) -> bytes | None:
        return undone.get(path, documents.read(path))

    def read(path: Path) -> dict[str, object]:
        return documents.parsed(path, content_of(path))

    if not undone and (advice := leftovers(client)):
        raise ConfigError(advice)
    file = CLIENTS[client].settings_file()
    if obstacle := CLIENTS[client].obstacle(read(file)):
        raise ConfigError(f"Cannot install for {CLIENTS[client].TITLE}. {obstacle}")
    installation = Installation(client, _port(client), _upstream(client, upstream), store, stubble)
    additions = CLIENTS[client].additions(installation, read)
    return Plan(installation, [edit_of(path, content_of(path), each) for path, each in additions.items()], undone)


def plan_store() -> tuple[str, Edit | None]:
    """The user's store. If their settings name none, also the edit that names one that outlasts a reboot."""
    path = Path(user_file())
    try:
        if directory := user_settings().get("directory"):
            return str(directory), None
    except ValueError as error:
        raise ConfigError(str(error)) from None
    store = str(state_folder() / "store")
    return store, edit_of(path, documents.read(path), [Addition(("directory",), store)])


def edits_file(client: str) -> Path:
    return folder_of(client) / "edits.json"


def recorded_edits(client: str) -> list[Edit]:
    try:
        return msgspec.json.decode(documents.read(edits_file(client)) or b"[]", type=list[Edit])
    except msgspec.DecodeError:
        advice = "Remove it, and take stubble's base URL and hooks out of the client's settings yourself."
        raise ConfigError(f"{edits_file(client)} is damaged. {advice}") from None


def leftovers(client: str) -> str | None:
    """For a client with no recorded install: advice if its settings hold one, as those copied from elsewhere may."""
    file, launcher = CLIENTS[client].settings_file(), launcher_of(client).name
    if f"/{client}/{launcher}".encode() not in (documents.read(file) or b""):
        return None
    advice = f"Remove the hooks that run {launcher}, and any base URL with the port that they name."
    return f"{file} holds parts of an install that are not recorded here. {advice}"


def is_stubble(origin: str) -> bool:
    """Whether a stubble proxy answers there. No key is sent."""
    with suppress(httpx2.HTTPError):
        return TOOL_NAME in httpx2.get(f"{origin}/stubble/tool", timeout=_ANSWER_SECONDS, trust_env=False).text
    return False


def _port(client: str) -> int:
    earlier = installed(client)
    if earlier and (port.is_running(client) or port.is_free(earlier.port)):
        return earlier.port
    return port.free_port()


def _upstream(client: str, chosen: str | None) -> str | None:
    if chosen:
        base_url: str | None = chosen.rstrip("/") + CLIENTS[client].BASE_PATH
    else:
        base_url = rehearse(client).base_url
    upstream = past_installed_proxy(base_url)
    if not upstream or upstream != base_url:
        return upstream or None
    parts = urlsplit(Upstream(upstream).url)  # This refuses what is no URL.
    # As in a shell that was started under `stubble run`, whose port closes when that run ends.
    if parts.hostname in ("127.0.0.1", "localhost") and is_stubble(f"http://{parts.netloc}"):
        raise ConfigError(f"The base URL {upstream} is another stubble proxy. Unset it, or give --upstream.")
    return upstream
