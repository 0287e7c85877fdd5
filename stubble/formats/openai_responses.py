"""OpenAI's Responses API. Each input item is read as one message."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from cachestake import Adapter, OpenAIAdapter
from cachestake.adapters.blocks import setting
from offload.pdf import PDF_TYPE
from stubble.formats.base import name_of_tool
from stubble.formats.claude import thinking_behind_gateway
from stubble.formats.neutral import REMOVAL, Block, Change, Changes, Envelope, Message, Role, Usage
from stubble.formats.openai_shared import (
    ROLES,
    OpenAIFormat,
    cache_seconds,
    inline_image,
    read_arguments,
    tools_by_name,
    write_arguments,
    written_for_12h,
)
from stubble.formats.parts import Parts
from stubble.formats.plain import Json, plain
from stubble.formats.server_results import server_result, with_result_text
from stubble.formats.streams import ResponsesReader
from stubble.formats.terms import terms_in
from stubble.models import ModelFacts

_PARTS = Parts(
    text_of=lambda part: part["text"] if part.get("type") in ("input_text", "output_text") else None,
    image_of=lambda part: inline_image(part.get("image_url")),
    text_part=lambda text: {"type": "input_text", "text": text},
)
_ARGUMENTS_FIELD = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
}
_ANSWERS = ("_output", "_response")
_SERVER_CALLS = ("mcp_call", "code_interpreter_call", "file_search_call")
_TALK = {
    *(f"{call}{suffix}" for call in (*_ARGUMENTS_FIELD, "computer_call", "program") for suffix in ("", "_output")),
    *_SERVER_CALLS,
    *("web_search_call", "image_generation_call", "mcp_approval_request", "mcp_approval_response", "item_reference"),
}
_TALK_PARTS = {"input_text", "output_text", "refusal", "input_image", "input_file", "input_audio"}
# These items come from the caller, so they are no part of a reply.
_ROLE_OF_INPUT: dict[str, Role] = {
    **dict.fromkeys(("additional_tools", "configuration_update", "compaction_trigger"), "system"),
    "agent_message": "user",
}
# Codex sends its standing instructions and its environment with the role of the user.
_CODEX_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
# The API takes only an image as a screenshot, so a masked one becomes this single pixel.
_BLANK_SCREENSHOT = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
)


class OpenAIResponses(OpenAIFormat):
    stored_name = "OpenAIResponses"
    stream_reader = ResponsesReader
    messages_field = "input"
    reads_input_before_compaction = True
    roles_in_any_order = ("system", "user", "assistant")

    def envelope(self, request: Mapping[str, Any]) -> Envelope:
        items = request.get("input") or []
        previous, conversation = setting(request, "previous_response_id"), setting(request, "conversation") or None
        compacts = any(edit.get("type") == "compaction" for edit in setting(request, "context_management") or ())
        return Envelope(
            model=request.get("model") or "",
            messages=[{"role": "user", "content": items}] if isinstance(items, str) else items,
            tools=tools_by_name(request),
            system=[Block("text", request["instructions"])] if request.get("instructions") else [],
            max_output=request.get("max_output_tokens") or None,
            thinking=thinking_behind_gateway(request.get("model")),
            cache_seconds=cache_seconds(request),
            server_history=bool(previous or conversation),
            continues=bool(previous or conversation),
            previous_response=previous or None,
            server_conversation=conversation if isinstance(conversation, str | None) else plain(conversation)["id"],
            server_edits=frozenset(["compaction"] if compacts else []),
        )

    def read(self, message: Json) -> Message:
        kind = message.get("type") or ("message" if "role" in message else "item_reference")
        if kind == "message":
            role = ROLES[message["role"]]
            parts = _PARTS.listed(message["content"])
            blocks = list(map(_PARTS.block, parts))
            is_context = role == "user" and any(block.text.lstrip().startswith(_CODEX_CONTEXT) for block in blocks)
            holds_state = is_context or any(part.get("type") not in _TALK_PARTS for part in parts)
            return Message(role, blocks, "thinking" if role == "assistant" and message.get("id") else None, holds_state)
        if kind == "reasoning":
            summary = "\n".join(part["text"] for part in message.get("summary") or ())
            seal = message.get("encrypted_content") or message.get("id")
            # Open-weight models give their reasoning in the clear, in place of an encrypted copy.
            clear = () if message.get("encrypted_content") else message.get("content") or ()
            extras = [Block("thinking", part.get("text") or "") for part in clear]
            return Message("assistant", [Block("thinking", summary, opaque=seal)], extras=extras)
        if kind == "compaction":
            return Message("assistant", [Block("compaction", opaque=message.get("encrypted_content"))])
        if kind.endswith(_ANSWERS):
            return Message("user", [_marked_if_by_program(_result(kind, message), message)], None, kind not in _TALK)
        block, named_role = _marked_if_by_program(_call(kind, message), message), ROLES.get(message.get("role", ""))
        acts_as = _ROLE_OF_INPUT.get(kind) or (named_role if named_role != "assistant" else None)
        needs: Literal["thinking", None] = "thinking" if message.get("id") and not acts_as else None
        return Message("assistant", [block], needs, holds_state=kind not in _TALK, acts_as=acts_as)

    def rewrite(self, message: Json, changes: Changes) -> Json | None:
        if (kind := message.get("type") or "message") == "message":
            return {**message, "content": _PARTS.with_texts(message["content"], changes)}
        change = changes[0]
        if change is REMOVAL:
            return None
        if change.of == "arguments":
            value = write_arguments(change.value) if kind == "function_call" else change.value
            return {**message, _ARGUMENTS_FIELD[kind]: value}
        if kind in _SERVER_CALLS:
            return with_result_text(message, change.value)
        if kind == "computer_call_output":
            return {**message, "output": {**message["output"], "image_url": _BLANK_SCREENSHOT}}
        if kind == "shell_call_output":
            return {**message, "output": _replace_streams(message["output"], change)}
        return {**message, "output": _PARTS.replaced(message.get("output"), change)}

    def text_message(self, role: Role, text: str) -> Json:
        """OpenAI lets the type be left out, but llama.cpp's server does not."""
        return {"type": "message", "role": role, "content": text}

    def with_instructions(self, request: Mapping[str, Any], text: str) -> Json:
        """It is a message after the opening ones, since Codex sends its own instructions that way."""
        items = request["input"]
        if isinstance(items, str):
            items = [self.text_message("user", items)]
        at = next((n for n, item in enumerate(items) if plain(item).get("role") not in ("system", "developer")), 0)
        message = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": text}]}
        return {**request, "input": [*items[:at], message, *items[at:]]}

    def adapter(self, facts: ModelFacts) -> Adapter | None:
        return OpenAIAdapter(self.messages_field) if facts.takes_breakpoints else None

    def tool(self, definition: Json) -> Json:
        named = {"type": "function", "name": definition["name"], "description": definition["description"]}
        return {**named, "parameters": definition["input_schema"], "strict": False}

    def result_content(self, text: str, media: Sequence[str]) -> Any:
        if not media:
            return text
        return [_PARTS.text_part(text), *map(_media_part, media)]

    def usage(self, response: Json) -> Usage | None:
        usage = response.get("usage") or {}
        if "input_tokens" not in usage:
            return None
        details = usage.get("input_tokens_details") or {}
        output = response.get("output") or ()
        kinds = [item.get("type") or "" for item in output]
        # A hosted tool reads the prompt again, and a compaction replaces it. Either way the total is not its size.
        summed = any(kind not in (*_ARGUMENTS_FIELD, "message", "reasoning", "computer_call") for kind in kinds)
        return Usage(
            prompt_tokens=0 if summed else usage["input_tokens"] or 0,
            billed_tokens=usage["input_tokens"] or 0,
            cache_read=details.get("cached_tokens") or 0,
            cache_write=details.get("cache_write_tokens") or 0,
            output_tokens=usage.get("output_tokens") or 0,
            calls=[_call(item["type"], item) for item in output if item.get("type") in _ARGUMENTS_FIELD],
            thinking_dropped=sum(t.get("action") == "removed" for t in response.get("input_transformations") or ()),
            cache_write_12h=written_for_12h(details),
            terms=terms_in(response),
        )

    def with_text(self, message: Json, text: str) -> Json:
        return _PARTS.with_text_added(message, text)

    def loads_tools_late(self, facts: ModelFacts) -> bool:
        # Every model that is new enough for breakpoints takes `additional_tools` as well.
        return facts.family == "gpt" and facts.takes_breakpoints

    def loading_messages(self, tools: Sequence[Json]) -> list[Json]:
        """A function with `defer_loading` would still show its name and description, so found tools come as an item."""
        return [{"type": "additional_tools", "role": "developer", "tools": list(tools)}]

    def tools_loaded_by(self, message: Json) -> list[str]:
        if message.get("type") != "additional_tools":
            return []
        return [name_of_tool(tool) for tool in message["tools"]]


def _media_part(url: str) -> Json:
    if url.startswith(f"data:{PDF_TYPE}"):
        return {"type": "input_file", "filename": "pages.pdf", "file_data": url}
    return {"type": "input_image", "image_url": url}


def _marked_if_by_program(block: Block, item: Json) -> Block:
    return replace(block, by_program=True) if (item.get("caller") or {}).get("type") == "program" else block


def _call(kind: str, item: Json) -> Block:
    call_id = item.get("call_id") or item.get("id") or ""
    if kind not in _ARGUMENTS_FIELD:
        whole = Block("other", call_id=call_id, opaque=item)
        if kind == "computer_call":
            return Block("call", "", call_id, "computer", item.get("action") or item.get("actions"), identity=whole)
        return server_result(item, item.get("name") or kind, whole) if kind in _SERVER_CALLS else whole
    arguments = item.get(_ARGUMENTS_FIELD[kind])
    return Block(
        "call",
        call_id=call_id,
        tool=item.get("name") or kind.removesuffix("_call"),
        arguments=read_arguments(arguments) if kind == "function_call" else arguments,
    )


def _result(kind: str, item: Json) -> Block:
    call_id = item.get("call_id") or item.get("approval_request_id") or item.get("id") or ""
    if kind.removesuffix("_output") not in _ARGUMENTS_FIELD:
        whole = Block("result", call_id=call_id, opaque=item)
        if kind == "computer_call_output" and (url := inline_image(item["output"].get("image_url"))):
            return Block("result", call_id=call_id, images=() if url == _BLANK_SCREENSHOT else (url,), identity=whole)
        return whole
    if kind != "shell_call_output":
        return _PARTS.result(item.get("output"), call_id=call_id, failed=item.get("status") == "failed")
    chunks = item["output"]
    streams = [stream for chunk in chunks for stream in (chunk["stdout"], chunk["stderr"]) if stream]
    codes = [chunk["outcome"].get("exit_code") for chunk in chunks]
    return Block(
        "result",
        "\n".join(streams),
        call_id,
        failed=None in codes,
        exit_code=next((code for code in codes if code != 0), 0) if codes else None,
        stderr="".join(chunk["stderr"] for chunk in chunks),
    )


def _replace_streams(chunks: list[Json], change: Change) -> list[Json]:
    """Each command keeps its outcome, and the first one's stdout carries the new text."""
    return [{**chunk, "stdout": "" if n else change.value, "stderr": ""} for n, chunk in enumerate(chunks)]
