"""Gemini CLI, with an API key. A Google login and Vertex AI use other servers, and do not come through the proxy."""

from pathlib import Path

from dotenv import dotenv_values

from stubble.errors import ConfigError
from stubble.integrations.proxy.clients.launch import Launch
from stubble.integrations.proxy.routes import GEMINI

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"
_DEFAULTS_PATH = "GEMINI_CLI_SYSTEM_DEFAULTS_PATH"


def point(launch: Launch) -> None:
    environment = launch.environment
    base_url = None if launch.upstream else environment.get(_BASE_URL) or _base_url_in_env_file()
    environment[_BASE_URL] = launch.stand_in_for(base_url, GEMINI.choose)
    launch.arguments[:0] = [f"--include-directories={launch.store}"]
    if environment.get("GEMINI_API_KEY") and _DEFAULTS_PATH not in environment:
        # With a base URL set, the CLI no longer infers its login from the key. The user's settings outrank this file.
        environment[_DEFAULTS_PATH] = launch.private_file({"security": {"auth": {"selectedType": "gemini-api-key"}}})


def _base_url_in_env_file() -> str | None:
    """The CLI reads the nearest .env file, from the working folder upward and then in the home folder."""
    folders = (Path.cwd(), *Path.cwd().parents, Path.home())
    files = ((folder, folder / name) for folder in folders for name in (".gemini/.env", ".env"))
    folder, file = next(((folder, file) for folder, file in files if file.is_file()), (None, None))
    base_url = dotenv_values(file, encoding="utf-8-sig").get(_BASE_URL) if file else None
    if base_url and folder != Path.home():
        # The CLI obeys a project's file only if the user trusts the project, since it decides where the key goes.
        raise ConfigError(f"{file} sets {_BASE_URL}. If you trust that server, name it with --upstream.")
    return base_url
