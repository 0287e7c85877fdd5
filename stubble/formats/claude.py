"""Rules of Claude models that hold in every format that reaches them."""

from dataclasses import replace
from typing import Any

from stubble.formats.neutral import ThinkingControl, Usage
from stubble.formats.plain import Json

BINDING_BETA = "thinking-binding-controls-2026-08-01"


def thinking_control(thinking: Any) -> ThinkingControl:
    if not thinking:
        return "unset"
    behaviour = (thinking.get("block_binding") or {}).get("prefix_mismatch_behavior")
    if behaviour == "drop_block":
        return "caller-drops"
    if behaviour:
        return "caller-refuses"
    if thinking.get("type") in ("adaptive", "enabled"):
        return "on"
    return "unavailable"


def thinking_behind_gateway(model: Any) -> ThinkingControl:
    """A gateway may not forward the beta that drops Claude's thinking. Other models' needs no asking."""
    if "claude" in str(model).lower():
        return "unavailable"
    return "automatic"


def with_drop_block(thinking: Any) -> Json:
    thinking = thinking or {"type": "adaptive"}
    binding = {**(thinking.get("block_binding") or {}), "prefix_mismatch_behavior": "drop_block"}
    return {**thinking, "block_binding": binding}


def with_server_changes(response: Json, usage: Usage) -> Usage:
    """Add what a response says that the server dropped or cleared from the history."""
    dropped = sum(each.get("type") == "thinking_dropped" for each in response.get("input_transformations") or ())
    edits = (response.get("context_management") or {}).get("applied_edits") or ()
    return replace(usage, thinking_dropped=dropped, applied_edits=edits)
