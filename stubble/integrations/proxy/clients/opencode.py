"""opencode. The settings in OPENCODE_CONFIG_CONTENT outrank those in its files, so the proxy is named there."""

import json
import subprocess

from stubble.errors import ConfigError
from stubble.integrations.proxy.clients.launch import Launch, Settings, merged, nested, parse_settings
from stubble.integrations.proxy.routes import ANTHROPIC, GEMINI, OPENAI

_CONTENT = "OPENCODE_CONFIG_CONTENT"
# Each provider's own server, the path that its base URL ends in, and the variable that may give another base URL.
_PROVIDERS = {
    "anthropic": (ANTHROPIC, "/v1", "ANTHROPIC_BASE_URL"),
    "openai": (OPENAI, "/v1", "OPENAI_BASE_URL"),
    "google": (GEMINI, "/v1beta", ""),
}


def point(launch: Launch) -> None:
    own = parse_settings(launch.environment.get(_CONTENT, ""), name=_CONTENT)
    configured: Settings = {}
    if not launch.upstream:
        configured = _resolved_settings(launch).get("provider") or {}
    base_urls = {name: url for name in configured if (url := nested(configured, name, "options", "baseURL"))}
    providers = {}
    for name in dict.fromkeys([*_PROVIDERS, *base_urls]):
        provider, base_path, variable = _PROVIDERS.get(name, _PROVIDERS["openai"])
        base_url = base_urls.get(name) or launch.environment.get(variable)
        providers[name] = {"options": {"baseURL": launch.stand_in_for(base_url, provider.choose, base_path)}}
    if isinstance(own.get("permission"), str):
        own["permission"] = {"*": own["permission"]}
    # The name is a pattern. Under the plain name, this rule would replace the user's own in place of joining them.
    permission = {"external_directory*": {f"{path}/*": "allow" for path in (launch.store, launch.store.resolve())}}
    launch.environment[_CONTENT] = json.dumps(merged(own, {"provider": providers, "permission": permission}))


def _resolved_settings(launch: Launch) -> Settings:
    """opencode merges its settings from many places, so it is asked. A missed gateway would send its key elsewhere."""
    command = [launch.program, "debug", "config"]
    done = subprocess.run(command, env=launch.environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise ConfigError("`opencode debug config` failed, so its providers are not known. Give --upstream.")
    return parse_settings(done.stdout, name="the output of `opencode debug config`")
