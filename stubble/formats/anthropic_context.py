"""Anthropic's own ways to make room: context editing, and compaction on demand."""

from collections.abc import Mapping
from typing import Any, Literal

from cachestake.adapters.blocks import blocks_of, setting
from stubble.formats.anthropic_options import with_betas, with_setting, without_settings
from stubble.formats.neutral import ServerEditing
from stubble.formats.plain import Json

_COMPACTION_BETA = "compact-2026-09-04"
_EDITING_BETA = "context-management-2025-06-27"
_THRESHOLD_COMPACTION_BETA = "compact-2026-01-12"
# The SDK refuses to wait for a much longer answer without streaming.
_SUMMARY_TOKENS = 16_000


def server_edits(request: Mapping[str, Any]) -> frozenset[Literal["clearing", "compaction"]]:
    types = [edit["type"] for edit in (setting(request, "context_management") or {}).get("edits") or ()]
    edits: set[Literal["clearing", "compaction"]] = set()
    if any(name.startswith("clear_tool_uses") for name in types):
        edits.add("clearing")
    if any(name.startswith("compact") for name in types) or setting(request, "compaction"):
        edits.add("compaction")
    return frozenset(edits)


class ServerContext:
    lowest_compaction_trigger = 50_000

    def with_editing(self, request: Json, editing: ServerEditing) -> Json:
        clearing: Json = {
            "type": "clear_tool_uses_20250919",
            "trigger": _input_tokens(editing.trigger),
            "keep": {"type": "tool_uses", "value": editing.keep},
            "clear_at_least": _input_tokens(editing.clear_at_least),
            "exclude_tools": list(editing.exclude_tools),
            "clear_tool_inputs": list(editing.clear_tool_inputs) or False,
        }
        # Left to its default, this edit would clear thinking on every turn and rewrite the cache with it.
        edits = [{"type": "clear_thinking_20251015", "keep": "all"}, clearing] if editing.thinks else [clearing]
        betas = [_EDITING_BETA]
        if editing.compact_at:
            trigger = _input_tokens(max(editing.compact_at, self.lowest_compaction_trigger))
            edits.append({"type": "compact_20260112", "trigger": trigger, "instructions": editing.instructions})
            betas.append(_THRESHOLD_COMPACTION_BETA)
        return with_betas(with_setting(request, "context_management", {"edits": edits}, beta_only=True), betas)

    def compaction_request(self, request: Json, instructions: str) -> Json:
        """The API rejects whatever only shapes a reply, since this request gets none."""
        shaping = ["context_management", "stop_sequences", "output_format", "stream"]
        if (request.get("tool_choice") or {}).get("type") in ("any", "tool"):
            shaping.append("tool_choice")
        thinking_budget = (setting(request, "thinking") or {}).get("budget_tokens", 0)
        asked = without_settings(request, shaping)
        asked["max_tokens"] = max(_SUMMARY_TOKENS, thinking_budget + 1)
        asked["compaction"] = {"type": "summarize", "instructions": instructions}
        if output_config := request.get("output_config"):
            asked["output_config"] = {name: value for name, value in output_config.items() if name != "format"}
        return with_betas(asked, [_COMPACTION_BETA])

    def compaction_message(self, response: Json) -> Json:
        """The signed block as a message. Raises `ValueError` if the response holds no summary."""
        blocks = [block for block in response["content"] if block["type"] == "compaction" and block.get("content")]
        if response.get("stop_reason") != "compaction" or len(blocks) != 1:
            raise ValueError(f"the API gave no summary (stop_reason {response.get('stop_reason')!r})")
        return {"role": "assistant", "content": blocks}

    def is_signed_summary(self, message: Json) -> bool:
        return any(block.get("type") == "compaction" and block.get("signature") for block in blocks_of(message))

    def with_signed_summary(self, request: Json) -> Json:
        return with_betas(request, [_COMPACTION_BETA])

    def summary_id(self, message: Json) -> str | None:
        """What identifies a summary in a response, and then in the message that takes the history's place."""
        summary = next((block for block in blocks_of(message) if block.get("type") == "compaction"), {})
        return summary.get("signature") or summary.get("encrypted_content") or summary.get("content")


def _input_tokens(value: int) -> Json:
    return {"type": "input_tokens", "value": value}
