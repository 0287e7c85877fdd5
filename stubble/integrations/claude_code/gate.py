"""The hook's first test: telling that a result stays inline, without loading the rest of stubble."""

import os

from stubble.integrations.claude_code.shapes import is_missed_read, open_result
from stubble.presets import LOWEST_OFFLOAD_OVER, OFFLOAD_OVER, PRESETS
from stubble.settings_file import find_settings, parse_size, user_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What a new ledger would say, which is too slow to import here. A test keeps the two in step.
TOKENS_PER_UNIT = 1.5


def enter_project() -> None:
    """A hook starts wherever the agent last went with `cd`, and the settings must not change with that."""
    os.chdir(os.environ.get("CLAUDE_PROJECT_DIR") or os.curdir)


def may_need_replacing(event: "dict[str, Any]") -> bool:
    """False only for a result that the full hook would leave as it is. The cheapest tests come first."""
    opened = open_result(event)
    if opened is None:
        return False
    tool, text = event["tool_name"], opened[0]
    if is_missed_read(tool, text):
        return True
    # A token is at least a byte, so a result with no more bytes than the threshold has tokens is under it.
    size = len(text.encode(errors="surrogatepass"))
    if size <= LOWEST_OFFLOAD_OVER:
        return False
    settings = given_settings()
    most_tokens = threshold(tool, settings)
    if size <= most_tokens:
        return False
    if mode_in(settings) in ("off", "shadow"):
        return False
    if _choice(settings, "tokenizer", "estimate") != "estimate":
        return True  # Only the full hook can count with another tokenizer.
    from offload.tokens import estimate_tokens

    return estimate_tokens(text) * TOKENS_PER_UNIT > most_tokens


def given_settings() -> "dict[str, Any]":
    """The settings that the files, the environment and their preset give, as they were typed."""
    given = user_settings() | find_settings()[1]
    for variable, value in os.environ.items():
        if value and variable.upper().startswith("STUBBLE_"):
            given[variable.lower().removeprefix("stubble_").partition("__")[0]] = value
    # An unknown preset gives a threshold of 0, so that `Config` gets to report it.
    return PRESETS.get(_choice(given, "preset", "default"), {"offload_over": 0}) | given


def threshold(tool: str, settings: "dict[str, Any]") -> int:
    """A setting that makes no sense gives 0, which leaves it to `Config` to say what is wrong."""
    if "tool_offload_over" in settings:  # Only the full hook joins that table from all of its sources.
        return LOWEST_OFFLOAD_OVER
    sizes = [settings.get("offload_over", OFFLOAD_OVER)]
    if tool == "Read" and "tool_kinds" not in settings:  # `tool_kinds` may say that Read is no read.
        sizes.append(settings.get("offload_reads_over", 0))
    try:
        return max(parse_size(str(size)) for size in sizes)
    except ValueError:
        return 0


def mode_in(settings: "dict[str, Any]") -> str:
    return _choice(settings, "mode", "on")


def _choice(settings: "dict[str, Any]", name: str, default: str) -> str:
    return str(settings.get(name, default)).strip().lower()
