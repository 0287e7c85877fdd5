"""Anthropic's Messages API."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cachestake import Adapter, AnthropicAdapter, unmarked
from cachestake.adapters.blocks import blocks_of, setting, without_breakpoints
from offload.pdf import PDF_TYPE
from stubble.formats.anthropic_context import ServerContext, server_edits, tool_references
from stubble.formats.anthropic_options import with_betas, with_setting
from stubble.formats.base import Format, with_tool_list
from stubble.formats.claude import BINDING_BETA, thinking_control, with_drop_block, with_server_changes
from stubble.formats.neutral import Block, Change, Changes, Envelope, Message, Role, SideUsage, Usage
from stubble.formats.parts import Parts, changed, split_data_url
from stubble.formats.plain import Json, plain, plain_argument
from stubble.formats.server_results import server_result, with_result_text
from stubble.formats.streams import AnthropicReader
from stubble.formats.terms import terms_in
from stubble.models import ModelFacts

# Claude Code's first system block. The API removes it before caching, so it is no part of the prompt.
_BILLING_LINE = "x-anthropic-billing-header:"
_TALK = {
    *("text", "image", "document", "search_result", "thinking", "redacted_thinking", "compaction"),
    *("tool_use", "tool_result", "server_tool_use", "mcp_tool_use"),
}


def _image_of(part: Json) -> str | None:
    source = part["source"] if part.get("type") == "image" else {}
    return f"data:{source['media_type']};base64,{source['data']}" if isinstance(source.get("data"), str) else None


_PARTS = Parts(
    text_of=lambda part: part["text"] if part.get("type") == "text" else None,
    image_of=_image_of,
    text_part=lambda text: {"type": "text", "text": text},
)


class Anthropic(Format):
    stored_name = "Anthropic"
    stream_reader = AnthropicReader
    server_context = ServerContext()
    max_request_bytes = 32_000_000

    def envelope(self, request: Mapping[str, Any]) -> Envelope:
        thread = setting(request, "thread") or {}
        tools = plain_argument(request, "tools") or []
        system = [_PARTS.block(part) for part in _PARTS.listed(plain_argument(request, "system"))]
        return Envelope(
            model=request.get("model") or "",
            messages=request["messages"],
            tools={tool.get("name") or f"{tool['type']} {n}": unmarked(tool) for n, tool in enumerate(tools)},
            system=system[1:] if len(system) > 1 and system[0].text.startswith(_BILLING_LINE) else system,
            max_output=request.get("max_tokens") or None,
            thinking=thinking_control(setting(request, "thinking")),
            server_history=bool(thread),
            continues=thread.get("type") == "continue",
            server_edits=server_edits(request),
            # A caller's own context management is left as it is, and a thread cannot take a new one.
            takes_server_edits=not (thread or setting(request, "context_management") or setting(request, "compaction")),
            previous_response=thread.get("previous_message_id"),
        )

    def read(self, message: Json) -> Message:
        if message["role"] not in ("system", "user", "assistant"):
            raise ValueError(f"the role is {message['role']!r}")
        parts = _PARTS.listed(message["content"])
        own_ids = {part.get("id") for part in parts}
        server_calls = {(part.get("caller") or {}).get("tool_id") or part.get("tool_use_id") for part in parts}
        continues = message["role"] == "assistant" and server_calls - own_ids - {None}
        holds_state = bool(message.get("output_config")) or not all(map(_is_talk, parts))
        return Message(message["role"], [_block(part) for part in parts], "call" if continues else None, holds_state)

    def rewrite(self, message: Json, changes: Changes) -> Json | None:
        if isinstance(message["content"], str):
            return {**message, "content": _PARTS.with_texts(message["content"], changes)}
        content = changed(message["content"], changes, _apply)
        return {**message, "content": content} if content else None

    def text_message(self, role: Role, text: str) -> Json:
        return {"role": role, "content": [_PARTS.text_part(text)]}

    def with_instructions(self, request: Mapping[str, Any], text: str) -> Json:
        return {**request, "system": [*_PARTS.listed(plain_argument(request, "system")), _PARTS.text_part(text)]}

    def without_foreign_markers(self, message: Json, facts: ModelFacts) -> Json:
        return without_breakpoints(message)

    def assemble(self, request: Mapping[str, Any], messages: list[Json], facts: ModelFacts, cache_key: str) -> Json:
        head = {name: plain(request[name]) for name in ("system", "tools") if request.get(name)}
        return {**request, **head, "messages": messages}

    def dropping_thinking(self, request: Json) -> Json:
        dropping = with_setting(request, "thinking", with_drop_block(setting(request, "thinking")))
        return with_betas(dropping, [BINDING_BETA])

    def adapter(self, facts: ModelFacts) -> Adapter | None:
        return AnthropicAdapter()

    def tool(self, definition: Json) -> Json:
        return definition

    def result_content(self, text: str, media: Sequence[str]) -> Any:
        if not media:
            return text
        return [_PARTS.text_part(text), *map(_media_part, media)]

    def usage(self, response: Json) -> Usage | None:
        usage = response.get("usage") or {}
        if "input_tokens" not in usage or "output" in response or "input_tokens_details" in usage:
            return None
        every_round = usage.get("iterations") or [usage]
        replies = [each for each in every_round if each.get("type", "message") == "message"]
        fallback = next((each.get("model") for each in every_round if each.get("type") == "fallback_message"), None)
        rounds = [each for each in every_round if _is_by_answering_model(each, fallback)]
        others = [each for each in every_round if not _is_by_answering_model(each, fallback)]
        kinds = [block.get("type") for block in response.get("content") or ()]
        # A server tool reads the prompt again, and a compaction replaces it. Either way the total is not its size.
        summed = "compaction" in kinds or ("server_tool_use" in kinds and not usage.get("iterations"))
        writes = [each["cache_creation"] for each in rounds if each.get("cache_creation")]
        return with_server_changes(
            response,
            Usage(
                prompt_tokens=_input_tokens(replies[0]) if replies and not summed else 0,
                billed_tokens=sum(map(_input_tokens, rounds)),
                cache_read=sum(each.get("cache_read_input_tokens") or 0 for each in rounds),
                cache_write=sum(each.get("cache_creation_input_tokens") or 0 for each in rounds),
                cache_write_1h=sum(each.get("ephemeral_1h_input_tokens") or 0 for each in writes) if writes else None,
                output_tokens=sum(each.get("output_tokens") or 0 for each in rounds),
                calls=[_block(part) for part in response.get("content") or () if part.get("type") == "tool_use"],
                terms=terms_in(usage, fallback or ""),
                other_models=tuple(map(_side_usage, others)),
            ),
        )

    def with_text(self, message: Json, text: str) -> Json:
        return _PARTS.with_text_added(message, text)

    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        content = list(message["content"])
        result = {name: value for name, value in content[index].items() if name not in ("is_error", "status")}
        references = [{"type": "tool_reference", "tool_name": name} for name in loads]
        content[index] = result | {"content": references or [_PARTS.text_part(text)]}
        return {**message, "content": content}

    def with_tools(self, request: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json:
        return with_tool_list(request, removed, added)

    def tool_choice(self, request: Mapping[str, Any]) -> Any:
        return request.get("tool_choice")

    def takes_tools(self, *, continues: bool) -> bool:
        """A thread keeps the tools of its first request."""
        return not continues

    def loads_tools_late(self, facts: ModelFacts) -> bool:
        return facts.family == "claude"

    def declared_ahead(self, tools: Sequence[Json]) -> list[Json]:
        return [{**tool, "defer_loading": True} for tool in tools]

    def tools_loaded_by(self, message: Json) -> list[str]:
        blocks = blocks_of(message)
        added = [block["tool"].get("name") for block in blocks if block.get("type") == "tool_addition"]
        return [*added, *(name for block in blocks for name in tool_references(block))]


def _media_part(url: str) -> Json:
    media_type, data = split_data_url(url)
    source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "document" if media_type == PDF_TYPE else "image", "source": source}


def _block(part: Json) -> Block:
    match part["type"]:
        case "tool_use":
            by_program = (part.get("caller") or {}).get("type", "").startswith("code_execution")
            return Block("call", "", part["id"], part["name"], part.get("input"), by_program=by_program)
        case "tool_result":
            failed = bool(part.get("is_error")) or part.get("status") == "failed"
            outcome = {"failed": failed, "failure_is_flagged": True, "refused": part.get("status") == "refused"}
            return _PARTS.result(part.get("content"), call_id=part["tool_use_id"], **outcome)
        case "thinking" | "redacted_thinking":
            return Block("thinking", part.get("thinking") or "", opaque=part.get("signature") or part.get("data"))
        case "compaction" if part.get("content"):
            return Block("compaction", part["content"])
        case kind if kind.endswith("_tool_result"):
            return server_result(part, kind.removesuffix("_tool_result"), _PARTS.block(part))
    return _PARTS.block(part)


def _is_talk(part: Json) -> bool:
    """A deferred tool is loaded only while the history holds a reference to it, so such a result is state."""
    return (part["type"] in _TALK or part["type"].endswith("_tool_result")) and not tool_references(part)


def _apply(part: Json, change: Change) -> Json:
    if change.of == "arguments":
        return {**part, "input": change.value}
    if part["type"] == "text":
        return {**part, "text": change.value}
    if part["type"] != "tool_result":
        return with_result_text(part, change.value)
    return {**part, "content": _PARTS.replaced(part.get("content"), change)}


def _is_by_answering_model(round_: Json, fallback: str | None) -> bool:
    """`fallback` is the model that answered, if the one that was asked declined."""
    if round_.get("type") == "advisor_message":
        return False
    return fallback is None or round_.get("model") == fallback


def _side_usage(round_: Json) -> SideUsage:
    return SideUsage(
        model=round_.get("model") or "",
        input_tokens=_input_tokens(round_),
        cache_read=round_.get("cache_read_input_tokens") or 0,
        cache_write=round_.get("cache_creation_input_tokens") or 0,
        cache_write_1h=(round_.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
        output_tokens=round_.get("output_tokens") or 0,
    )


def _input_tokens(usage: Json) -> int:
    return sum(usage.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_"))
