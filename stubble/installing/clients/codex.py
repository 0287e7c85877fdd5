"""Codex: the base URL of the provider in use, and the hooks. Its sandbox can already read the store."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from stubble.installing.edits import Addition
from stubble.installing.launcher import HOOK_EVENTS, hook
from stubble.integrations.proxy.clients.codex import base_url_key, network_in
from stubble.integrations.proxy.clients.launch import Settings, nested
from stubble.integrations.proxy.installed import Installation
from stubble.integrations.proxy.routes import ChooseUpstream, openai_backend

TITLE = "Codex"
BASE_PATH = "/v1"
PROVIDER: ChooseUpstream = openai_backend
LIMITS: tuple[str, ...] = (
    "Behind stubble, Codex uses HTTP and gives up its WebSocket.",
    "With its built-in provider, Codex sends its key before any hook runs, so another user who takes the port while "
    "the proxy is down would get it. On a machine that you share, use `stubble run codex` instead.",
)

_TRUST_LABELS = {"SessionStart": "session_start", "UserPromptSubmit": "user_prompt_submit"}


def settings_file() -> Path:
    """Spelled as Codex spells it, since the trust in a hook goes by this path. It follows links only in CODEX_HOME."""
    if home := os.environ.get("CODEX_HOME"):
        return Path(home).resolve() / "config.toml"
    return Path.home() / ".codex" / "config.toml"


def environment(settings: Settings) -> dict[str, str]:
    return dict(os.environ) | network_in(settings_file().parent)


def obstacle(settings: Settings) -> str | None:
    if False in (nested(settings, "features", "hooks"), nested(settings, "features", "codex_hooks")):
        return "features.hooks is false, so nothing would start the proxy. Remove that, or use `stubble run`."
    provider = settings.get("model_provider", "openai")
    if provider != "openai" and not nested(settings, "model_providers", provider):
        return f"The provider {provider!r} has no [model_providers] table for its base URL. Use `stubble run`."
    return None


def additions(installation: Installation, read: Callable[[Path], Settings]) -> dict[Path, list[Addition]]:
    config = settings_file()
    added = {config: [Addition(base_url_key(read(config)), installation.origin + BASE_PATH)]}

    hooks_file = config.with_name("hooks.json")
    if not hooks_file.exists():  # Codex warns at each start if both files hold hooks.
        hooks_file = config
    handler = hook(installation)
    for event in HOOK_EVENTS:
        # Codex skips a hook until it is trusted, and knows it by its place in the list.
        place = f"{hooks_file}:{_TRUST_LABELS[event]}:{len(nested(read(hooks_file), 'hooks', event) or ())}:0"
        added.setdefault(hooks_file, []).append(Addition(("hooks", event), {"hooks": [handler]}, "numbered list"))
        added[config].append(Addition(("hooks", "state", place, "trusted_hash"), _trusted_hash(event, handler)))
    return added


def _trusted_hash(event: str, handler: Settings) -> str:
    """What Codex itself records when a user approves this hook."""
    identity = {"event_name": _TRUST_LABELS[event], "hooks": [{**handler, "async": False}]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
