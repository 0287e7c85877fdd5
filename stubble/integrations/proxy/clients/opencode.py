"""opencode. The settings in OPENCODE_CONFIG_CONTENT outrank those in its files, so the proxy is named there."""

import json
import subprocess
from contextlib import suppress
from functools import partial

from offload.backends.directory import is_in_a_project
from stubble.errors import ConfigError
from stubble.integrations.proxy.clients.launch import Launch, Settings, is_on, merged, nested, parse_settings, positive
from stubble.integrations.proxy.compaction import ModelInUse
from stubble.integrations.proxy.routes import ANTHROPIC, GEMINI, OPENAI
from stubble.projects import project_root

_CONTENT = "OPENCODE_CONFIG_CONTENT"
_REPLY_TOKENS = 32_000
# Each provider's own server, the path that its base URL ends in, and the variable that may give another base URL.
_PROVIDERS = {
    "anthropic": (ANTHROPIC, "/v1", "ANTHROPIC_BASE_URL"),
    "openai": (OPENAI, "/v1", "OPENAI_BASE_URL"),
    "google": (GEMINI, "/v1beta", ""),
}


def point(launch: Launch) -> None:
    own = parse_settings(launch.environment.get(_CONTENT, ""), name=_CONTENT)
    settings = own
    configured: Settings = {}
    if not launch.upstream:
        settings = _resolved_settings(launch)
        configured = settings.get("provider") or {}
    is_switched_off = is_on(launch.environment.get("OPENCODE_DISABLE_AUTOCOMPACT"))
    if not is_switched_off and nested(settings, "compaction", "auto") is not False:
        launch.compacts_at = partial(_compacts_at, settings)
    base_urls = {name: url for name in configured if (url := nested(configured, name, "options", "baseURL"))}
    providers = {}
    for name in dict.fromkeys([*_PROVIDERS, *base_urls]):
        provider, base_path, variable = _PROVIDERS.get(name, _PROVIDERS["openai"])
        base_url = base_urls.get(name) or launch.environment.get(variable)
        providers[name] = {"options": {"baseURL": launch.stand_in_for(base_url, provider.choose, base_path)}}
    if isinstance(own.get("permission"), str):
        own["permission"] = {"*": own["permission"]}
    # The name is a pattern. Under the plain name, this rule would replace the user's own in place of joining them.
    permission = {"external_directory*": {f"{path}/*": "allow" for path in launch.readable(_own_conversations(launch))}}
    launch.environment[_CONTENT] = json.dumps(merged(own, {"provider": providers, "permission": permission}))


def _own_conversations(launch: Launch) -> list[str]:
    """The ids of this project's sessions. Asking is slow, and of use only if some outputs elsewhere may be theirs."""
    loose = (each for each in launch.elsewhere if each.parent.name == launch.store.name or not is_in_a_project(each))
    if not any(any(folder.glob("*.txt")) for folder in loose):
        return []
    with suppress(KeyError, TypeError, ValueError):  # It prints nothing if it has no sessions.
        sessions = json.loads(_asked(launch, "session", "list", "--format", "json").stdout)
        # To opencode, all folders outside a repository are one project.
        return [each["id"] for each in sessions if project_root(each["directory"]) == project_root()]
    return []


def _asked(launch: Launch, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [launch.program, *arguments]
    return subprocess.run(command, env=launch.environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def _compacts_at(settings: Settings, model: ModelInUse) -> int | None:
    """It compacts when the window has no more room for a reply."""
    window = model.facts.window if model.facts.known else None
    for provider in settings.get("provider") or ():
        if own := positive(nested(settings, "provider", provider, "models", model.name, "limit", "context")):
            window = round(own)
    if window is None:
        return None
    return max(1, min(window - (model.max_output or _REPLY_TOKENS), model.facts.max_input or window))


def _resolved_settings(launch: Launch) -> Settings:
    """opencode merges its settings from many places, so it is asked. A missed gateway would send its key elsewhere."""
    done = _asked(launch, "debug", "config")
    if done.returncode:
        raise ConfigError("`opencode debug config` failed, so its providers are not known. Give --upstream.")
    return parse_settings(done.stdout, name="the output of `opencode debug config`")
