"""Which clients `stubble install` has pointed at an always-on proxy, and where those proxies lead."""

from pathlib import Path

import msgspec
from platformdirs import user_state_path

from stubble.errors import ConfigError

INSTALLABLE = ("claude", "codex")


class Installation(msgspec.Struct, frozen=True):
    """`upstream` is the base URL that the client had before, or None for its provider's own.

    `store` is the directory that the client was allowed to read, and `stubble` the command that installed it.
    """

    client: str
    port: int
    upstream: str | None
    store: str
    stubble: str

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def serves(self, base_url: object) -> bool:
        return f"{base_url}/".startswith(f"{self.origin}/")


def state_folder() -> Path:
    return user_state_path("stubble", appauthor=False)


def folder_of(client: str) -> Path:
    return state_folder() / "installed" / client


def record_of(client: str) -> Path:
    return folder_of(client) / "proxy.json"


def installed(client: str) -> Installation | None:
    try:
        return msgspec.json.decode(record_of(client).read_bytes(), type=Installation)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise ConfigError(f"{record_of(client)} is damaged ({error}). Run: stubble uninstall {client}") from None


def past_installed_proxy(base_url: str | None) -> str | None:
    """For the base URL of an installed proxy, the one behind it, so that no request goes through stubble twice."""
    for client in INSTALLABLE:
        if (installation := installed(client)) and installation.serves(base_url):
            return installation.upstream
    return base_url
