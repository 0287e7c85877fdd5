"""Gemini's generateContent: the keyword arguments of the google-genai SDK, or a REST body with a `model` added."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from cachestake import Adapter
from stubble.formats.base import Format
from stubble.formats.gemini_arguments import contents_of, parts_of, tools_by_name
from stubble.formats.gemini_parts import block_of, changed_part, fields_of, is_unknown, media_part, signed_thinking
from stubble.formats.neutral import Block, Change, Changes, Envelope, Message, Role, Usage
from stubble.formats.parts import changed
from stubble.formats.plain import Json, plain
from stubble.formats.streams import EventReader
from stubble.formats.terms import terms_in
from stubble.models import ModelFacts

# Results are sent under any of the last three.
_ROLES: dict[str, Role] = {"model": "assistant", "user": "user", "tool": "user", "function": "user"}
_REST_FIELDS = {"cachedContent", "generationConfig", "safetySettings", "systemInstruction", "toolConfig", "tools"}


class GeminiReader(EventReader):
    """Any event may carry a running total, and none marks the end. So the usage is given when the stream closes."""

    def __init__(self) -> None:
        super().__init__()
        self._last_with_usage: list[Json] = []

    def _on_event(self, event: Json) -> Iterator[Json]:
        if "error" in event:
            yield event
        elif _token_counts(event):
            self._last_with_usage = [event]

    def _take_held(self) -> list[Json]:
        snapshots, self._last_with_usage = self._last_with_usage, []
        return snapshots


class Gemini(Format):
    stored_name = "Gemini"
    stream_reader = GeminiReader
    max_request_bytes = 100_000_000
    pdf_page_tokens = 560  # From Gemini 3 on, at the default resolution. Earlier models take less.

    def envelope(self, request: Mapping[str, Any]) -> Envelope:
        # The SDK takes in one `config` what a REST body has at its top level and in `generationConfig`.
        settings = fields_of(request)
        settings |= fields_of(settings.get("generationConfig")) | fields_of(settings.get("config"))
        instructions = map(plain, contents_of(settings.get("systemInstruction")))
        system = [block_of(part) for content in instructions for part in parts_of(content)]
        # An explicit cache is a fixed start of the prompt. The history that follows it is still sent whole.
        if cache := settings.get("cachedContent"):
            system.append(Block("other", opaque={"cachedContent": cache}))
        return Envelope(
            model=request.get("model") or "",
            messages=list(contents_of(request["contents"])),
            tools=tools_by_name(settings.get("tools")),
            system=system,
            max_output=settings.get("maxOutputTokens"),
            thinking="automatic",
        )

    def read(self, message: Json) -> Message:
        parts = parts_of(message)
        return Message(
            _ROLES[(message.get("role") or "user").lower()],
            list(map(block_of, parts)),
            holds_state=any(map(is_unknown, parts)),
            extras=list(filter(None, map(signed_thinking, parts))),
        )

    def rewrite(self, message: Json, changes: Changes) -> Json | None:
        parts = changed(parts_of(message), changes, changed_part)
        return {**message, "parts": parts} if parts else None

    def text_message(self, role: Role, text: str) -> Json:
        return {"role": "model" if role == "assistant" else "user", "parts": [{"text": text}]}

    def with_instructions(self, request: Mapping[str, Any], text: str) -> Json:
        if _is_rest_body(request):
            return _with_instruction(request, text)
        return {**request, "config": _with_instruction(request.get("config") or {}, text)}

    def assemble(self, request: Mapping[str, Any], messages: list[Json], facts: ModelFacts, cache_key: str) -> Json:
        return {**request, "contents": messages}

    def adapter(self, facts: ModelFacts) -> Adapter | None:
        """Gemini caches a repeated prefix without being asked."""
        return None

    def tool(self, definition: Json) -> Json:
        named = {"name": definition["name"], "description": definition["description"]}
        return {"functionDeclarations": [{**named, "parametersJsonSchema": definition["input_schema"]}]}

    def result_content(self, text: str, media: Sequence[str]) -> Any:
        """The fields of a `functionResponse`, apart from its name and id."""
        return {"response": {"output": text}} | ({"parts": list(map(media_part, media))} if media else {})

    def usage(self, response: Json) -> Usage | None:
        if not (counts := _token_counts(response)):
            return None
        prompt = counts.get("promptTokenCount", 0)
        # When the SDK has run functions by itself, the counts are of a later request than the one that was prepared.
        ran_functions = bool(fields_of(response).get("automaticFunctionCallingHistory"))
        return Usage(
            prompt_tokens=0 if ran_functions else prompt,
            billed_tokens=prompt + counts.get("toolUsePromptTokenCount", 0),
            cache_read=counts.get("cachedContentTokenCount", 0),
            output_tokens=counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0),
            terms=terms_in(_usage_metadata(response)),
        )

    def with_text(self, message: Json, text: str) -> Json:
        parts = message["parts"]
        if isinstance(parts, str):
            parts = [{"text": parts}]
        elif isinstance(parts, dict):
            parts = [parts]
        return {**message, "parts": [*parts, {"text": text}]}

    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        parts = changed(parts_of(message), {index: Change("text", text)}, changed_part)
        key = "functionResponse" if parts[index].get("functionResponse") else "function_response"
        parts[index] = {**parts[index], key: parts[index][key] | self.result_content(text, ())}
        return {**message, "parts": parts}

    def with_tools(self, request: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json:
        if _is_rest_body(request):
            return _with_declarations(request, removed, added)
        return {**request, "config": _with_declarations(request.get("config") or {}, removed, added)}

    def takes_tools(self, envelope: Envelope) -> bool:
        """An explicit cache holds the tools, and the API refuses any beside it."""
        return not any(isinstance(block.opaque, dict) and "cachedContent" in block.opaque for block in envelope.system)

    def tool_choice(self, request: Mapping[str, Any]) -> Any:
        return (fields_of(request) | fields_of(request.get("config"))).get("toolConfig")

    def tool_as_given(self, given: Mapping[str, Any], neutral: Json) -> Json:
        if "parameters" in given and "type" not in given:  # It is already one of Gemini's declarations.
            return {"functionDeclarations": [dict(given)]}
        return self.tool(neutral)


def _is_rest_body(request: Mapping[str, Any]) -> bool:
    """The SDK takes the tools and the system prompt in `config`, and a REST body at its top level."""
    return not _REST_FIELDS.isdisjoint(fields_of(request))


def _with_instruction(holder: Any, text: str) -> Json:
    settings = {name: value for name, value in dict(holder).items() if value is not None}
    if "cachedContent" in fields_of(settings):  # The API takes no system prompt beside one.
        return settings
    name = "system_instruction" if "system_instruction" in settings else "systemInstruction"
    contents = [plain(content) for content in contents_of(settings.get(name))] or [{}]
    parts = [part for content in contents if content for part in parts_of(content)]
    return {**settings, name: {**contents[0], "parts": [*parts, {"text": text}]}}


def _with_declarations(holder: Any, removed: Collection[str], added: Sequence[Json]) -> Json:
    """`holder` is a dict or the SDK's config. One of its tools declares many functions."""
    settings = dict(holder)
    given = plain(settings.get("tools") or [])
    if not isinstance(given, list):
        given = [given]
    tools = [kept for tool in given if (kept := _without_functions(tool, removed))]
    if added:
        tools.append({"functionDeclarations": [each for tool in added for each in tool["functionDeclarations"]]})
    settings["tools"] = tools or None
    return {name: value for name, value in settings.items() if value is not None}


def _without_functions(tool: Any, removed: Collection[str]) -> Any:
    if not isinstance(tool, dict) or "functionDeclarations" not in (fields := fields_of(tool)):
        return tool
    if kept := [each for each in fields.pop("functionDeclarations") if each["name"] not in removed]:
        fields["functionDeclarations"] = kept
    return fields


def _token_counts(response: Json) -> dict[str, int]:
    """LangChain's messages have a `usage_metadata` too, but none of its fields is named like these."""
    return {name: count for name, count in _usage_metadata(response).items() if name.endswith("TokenCount")}


def _usage_metadata(response: Json) -> Json:
    usage = response.get("usageMetadata") or response.get("usage_metadata")
    return fields_of(usage) if isinstance(usage, dict) else {}
