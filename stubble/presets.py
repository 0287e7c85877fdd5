"""The presets, and the defaults that the Claude Code hook needs before it can afford to load `Config`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OFFLOAD_OVER = 8000
LOWEST_OFFLOAD_OVER = 500

PRESETS: "dict[str, dict[str, Any]]" = {
    "default": {},
    "thrifty": {"offload_over": 2000, "offload_reads_over": 6000},
    "careful": {"offload_reads_over": 25_000, "keep_files": True},
}
