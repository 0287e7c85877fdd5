"""Codex. It ignores OPENAI_BASE_URL, so the proxy is named with `-c`. Its sandbox can already read the store."""

import tomllib
from functools import partial, reduce
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from stubble.integrations.proxy.clients.launch import Launch, Settings, merged, nested, parse_settings, positive
from stubble.integrations.proxy.compaction import ModelInUse
from stubble.integrations.proxy.network_variables import network_variables
from stubble.integrations.proxy.routes import openai_backend

# The windows that Codex works to, from `codex debug models`: unless it is told otherwise, and at the most.
_USUAL_WINDOW, _LARGEST_WINDOW = 272_000, 872_000
_OTHER_WINDOWS = dict.fromkeys(("gpt-6.2-sol", "gpt-6.1-sol", "gpt-6.1-terra"), 500_000)
_OTHER_LARGEST_WINDOWS = {"gpt-5.5": 272_000}
_COMPACTS_AT_SHARE = 0.9


def point(launch: Launch) -> None:
    overrides = list(launch.options("-c", "--config"))
    settings = reduce(merged, (_as_table(override) for _, override in overrides), _configured(launch))
    launch.compacts_at = partial(_compacts_at, settings)
    launch.network = network_in(_home(launch))
    key = base_url_key(settings)
    base_url = launch.stand_in_for(nested(settings, *key), openai_backend, "/v1")
    # The last override of a key wins, so ours goes after the user's.
    after = max((place.stop for place, _ in overrides), default=0)
    launch.arguments[after:after] = ["-c", f'{".".join(key)}="{base_url}"']


def base_url_key(settings: Settings) -> tuple[str, ...]:
    """The provider in use gets a new base URL. Defining a provider of our own would cost the model its web tool."""
    provider = settings.get("model_provider", "openai")
    if provider == "openai":  # The built-in provider has a setting of its own.
        return ("openai_base_url",)
    return ("model_providers", provider, "base_url")


def _compacts_at(settings: Settings, model: ModelInUse) -> int:
    """The user's limit can only bring the compaction forward, and nothing switches it off."""
    window = positive(settings.get("model_context_window")) or _OTHER_WINDOWS.get(model.name, _USUAL_WINDOW)
    latest = _COMPACTS_AT_SHARE * min(window, _OTHER_LARGEST_WINDOWS.get(model.name, _LARGEST_WINDOW))
    return round(min(latest, positive(settings.get("model_auto_compact_token_limit")) or latest))


def network_in(home: Path) -> dict[str, str]:
    """Codex takes variables from a file in its home folder, but none of its own."""
    variables = network_variables(dotenv_values(home / ".env", encoding="utf-8-sig"))
    return {name: value for name, value in variables.items() if not name.startswith("CODEX_")}


def _home(launch: Launch) -> Path:
    return Path(launch.environment.get("CODEX_HOME") or Path.home() / ".codex")


def _configured(launch: Launch) -> Settings:
    home = _home(launch)
    files = [Path("/etc/codex/config.toml"), home / "config.toml"]
    if profile := launch.option("-p", "--profile"):
        files.append(home / f"{profile}.config.toml")
    return reduce(merged, (parse_settings(file, tomllib.loads) for file in files))


def _as_table(override: str) -> Settings:
    """Codex reads the value as TOML, and as plain text where that fails."""
    path, _, text = override.partition("=")
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return dict(value)
