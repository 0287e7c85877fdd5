"""Where Claude Code compacts by itself. The figures were measured by reporting chosen usage to the real client."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from stubble.errors import ConfigError
from stubble.integrations.proxy.clients.launch import Launch, Settings, is_on, merged, parse_settings, positive
from stubble.integrations.proxy.compaction import CompactsAt, ModelInUse
from stubble.settings_file import parse_size

_SMALL_WINDOW = 200_000
# Of a larger window it uses only this much, unless it is told otherwise. It takes no setting below the least.
_USUAL_WINDOW, _LEAST_WINDOW = 400_000, 100_000
_MOST_FOR_THE_REPLY, _MARGIN = 20_000, 13_000
# These get their larger window only with this beta, which the suffix "[1m]" asks for.
_LARGE_ON_REQUEST, _LARGE_WINDOW_BETA = ("claude-opus-4-6", "claude-sonnet-4-6"), "context-1m"


def compaction_rule(launch: Launch, own: Settings, files: Iterable[Path], state_file: Path) -> CompactsAt | None:
    """`own` is what `--settings` gave, and `files` are the settings files, of which the first wins."""
    settings = own
    for path in files:
        settings = merged(_readable(path), settings)
    variables: dict[str, Any] = dict(launch.environment)
    if isinstance(settings.get("env"), dict):
        variables |= settings["env"]

    if is_on(variables.get("DISABLE_AUTO_COMPACT")) or is_on(variables.get("DISABLE_COMPACT")):
        return None
    if settings.get("autoCompactEnabled", _readable(state_file).get("autoCompactEnabled")) is False:
        return None
    # The flag's "auto" is no size, and still overrides the files.
    configured = launch.option("--autocompact") or settings.get("autoCompactWindow")
    chosen_window = _size(variables.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW")) or _size(configured)
    return partial(_compacts_at, variables, chosen_window)


def _compacts_at(variables: Mapping[str, Any], chosen_window: int | None, model: ModelInUse) -> int:
    window = model.facts.window
    is_held_small = model.name in _LARGE_ON_REQUEST and _LARGE_WINDOW_BETA not in model.betas
    if is_held_small or is_on(variables.get("CLAUDE_CODE_DISABLE_1M_CONTEXT")):
        window = min(window, _SMALL_WINDOW)
    percent = positive(variables.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"))

    if chosen_window:
        window = min(window, max(_LEAST_WINDOW, chosen_window))
    elif _waits_for_a_refusal(model, window):
        return window
    elif not percent:  # A percentage is of the model's whole window.
        window = min(window, _USUAL_WINDOW)
    room = window - min(model.max_output or _MOST_FOR_THE_REPLY, _MOST_FOR_THE_REPLY)
    if percent:
        return max(1, min(room - _MARGIN, round(room * percent / 100)))
    return max(1, room - _MARGIN)


def _waits_for_a_refusal(model: ModelInUse, window: int) -> bool:
    """With these it compacts only once the provider has said that the prompt is too long."""
    if model.name in _LARGE_ON_REQUEST:
        return window > _SMALL_WINDOW
    return model.facts.known and model.facts.window <= _SMALL_WINDOW


def _size(value: object) -> int | None:
    with suppress(ValueError):
        return parse_size(str(value))
    return None


def _readable(path: Path) -> Settings:
    """A damaged file is for Claude Code to report."""
    with suppress(ConfigError, OSError):
        return parse_settings(path)
    return {}
