"""How each provider spells what a catalog adds to a request: text, answers, and tools that are loaded late."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cachestake import unmarked
from cachestake.adapters.blocks import blocks_of
from stubble.formats.anthropic_context import tool_references
from stubble.formats.base import Format
from stubble.formats.gemini_parts import fields_of
from stubble.formats.neutral import Change
from stubble.formats.plain import Json, plain
from stubble.models import ModelFacts


class Additions:
    """These methods suit Chat Completions. Each subclass holds what another format does differently."""

    text_part: Mapping[str, str] = {"type": "text"}
    parts_field = "content"

    def __init__(self, format: Format) -> None:
        self.format = format

    def with_text(self, message: Json, text: str) -> Json:
        """The text joins the message, since some providers refuse two messages of the user in a row."""
        parts = message[self.parts_field]
        parts = [{**self.text_part, "text": parts}] if isinstance(parts, str) else parts
        parts = [parts] if isinstance(parts, dict) else parts
        return {**message, self.parts_field: [*parts, {**self.text_part, "text": text}]}

    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        """Make the result at this block index a success that says `text`. It is to load the tools in `loads`."""
        return self.format.rewrite(message, {index: Change("text", text)}) or message

    def tool(self, given: Mapping[str, Any], neutral: Json) -> Json:
        """A definition that was written for this provider keeps all its fields, such as `strict`."""
        written = self.format.tool(neutral)
        return unmarked(dict(given)) if written.keys() - {"description", "strict"} <= given.keys() else written

    def with_tools(self, request: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json:
        kept = [tool for tool in plain(request.get("tools") or []) if _name_of(tool) not in removed]
        others = {name: value for name, value in request.items() if name != "tools"}
        return others | ({"tools": [*kept, *added]} if kept or added else {})

    def tool_choice(self, request: Mapping[str, Any]) -> Any:
        return request.get("tool_choice")

    def takes_tools(self, *, continues: bool) -> bool:
        return True

    def loads_late(self, facts: ModelFacts) -> bool:
        """Whether a tool can arrive in mid-conversation without changing the prefix."""
        return False

    def declared_ahead(self, tools: Sequence[Json]) -> list[Json]:
        """What the request's list must hold for these tools to be loaded later."""
        return []

    def loading_messages(self, tools: Sequence[Json]) -> list[Json]:
        """What must follow the results of a search to load these tools."""
        return []

    def loaded_by(self, message: Json) -> list[str]:
        return []


class _Anthropic(Additions):
    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        content = list(message["content"])
        result = {name: value for name, value in content[index].items() if name not in ("is_error", "status")}
        references = [{"type": "tool_reference", "tool_name": name} for name in loads]
        content[index] = result | {"content": references or [{"type": "text", "text": text}]}
        return {**message, "content": content}

    def takes_tools(self, *, continues: bool) -> bool:
        """A thread keeps the tools of its first request."""
        return not continues

    def loads_late(self, facts: ModelFacts) -> bool:
        return facts.family == "claude"

    def declared_ahead(self, tools: Sequence[Json]) -> list[Json]:
        return [{**tool, "defer_loading": True} for tool in tools]

    def loaded_by(self, message: Json) -> list[str]:
        blocks = blocks_of(message)
        added = [block["tool"].get("name") for block in blocks if block.get("type") == "tool_addition"]
        return [*added, *(name for block in blocks for name in tool_references(block))]


class _Responses(Additions):
    """A function with `defer_loading` would still show its name and description, so found tools come as an item."""

    text_part: Mapping[str, str] = {"type": "input_text"}

    def loads_late(self, facts: ModelFacts) -> bool:
        # Every model that is new enough for breakpoints takes the item as well.
        return facts.family == "gpt" and facts.takes_breakpoints

    def loading_messages(self, tools: Sequence[Json]) -> list[Json]:
        return [{"type": "additional_tools", "role": "developer", "tools": list(tools)}]

    def loaded_by(self, message: Json) -> list[str]:
        return list(map(_name_of, message["tools"])) if message.get("type") == "additional_tools" else []


class _Bedrock(Additions):
    text_part: Mapping[str, str] = {}

    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        content = list(message["content"])
        place = [n for n, part in enumerate(content) if "cachePoint" not in part][index]
        result = {"toolUseId": content[place]["toolResult"]["toolUseId"], "content": [{"text": text}]}
        content[place] = {"toolResult": result}
        return {**message, "content": content}

    def with_tools(self, request: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json:
        config = super().with_tools(request.get("toolConfig") or {}, removed, added)
        return {**request, "toolConfig": config} if config else dict(request)

    def tool_choice(self, request: Mapping[str, Any]) -> Any:
        return (request.get("toolConfig") or {}).get("toolChoice")


class _Gemini(Additions):
    text_part: Mapping[str, str] = {}
    parts_field = "parts"

    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        parts = list(super().with_answer(message, index, text, loads)["parts"])
        key = "functionResponse" if parts[index].get("functionResponse") else "function_response"
        parts[index] = {**parts[index], key: parts[index][key] | self.format.result_content(text, ())}
        return {**message, "parts": parts}

    def tool(self, given: Mapping[str, Any], neutral: Json) -> Json:
        is_declaration = "parameters" in given and "type" not in given
        return {"functionDeclarations": [dict(given)]} if is_declaration else self.format.tool(neutral)

    def with_tools(self, request: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json:
        """The SDK takes the tools in `config`, and a REST body at its top level."""
        is_rest = not fields_of(request).keys().isdisjoint(["tools", "systemInstruction", "generationConfig"])
        holder = dict(request if is_rest else request.get("config") or {})
        given, tools = plain(holder.get("tools") or []), []
        for tool in given if isinstance(given, list) else [given]:
            if isinstance(tool, dict) and "functionDeclarations" in (fields := fields_of(tool)):
                kept = [each for each in fields.pop("functionDeclarations") if each["name"] not in removed]
                tool = fields | ({"functionDeclarations": kept} if kept else {})
            tools += [tool] if tool else []
        if added:
            tools.append({"functionDeclarations": [each for tool in added for each in tool["functionDeclarations"]]})
        holder = {name: value for name, value in (holder | {"tools": tools or None}).items() if value is not None}
        return holder if is_rest else {**request, "config": holder}

    def tool_choice(self, request: Mapping[str, Any]) -> Any:
        return (fields_of(request) | fields_of(request.get("config"))).get("toolConfig")


_BY_FORMAT = {"Anthropic": _Anthropic, "OpenAIResponses": _Responses, "Bedrock": _Bedrock, "Gemini": _Gemini}


def additions_for(format: Format) -> Additions:
    return _BY_FORMAT.get(format.stored_name, Additions)(format)


def _name_of(tool: Json) -> str:
    return str((tool.get("function") or tool.get("toolSpec") or tool).get("name"))
