"""Gemini CLI, with an API key. A Google login and Vertex AI use other servers, and do not come through the proxy."""

import logging
from contextlib import suppress
from pathlib import Path

from dotenv import dotenv_values

from stubble.errors import ConfigError
from stubble.integrations.proxy.clients.launch import Launch, nested, parse_settings, positive
from stubble.integrations.proxy.routes import GEMINI

logger = logging.getLogger("stubble")

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"
_COMPACTS_AT_SHARE = 0.5


def point(launch: Launch) -> None:
    environment = launch.environment
    base_url = None
    if not launch.upstream:
        base_url = environment.get(_BASE_URL) or _base_url_in_env_file()
    environment[_BASE_URL] = launch.stand_in_for(base_url, GEMINI.choose)
    launch.arguments[:0] = [f"--include-directories={launch.store}"]
    settings = Path(environment.get("GEMINI_CLI_HOME") or Path.home(), ".gemini", "settings.json")
    share = _compression_threshold(Path(".gemini/settings.json"), settings)
    launch.compacts_at = lambda model: round(share * model.facts.window)
    if not settings.is_file() or b"gemini-api-key" not in settings.read_bytes():
        # Once it has a base URL, the CLI no longer infers its login from the key, and says only "Invalid auth method".
        logger.warning('To go through stubble, %s must set security.auth.selectedType to "gemini-api-key".', settings)


def _compression_threshold(*files: Path) -> float:
    """The share of the window at which the CLI compacts. The first file that gives one wins."""
    for file in files:
        with suppress(ConfigError, OSError):  # The CLI allows comments, which JSON does not.
            if share := positive(nested(parse_settings(file), "model", "compressionThreshold")):
                return share
    return _COMPACTS_AT_SHARE


def _base_url_in_env_file() -> str | None:
    """The CLI reads the nearest .env file, from the working folder upward and then in the home folder."""
    for folder in (Path.cwd(), *Path.cwd().parents, Path.home()):
        for file in (folder / ".gemini/.env", folder / ".env"):
            if file.is_file():
                return _base_url_in(file, folder)
    return None


def _base_url_in(file: Path, folder: Path) -> str | None:
    base_url = dotenv_values(file, encoding="utf-8-sig").get(_BASE_URL)
    if base_url and folder != Path.home():
        # The CLI obeys a project's file only if the user trusts the project, since it decides where the key goes.
        raise ConfigError(f"{file} sets {_BASE_URL}. If you trust that server, name it with --upstream.")
    return base_url
