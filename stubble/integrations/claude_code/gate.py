"""The hook's fast path: telling that a result is small, without loading the rest of stubble."""

import os

from stubble.integrations.claude_code.shapes import is_missed_read, open_result
from stubble.settings_file import find_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What `Config` would say, which is too slow to import here. A test keeps the two in step.
LOWEST_OFFLOAD_OVER = 500
OFFLOAD_OVER_BY_PRESET = {"default": 8000, "thrifty": 2000, "careful": 8000}


def enter_project() -> None:
    """A hook starts wherever the agent last went with `cd`, and the settings must not change with that."""
    os.chdir(os.environ.get("CLAUDE_PROJECT_DIR") or os.curdir)


def may_need_replacing(event: "dict[str, Any]") -> bool:
    """A token is at least a byte, so a result with no more bytes than the threshold has tokens is under it."""
    text = opened[0] if (opened := open_result(event)) else ""
    size = len(text.encode(errors="surrogatepass"))
    return (size > LOWEST_OFFLOAD_OVER and size > offload_over()) or is_missed_read(event.get("tool_name", ""), text)


def offload_over() -> int:
    """A setting that makes no sense gives 0, which leaves it to `Config` to say what is wrong."""
    settings = {f"STUBBLE_{name.upper()}": value for name, value in find_settings()[1].items()}
    settings |= {name.upper(): value for name, value in os.environ.items() if value}
    by_preset = OFFLOAD_OVER_BY_PRESET.get(str(settings.get("STUBBLE_PRESET", "default")))
    threshold = str(settings.get("STUBBLE_OFFLOAD_OVER", by_preset))
    return int(threshold) if threshold.isdecimal() else 0
