"""Anthropic's own ways to make room: context editing, and compaction on demand."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from cachestake import unmarked
from cachestake.adapters.blocks import blocks_of, setting
from stubble.formats.anthropic_options import with_betas, with_setting, without_settings
from stubble.formats.neutral import ServerEditing
from stubble.formats.plain import Json

_COMPACTION_BETA = "compact-2026-09-04"
_TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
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


def tool_references(part: Json) -> list[str]:
    """The names of the deferred tools that a result loads."""
    if not part.get("type", "").endswith("tool_result"):
        return []
    return list(_references_within(part.get("content")))


def _references_within(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _references_within(item)
    elif isinstance(value, dict):
        if value.get("type") == "tool_reference":
            yield value.get("tool_name") or value.get("name") or ""
        else:
            yield from _references_within(list(value.values()))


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
        edits: list[Json] = []
        if editing.thinks:  # Left to its default, this edit would clear thinking on every turn and rewrite the cache.
            edits.append({"type": "clear_thinking_20251015", "keep": "all"})
        edits.append(clearing)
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
        return self.with_signed_summary(asked)

    def compaction_message(self, response: Json) -> Json:
        """The signed block as a message. Raises `ValueError` if the response holds no summary."""
        blocks = [block for block in response["content"] if block["type"] == "compaction" and block.get("content")]
        if response.get("stop_reason") != "compaction" or len(blocks) != 1:
            raise ValueError(f"the API gave no summary (stop_reason {response.get('stop_reason')!r})")
        return {"role": "assistant", "content": blocks}

    def is_signed_summary(self, message: Json) -> bool:
        return any(block.get("type") == "compaction" and block.get("signature") for block in blocks_of(message))

    def with_signed_summary(self, request: Json) -> Json:
        """What a request needs, and must not have, to ask for a signed summary or to carry one."""
        config = setting(request, "output_config") or {}
        if "remaining" in (task_budget := config.get("task_budget") or {}):
            total = {name: value for name, value in task_budget.items() if name != "remaining"}
            request = with_setting(request, "output_config", {**config, "task_budget": total})
        system = (block for each in request["messages"] if each["role"] == "system" for block in blocks_of(each))
        betas = [_COMPACTION_BETA]
        if any(block["type"] == "tool_addition" for block in system):
            betas.append(_TOOL_CHANGES_BETA)
        return with_betas(request, betas)

    def lapsed_state(self, summarised: Sequence[Json], kept: Sequence[Json]) -> Json | None:
        """A system message that declares again the instructions, tools and effort that lapse with a summary."""
        content: list[Json] = []
        settings: Json = {}
        for number, message in enumerate(map(unmarked, [*summarised, *kept])):
            text = message["content"]
            blocks = [{"type": "text", "text": text}] if isinstance(text, str) else text
            is_summarised = number < len(summarised)
            if message["role"] != "system":
                names = [name for block in blocks if is_summarised for name in tool_references(block)]
                content += [{"type": "tool_addition", "tool": {"type": "tool_reference", "name": n}} for n in names]
            elif not message.get("clear_at") and (is_summarised or content or settings):
                # This message goes last, so it repeats later changes of tools and effort, which must still win.
                content += [block for block in blocks if is_summarised or block["type"] != "text"]
                settings |= message.get("output_config") or {}
        latest = [block for number, block in enumerate(content, 1) if block not in content[number:]]
        if settings:
            return {"role": "system", "content": latest, "output_config": settings}
        if latest:
            return {"role": "system", "content": latest}
        return None

    def summary_id(self, message: Json) -> str | None:
        """What identifies a summary in a response, and then in the message that takes the history's place."""
        summary = next((block for block in blocks_of(message) if block.get("type") == "compaction"), {})
        return summary.get("signature") or summary.get("encrypted_content") or summary.get("content")


def _input_tokens(value: int) -> Json:
    return {"type": "input_tokens", "value": value}
