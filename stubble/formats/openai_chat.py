"""OpenAI's Chat Completions, and the gateways that put other models behind it."""

from collections.abc import Mapping, Sequence
from typing import Any

from cachestake import Adapter, GatewayAdapter, OpenAIAdapter
from stubble.formats.claude import thinking_behind_gateway
from stubble.formats.neutral import Block, Change, Changes, Envelope, Message, Usage
from stubble.formats.openai_shared import (
    ROLES,
    OpenAIFormat,
    cache_seconds,
    read_arguments,
    tools_by_name,
    write_arguments,
    written_for_12h,
)
from stubble.formats.parts import Parts, changed
from stubble.formats.plain import Json, plain
from stubble.formats.streams import ChatReader
from stubble.formats.terms import terms_in
from stubble.models import ModelFacts

_PARTS = Parts(
    text_of=lambda part: part["text"] if part.get("type") == "text" else None,
    image_of=lambda part: None,
    text_part=lambda text: {"type": "text", "text": text},
)
_RESULT_ROLES = ("tool", "function")
# Where LiteLLM and OpenRouter carry Claude's signed thinking.
_THINKING_FIELDS = ("thinking_blocks", "reasoning_details")
_PLAIN_THINKING_FIELDS = ("reasoning_content", "reasoning")
_READ_FIELDS = {"role", "name", "content", "tool_calls", "function_call", "cache_control", *_THINKING_FIELDS}
_TALK = {"text", "refusal", "image_url", "video_url", "input_audio", "file", "thinking", "redacted_thinking"}


class OpenAIChat(OpenAIFormat):
    stored_name = "OpenAIChat"
    roles_in_any_order = ("system",)
    stream_reader = ChatReader
    results_hold_media = False
    messages_field = "messages"

    def envelope(self, request: Mapping[str, Any]) -> Envelope:
        return Envelope(
            model=request.get("model") or "",
            messages=request["messages"],
            tools=tools_by_name(request),
            max_output=request.get("max_completion_tokens") or request.get("max_tokens") or None,
            thinking=thinking_behind_gateway(request.get("model")),
            cache_seconds=cache_seconds(request),
        )

    def read(self, message: Json) -> Message:
        if message["role"] in _RESULT_ROLES:
            return Message("user", [_PARTS.result(message.get("content"), call_id=message.get("tool_call_id") or "")])
        thinking = [part for name in _THINKING_FIELDS for part in message.get(name) or ()]
        blocks = [
            *(Block("thinking", p.get("thinking") or p.get("text") or "", opaque=_seal(p)) for p in thinking),
            *map(_PARTS.block, _PARTS.listed(message.get("content") or None)),
            *map(_call, message.get("tool_calls") or ()),
        ]
        role, parts = ROLES[message["role"]], _PARTS.listed(message.get("content") or None)
        extras = _extras(message, has_signed_thinking=bool(thinking))
        # Some vendors declare tools or settings in the other fields of a system message.
        holds_state = any(part.get("type") not in _TALK for part in parts) or bool(role == "system" and extras)
        return Message(role, blocks, holds_state=holds_state, extras=extras)

    def rewrite(self, message: Json, changes: Changes) -> Json | None:
        if message["role"] in _RESULT_ROLES:
            kept = changed([message], changes, _replace_result)
            return kept[0] if kept else None
        rewritten, first = dict(message), 0
        for name in (*_THINKING_FIELDS, "content", "tool_calls"):
            parts = _PARTS.listed(message.get(name) or None)
            if parts and name == "content":
                rewritten[name] = _PARTS.with_texts(message[name], changes, first)
            elif parts:
                rewritten[name] = changed(parts, changes, _replace_arguments, first)
                if not rewritten[name]:
                    del rewritten[name]
            first += len(parts)
        return rewritten if any(map(rewritten.get, ("content", "tool_calls", "function_call"))) else None

    def with_instructions(self, request: Mapping[str, Any], text: str) -> Json:
        """The text joins the first system message, since some local models take only one."""
        first, rest = plain(request["messages"][0]), request["messages"][1:]
        if ROLES[first["role"]] != "system":
            return {**request, "messages": [self.text_message("system", text), first, *rest]}
        content = first.get("content") or ""
        if isinstance(content, str):
            content += f"\n\n{text}"
        else:
            content = [*content[:-1], {**content[-1], "text": f"{content[-1]['text']}\n\n{text}"}]
        return {**request, "messages": [{**first, "content": content}, *rest]}

    def adapter(self, facts: ModelFacts) -> Adapter | None:
        if facts.family == "claude":
            return GatewayAdapter()
        return OpenAIAdapter(self.messages_field) if facts.takes_breakpoints else None

    def tool(self, definition: Json) -> Json:
        named = {"name": definition["name"], "description": definition["description"]}
        return {"type": "function", "function": {**named, "parameters": definition["input_schema"]}}

    def result_content(self, text: str, media: Sequence[str]) -> Any:
        return text

    def usage(self, response: Json) -> Usage | None:
        usage = response.get("usage") or {}
        if "prompt_tokens" not in usage:
            return None
        details = usage.get("prompt_tokens_details") or {}
        return Usage(
            prompt_tokens=usage["prompt_tokens"] or 0,
            billed_tokens=usage["prompt_tokens"] or 0,
            cache_read=details.get("cached_tokens") or 0,
            cache_write=details.get("cache_write_tokens") or 0,
            output_tokens=usage.get("completion_tokens") or 0,
            cache_write_12h=written_for_12h(details),
            terms=terms_in(response | usage),  # A gateway passes Claude's on within the usage.
        )

    def with_text(self, message: Json, text: str) -> Json:
        return _PARTS.with_text_added(message, text)


def lacks_usage_option(request: Mapping[str, Any], response: Json) -> bool:
    """Whether this is a streamed completion that has no usage because the request did not ask for it."""
    if not request.get("stream") or "choices" not in response or response.get("usage"):
        return False
    return not (request.get("stream_options") or {}).get("include_usage")


def _extras(message: Json, *, has_signed_thinking: bool) -> list[Block]:
    """A gateway repeats signed thinking as plain text, and may give that under both of its names."""
    texts = {text for name in _PLAIN_THINKING_FIELDS if isinstance(text := message.get(name), str) and text}
    extras = [] if has_signed_thinking else [Block("thinking", text) for text in sorted(texts)]
    if call := message.get("function_call"):
        extras.append(_call({"function": call}))
    unread = {name: value for name, value in message.items() if value and name not in _READ_FIELDS}
    others = {name: value for name, value in unread.items() if not (isinstance(value, str) and value in texts)}
    return [*extras, Block("other", opaque=others)] if others else extras


def _seal(thinking: Json) -> Any:
    return thinking.get("signature") or thinking.get("data")


def _call(call: Json) -> Block:
    body = call.get("function") or call["custom"]
    arguments = read_arguments(body["arguments"]) if "arguments" in body else body.get("input")
    return Block("call", call_id=call.get("id") or "", tool=body["name"], arguments=arguments)


def _replace_result(message: Json, change: Change) -> Json:
    return {**message, "content": _PARTS.replaced(message.get("content"), change)}


def _replace_arguments(call: Json, change: Change) -> Json:
    kind, field = ("function", "arguments") if call.get("function") else ("custom", "input")
    return {**call, kind: {**call[kind], field: write_arguments(change.value)}}
