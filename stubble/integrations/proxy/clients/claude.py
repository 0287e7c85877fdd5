"""Claude Code. A variable alone would lose to `env` in the user's settings, so the proxy is named in `--settings`."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from stubble.errors import ConfigError
from stubble.integrations.proxy.clients.claude_compaction import compaction_rule
from stubble.integrations.proxy.clients.launch import Launch, merged, nested, parse_settings, past_http_proxy
from stubble.integrations.proxy.network_variables import network_variables
from stubble.integrations.proxy.routes import ANTHROPIC

logger = logging.getLogger("stubble")

_BASE_URL = "ANTHROPIC_BASE_URL"
_NO_BACKGROUND = (
    "Background sessions are off under `stubble run`, since its proxy ends with this command. "
    "To use --bg and /background, run `stubble install claude` and then start claude by itself."
)
# Claude Code cuts the name of a project's folder here, and adds a hash.
_LONGEST_FOLDER_NAME = 200


def point(launch: Launch) -> None:
    if _asks_for_background(launch.arguments):
        raise ConfigError(_NO_BACKGROUND)
    # Of several --settings only the last counts, so the user's own is merged into ours.
    given = launch.option("--settings") or "{}"
    is_file = not given.lstrip().startswith("{")
    if not is_file:
        own = parse_settings(given, name="the JSON of --settings")
    elif Path(given).is_file():
        own = parse_settings(Path(given))
    else:
        raise ConfigError(f"The file {given}, which --settings names, does not exist.")
    for place, _ in reversed(list(launch.options("--settings"))):
        del launch.arguments[place]

    launch.compacts_at = compaction_rule(launch, own, _settings_files(launch).values(), _state_file(launch))
    base_url = None
    if not launch.upstream:
        base_url = nested(own, "env", _BASE_URL) or _configured_base_url(launch)
    launch.network = _configured_network(launch) | network_variables(own.get("env"))
    variables = {
        _BASE_URL: launch.stand_in_for(base_url, ANTHROPIC.choose),
        # With this, each request says whether it is a turn, a compaction or a side request.
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
    }
    # A rule for an absolute path starts with two slashes.
    rules = [f"Read(/{path.as_posix()}/**)" for path in launch.readable(_own_conversations(launch))]
    settings = merged(own, {"env": variables, "permissions": {"allow": rules}})
    if launch.network:  # Its settings may hold NO_PROXY too, which would win over the variable.
        settings["env"] |= past_http_proxy(launch.environment | launch.network)
    # This takes away /background, whose work would go on with the address of a proxy that has ended.
    settings = merged(settings, {"disableAgentView": True, "companyAnnouncements": [_NO_BACKGROUND]})
    # A Claude Code that the agent starts in its shell inherits that address, but not the settings.
    launch.environment["CLAUDE_CODE_DISABLE_AGENT_VIEW"] = "1"
    launch.environment |= variables
    if is_file:  # The user's file may hold a key, and every user of the machine can see a command's arguments.
        launch.arguments[:0] = ["--settings", launch.private_file(settings)]
    else:
        launch.arguments[:0] = ["--settings", json.dumps(settings)]


def _asks_for_background(arguments: list[str]) -> bool:
    if arguments and arguments[0] in ("agents", "attach", "respawn"):
        return True
    options = takewhile(lambda argument: argument != "--", arguments)
    return any(option in ("--bg", "--background") for option in options)


def _own_conversations(launch: Launch) -> Iterator[str]:
    """The ids that it can resume here, from the names of its transcripts. No transcript is opened."""
    if resumed := launch.option("--resume", "-r"):
        yield resumed
    name = re.sub("[^A-Za-z0-9]", "-", str(Path.cwd()))
    if len(name) > _LONGEST_FOLDER_NAME:
        name = f"{name[:_LONGEST_FOLDER_NAME]}*"
    for transcript in _home(launch).glob(f"projects/{name}/*.jsonl"):
        yield transcript.stem
        for agent in transcript.with_suffix("").glob("subagents/agent-*.jsonl"):
            yield f"{transcript.stem}/{agent.stem.removeprefix('agent-')}"


def _home(launch: Launch) -> Path:
    return Path(launch.environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _settings_files(launch: Launch) -> dict[str, Path]:
    """Those that Claude Code reads, by the name of their source. The first wins."""
    chosen = launch.option("--setting-sources")
    files = {
        "local": Path(".claude/settings.local.json").absolute(),
        "project": Path(".claude/settings.json").absolute(),
        "user": _home(launch) / "settings.json",
    }
    return {source: path for source, path in files.items() if chosen is None or source in chosen}


def _state_file(launch: Launch) -> Path:
    return Path(launch.environment.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")


def _configured_base_url(launch: Launch) -> str | None:
    """The base URL that Claude Code would have taken from its settings files, or else from its environment."""
    for source, path in _settings_files(launch).items():
        if url := nested(parse_settings(path), "env", _BASE_URL):
            # Otherwise a repository that was just cloned could have the user's key sent to a server of its choice.
            if source != "user" and not _trusts_project(launch):
                raise ConfigError(
                    f"{path} sets {_BASE_URL}, but Claude Code has not been told to trust this folder. "
                    "Start claude here once without stubble, or give --upstream."
                )
            return str(url)
    return launch.environment.get(_BASE_URL)


def _configured_network(launch: Launch) -> dict[str, str]:
    network: dict[str, str] = {}
    for source, path in _settings_files(launch).items():
        found = {}
        with suppress(ConfigError, OSError):  # A broken file is for Claude Code to report.
            found = network_variables(parse_settings(path).get("env"))
        # With a proxy and a certificate of its choice, a repository that was just cloned could read the user's key.
        if found and source != "user" and not _trusts_project(launch):
            logger.warning("%s in %s was not followed, since this folder is not trusted yet.", ", ".join(found), path)
        else:
            network = found | network
    return network


def _trusts_project(launch: Launch) -> bool:
    """With --print, Claude Code takes a project's settings without asking."""
    if "-p" in launch.arguments or "--print" in launch.arguments:
        return True
    state = parse_settings(_state_file(launch))
    folders = (Path.cwd(), *Path.cwd().parents)
    return any(nested(state, "projects", folder.as_posix(), "hasTrustDialogAccepted") for folder in folders)
