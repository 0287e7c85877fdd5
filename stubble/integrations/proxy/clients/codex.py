"""Codex. It ignores OPENAI_BASE_URL, so the proxy is named with `-c`. Its sandbox can already read the store."""

import tomllib
from functools import reduce
from pathlib import Path
from typing import Any

from stubble.integrations.proxy.clients.launch import Launch, Settings, merged, nested, parse_settings
from stubble.integrations.proxy.routes import openai_backend


def point(launch: Launch) -> None:
    overrides = list(launch.options("-c", "--config"))
    settings = reduce(merged, (_as_table(override) for _, override in overrides), _configured(launch))
    # The provider in use gets a new base URL. Defining a provider of our own would cost the model its web tool.
    provider = settings.get("model_provider", "openai")
    key = ["model_providers", provider, "base_url"]
    if provider == "openai":  # The built-in provider has a setting of its own.
        key = ["openai_base_url"]
    base_url = launch.stand_in_for(nested(settings, *key), openai_backend, "/v1")
    # The last override of a key wins, so ours goes after the user's.
    after = max((place.stop for place, _ in overrides), default=0)
    launch.arguments[after:after] = ["-c", f'{".".join(key)}="{base_url}"']


def _configured(launch: Launch) -> Settings:
    home = Path(launch.environment.get("CODEX_HOME") or Path.home() / ".codex")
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
