"""One run of a client, while it is being set up."""

import json
import math
import socket
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from offload.backends.directory import folder_name
from stubble.errors import ConfigError
from stubble.integrations.proxy.compaction import CompactsAt
from stubble.integrations.proxy.installed import past_installed_proxy
from stubble.integrations.proxy.routes import ChooseUpstream, Upstream
from stubble.integrations.proxy.sockets import listen, origin_of

Settings = dict[str, Any]


@dataclass
class Launch:
    """`store` is the project's folder in the store, `upstream` the user's `--upstream`, and `cleanup` ends the run.

    `compacts_at` is the client's rule for its own compaction, if it has one. `elsewhere` are the folders of
    the conversations that are not in `store`. `network` holds the variables for proxies and certificates that
    the client takes from its own files.
    """

    program: str
    arguments: list[str]
    environment: dict[str, str]
    store: Path
    upstream: Upstream | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)
    ports: dict[socket.socket, ChooseUpstream] = field(default_factory=dict)
    compacts_at: CompactsAt | None = None
    elsewhere: Collection[Path] = ()
    network: dict[str, str] = field(default_factory=dict)

    def readable(self, own_conversations: Iterable[str]) -> list[Path]:
        """The folders that the client may read, each by its real path too. It may resume any of `own_conversations`.

        One of those lies elsewhere if it began in an earlier release, before `stubble install`, or in another folder.
        """
        names = set(map(folder_name, own_conversations))
        folders = [self.store, *(folder for folder in self.elsewhere if folder.name in names)]
        return list(dict.fromkeys(path for folder in folders for path in (folder, folder.resolve())))

    def stand_in_for(self, base_url: str | None, default: ChooseUpstream, base_path: str = "") -> str:
        """Opens a port that leads to the client's own base URL, or else to `default`. Returns the new base URL.

        `base_path` is the part of the API's path that this client expects a base URL to hold, such as "/v1".
        """
        if self.upstream:
            choose: ChooseUpstream = self.upstream.choose
        elif base_url := past_installed_proxy(base_url):
            choose = Upstream(base_url, base_path).choose
        else:
            choose = default
        listener = self.cleanup.enter_context(listen())
        self.ports[listener] = choose
        return origin_of(listener) + base_path

    def options(self, *names: str) -> Iterator[tuple[slice, str]]:
        """Where the client's arguments give an option that takes a value, and that value."""
        for index, argument in enumerate(self.arguments):
            name, equals, value = argument.partition("=")
            if argument == "--":
                return
            if name in names and equals:
                yield slice(index, index + 1), value
            elif name in names and index + 1 < len(self.arguments):
                yield slice(index, index + 2), self.arguments[index + 1]
            elif argument[:2] in names and argument[2:]:
                yield slice(index, index + 1), argument[2:]

    def option(self, *names: str) -> str | None:
        """The last value that the client's arguments give an option."""
        return next((value for _, value in reversed(list(self.options(*names)))), None)

    def private_file(self, settings: Settings) -> str:
        """Writes settings to a file that only this user can read, and that is removed when the run ends."""
        path = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stubble-run-")), "settings.json")
        path.write_text(json.dumps(settings), encoding="utf-8")
        return str(path)


def past_http_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep a client from asking a company's proxy for a loopback port, which it cannot reach."""
    if not any(name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY") for name in environment):
        return {}
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    if hosts == "*":  # A star covers every host, but only if it stands alone.
        return {}
    hosts = ",".join(dict.fromkeys(filter(None, [*hosts.split(","), "127.0.0.1"])))
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def parse_settings(source: Path | str, parse: Callable[[str], Any] = json.loads, name: str | None = None) -> Settings:
    """Reads a client's settings from a file, which may be missing, or from a text that `name` describes."""
    try:
        text = source if isinstance(source, str) else source.read_text(encoding="utf-8-sig")
        if not text.strip():
            return {}
        settings = parse(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as error:
        raise ConfigError(f"Cannot read {name or source}: {error}") from None
    if not isinstance(settings, dict):
        raise ConfigError(f"Cannot read {name or source}: it does not hold an object.")
    return settings


def nested(settings: Any, *keys: str) -> Any:
    """The value under these keys, or None."""
    for key in keys:
        if not isinstance(settings, dict):
            return None
        settings = settings.get(key)
    return settings


def positive(value: Any) -> float | None:
    """A number from a client's settings or environment. A client ignores any other value, or reports it itself."""
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and 0 < float(value) < math.inf:
            return float(value)
    return None


def is_on(variable: Any) -> bool:
    return str(variable).strip().lower() in ("1", "true", "yes", "on")


def merged(base: Settings, over: Settings) -> Settings:
    """Both settings in one. Tables are merged and lists are joined. For any other value, `over` wins."""
    result = dict(base)
    for key, value in over.items():
        match result.get(key), value:
            case dict(old), dict():
                result[key] = merged(old, value)
            case list(old), list():
                result[key] = old + value
            case _:
                result[key] = value
    return result
