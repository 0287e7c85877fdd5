"""Amazon Bedrock's Converse API."""

import base64
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from uuid import uuid4

from cachestake import Adapter, BedrockAdapter
from cachestake.adapters.bedrock import NovaAdapter
from offload.pdf import PDF_TYPE
from stubble.formats.base import Format, with_tool_list
from stubble.formats.claude import BINDING_BETA, thinking_control, with_drop_block, with_server_changes
from stubble.formats.neutral import REMOVAL, Block, Change, Changes, Envelope, Message, Role, Usage
from stubble.formats.parts import Parts, split_data_url
from stubble.formats.plain import Json, dumps, plain
from stubble.formats.streams import JsonReader
from stubble.formats.terms import terms_in
from stubble.models import ModelFacts

_MODEL_FIELDS = "additionalModelRequestFields"
_TALK = {
    *("text", "image", "document", "video", "audio", "searchResult", "citationsContent", "guardContent"),
    *("toolUse", "toolResult", "reasoningContent"),
}


def _text_of(part: Json) -> str | None:
    return dumps(part["json"]) if "json" in part else part.get("text")


def _image_of(part: Json) -> str | None:
    data = part["image"]["source"].get("bytes") if "image" in part else None
    if not isinstance(data, bytes):
        return None
    return f"data:image/{part['image']['format']};base64,{base64.b64encode(data).decode()}"


_PARTS = Parts(_text_of, _image_of, text_part=lambda text: {"text": text})


class Bedrock(Format):
    stored_name = "Bedrock"
    alternates_strictly = True
    stream_reader = JsonReader

    def envelope(self, request: Mapping[str, Any]) -> Envelope:
        tools = _unmarked(plain((request.get("toolConfig") or {}).get("tools")))
        return Envelope(
            model=request.get("modelId") or "",
            messages=request["messages"],
            tools={tool.get("toolSpec", {}).get("name") or f"tool {n}": tool for n, tool in enumerate(tools)},
            system=[_PARTS.block(part) for part in _unmarked(plain(request.get("system")))],
            max_output=(request.get("inferenceConfig") or {}).get("maxTokens"),
            thinking=thinking_control((request.get(_MODEL_FIELDS) or {}).get("thinking")),
        )

    def read(self, message: Json) -> Message:
        parts = _unmarked(message["content"])
        return Message(message["role"], list(map(_block, parts)), holds_state=any(map(_TALK.isdisjoint, parts)))

    def rewrite(self, message: Json, changes: Changes) -> Json | None:
        content: list[Json] = []
        index = 0
        for part in message["content"]:
            change = None if "cachePoint" in part else changes.get(index)
            index += "cachePoint" not in part
            if change is not REMOVAL and (content or "cachePoint" not in part):
                content.append(_apply(part, change) if change else part)
        return {**message, "content": content} if content else None

    def text_message(self, role: Role, text: str) -> Json:
        return {"role": role, "content": [{"text": text}]}

    def with_instructions(self, request: Mapping[str, Any], text: str) -> Json:
        return {**request, "system": [*(request.get("system") or ()), {"text": text}]}

    def assemble(self, request: Mapping[str, Any], messages: list[Json], facts: ModelFacts, cache_key: str) -> Json:
        head = {name: plain(request[name]) for name in ("system", "toolConfig") if request.get(name)}
        return {**request, **head, "messages": messages}

    def dropping_thinking(self, request: Json) -> Json:
        fields = request.get(_MODEL_FIELDS) or {}
        betas = list(dict.fromkeys([*fields.get("anthropic_beta", ()), BINDING_BETA]))
        dropping = {"thinking": with_drop_block(fields.get("thinking")), "anthropic_beta": betas}
        return {**request, _MODEL_FIELDS: {**fields, **dropping}}

    def adapter(self, facts: ModelFacts) -> Adapter | None:
        """Bedrock rejects a `cachePoint` for a model that has no cache."""
        return {"claude": BedrockAdapter(), "nova": NovaAdapter()}.get(facts.family)

    def tool(self, definition: Json) -> Json:
        named = {"name": definition["name"], "description": definition["description"]}
        return {"toolSpec": {**named, "inputSchema": {"json": definition["input_schema"]}}}

    def result_content(self, text: str, media: Sequence[str]) -> Any:
        return [{"text": text}, *map(_media_part, media)]

    def usage(self, response: Json) -> Usage | None:
        usage = response.get("usage") or {}
        if "inputTokens" not in usage:
            return None
        read, written = usage.get("cacheReadInputTokens") or 0, usage.get("cacheWriteInputTokens") or 0
        tokens, output = usage["inputTokens"] + read + written, usage.get("outputTokens") or 0
        fields = response.get("additionalModelResponseFields") or {}
        for_an_hour = None
        if by_lifetime := usage.get("cacheDetails"):
            for_an_hour = sum(each.get("inputTokens") or 0 for each in by_lifetime if each.get("ttl") == "1h")
        counted = Usage(tokens, tokens, read, written, output, cache_write_1h=for_an_hour, terms=terms_in(response))
        return with_server_changes(fields, counted)

    def with_text(self, message: Json, text: str) -> Json:
        return _PARTS.with_text_added(message, text)

    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        content = list(message["content"])
        place = [n for n, part in enumerate(content) if "cachePoint" not in part][index]
        result = {"toolUseId": content[place]["toolResult"]["toolUseId"], "content": [{"text": text}]}
        content[place] = {"toolResult": result}
        return {**message, "content": content}

    def with_tools(self, request: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json:
        config = with_tool_list(request.get("toolConfig") or {}, removed, added)
        if not config:
            return dict(request)
        return {**request, "toolConfig": config}

    def tool_choice(self, request: Mapping[str, Any]) -> Any:
        return (request.get("toolConfig") or {}).get("toolChoice")


def _unmarked(parts: list[Json] | None) -> list[Json]:
    return [part for part in parts or () if "cachePoint" not in part]


def _media_part(url: str) -> Json:
    """Bedrock refuses a request in which two documents have one name, and the same pages may be read twice."""
    media_type, data = split_data_url(url)
    source = {"bytes": base64.b64decode(data)}
    if media_type == PDF_TYPE:
        return {"document": {"format": "pdf", "name": f"pages-{uuid4().hex[:12]}", "source": source}}
    return {"image": {"format": media_type.removeprefix("image/"), "source": source}}


def _block(part: Json) -> Block:
    if call := part.get("toolUse"):
        return Block("call", call_id=call["toolUseId"], tool=call["name"], arguments=call["input"])
    if result := part.get("toolResult"):
        failed = result.get("status") == "error"
        return _PARTS.result(result["content"], call_id=result["toolUseId"], failed=failed, failure_is_flagged=True)
    if reasoning := part.get("reasoningContent"):
        visible = reasoning.get("reasoningText", {})
        return Block("thinking", visible.get("text", ""), opaque=visible.get("signature") or dumps(reasoning))
    return _PARTS.block(part)


def _apply(part: Json, change: Change) -> Json:
    if change.of == "arguments":
        return {**part, "toolUse": {**part["toolUse"], "input": change.value}}
    if "text" in part:
        return {**part, "text": change.value}
    result = part["toolResult"]
    return {**part, "toolResult": {**result, "content": _PARTS.replaced(result["content"], change)}}
