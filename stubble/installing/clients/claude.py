"""Claude Code: its base URL, read access to the store, the hooks and the status line, all in the user's settings."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from offload.backends.directory import default_path
from stubble.installing.edits import Addition
from stubble.installing.launcher import HOOK_EVENTS, hook
from stubble.installing.rehearsal import rehearse
from stubble.integrations.proxy.clients.launch import Settings, is_on, merged, past_http_proxy
from stubble.integrations.proxy.installed import Installation
from stubble.integrations.proxy.routes import ANTHROPIC, ChooseUpstream

TITLE = "Claude Code"
BASE_PATH = ""
PROVIDER: ChooseUpstream = ANTHROPIC.choose
LIMITS: tuple[str, ...] = (
    "Behind any base URL, Claude Code gives up Remote Control, and does not look up an organisation's policies.",
    "Behind any base URL, its MCP tool search is off by default. ENABLE_TOOL_SEARCH=true turns it on.",
    "With a subscription, it sends its token before any hook runs, so another user who takes the port while the "
    "proxy is down would get it. On a machine that you share, set CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1.",
)

_OTHER_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def settings_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json").absolute()


def obstacle(settings: Settings) -> str | None:
    if settings.get("disableAllHooks"):
        return "disableAllHooks is set, so nothing would start the proxy. Remove it, or use `stubble run`."
    for name in _OTHER_CLOUDS:
        if is_on(environment(settings).get(name)):
            return f"{name} is set, and Claude Code then ignores the base URL. Unset it to use stubble."
    return None


def additions(installation: Installation, read: Callable[[Path], Settings]) -> dict[Path, list[Addition]]:
    own = read(settings_file())
    wanted: Settings = {}
    # A conversation that began before the install still cites files in the temporary store.
    for store in dict.fromkeys([Path(installation.store), default_path()]):
        rehearsal = rehearse("claude", installation.origin, store)
        wanted = merged(wanted, json.loads(rehearsal.option("--settings") or "{}"))
    variables = wanted["env"] | past_http_proxy(environment(own))

    added = [Addition(("env", name), value) for name, value in variables.items()]
    rules = dict.fromkeys(wanted["permissions"]["allow"])
    added += [Addition(("permissions", "allow"), rule, "list") for rule in rules]
    added += [Addition(("hooks", event), {"hooks": [hook(installation)]}, "list") for event in HOOK_EVENTS]
    if not own.get("statusLine"):
        added.append(Addition(("statusLine",), {"type": "command", "command": f"{installation.stubble} status"}))
    return {settings_file(): added}


def environment(settings: Settings) -> dict[str, str]:
    if not isinstance(settings.get("env"), dict):
        return dict(os.environ)
    return dict(os.environ) | {name: str(value) for name, value in settings["env"].items()}
