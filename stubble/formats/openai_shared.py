"""What OpenAI's two formats have in common."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cachestake import unmarked
from cachestake.adapters.blocks import control_ttls, setting, without_breakpoints
from offload import LimitExceeded
from offload.json_shape import parse_json
from stubble.formats.base import Format, with_tool_list
from stubble.formats.neutral import Change, Role
from stubble.formats.plain import Json, dumps, plain, plain_argument
from stubble.models import ModelFacts

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "tool": "user",
    "function": "user",
    "assistant": "assistant",
}


class OpenAIFormat(Format):
    """The part of a `Format` that the two write alike."""

    messages_field: str

    def text_message(self, role: Role, text: str) -> Json:
        return {"role": role, "content": text}

    def without_foreign_markers(self, message: Json, facts: ModelFacts) -> Json:
        if facts.family == "gpt" and control_ttls(message):
            message = unmarked(message)
        if facts.takes_breakpoints:
            return message
        if facts.known or facts.family == "claude":
            return without_breakpoints(message)
        return message  # A model that stubble does not know may take them.

    def assemble(self, request: Mapping[str, Any], messages: list[Json], facts: ModelFacts, cache_key: str) -> Json:
        assembled = dict(request)
        if messages:
            assembled[self.messages_field] = messages
        if request.get("tools"):
            assembled["tools"] = [self.without_foreign_markers(tool, facts) for tool in plain(request["tools"])]
        # Other vendors speak these formats too, and some reject a parameter that they do not know.
        if facts.takes_cache_key and cache_key and not setting(request, "prompt_cache_key"):
            assembled["prompt_cache_key"] = cache_key
        return assembled

    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        return self.rewrite(message, {index: Change("text", text)}) or message

    def with_tools(self, request: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json:
        return with_tool_list(request, removed, added)

    def tool_choice(self, request: Mapping[str, Any]) -> Any:
        return request.get("tool_choice")


def tools_by_name(request: Mapping[str, Any]) -> dict[str, Json]:
    tools = {}
    for number, tool in enumerate(plain_argument(request, "tools") or []):
        definition = tool.get(tool["type"]) or tool
        tools[definition.get("name") or f"{tool['type']} {number}"] = unmarked(tool)
    # Old-style functions come in a field of their own.
    return tools | {function["name"]: function for function in plain_argument(request, "functions") or []}


def cache_seconds(request: Mapping[str, Any]) -> int | None:
    """How long the caller has asked the provider to keep its cache entries."""
    ttl = (setting(request, "prompt_cache_options") or {}).get("ttl") or setting(request, "prompt_cache_retention")
    return {"12h": 12 * 3600, "24h": 24 * 3600}.get(ttl)


def written_for_12h(input_details: Json) -> int | None:
    """None if the usage does not split its cache writes by lifetime."""
    if split := input_details.get("cache_write_tokens_details"):
        return int(split.get("ttl_12h_tokens") or 0)
    return None


def read_arguments(text: Any) -> Any:
    """Models sometimes write arguments that are not JSON, and the API passes those on as they are."""
    if not isinstance(text, str):
        return text
    try:
        return parse_json(text)
    except (ValueError, LimitExceeded):
        return text


def write_arguments(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def inline_image(url: Any) -> str | None:
    return url if isinstance(url, str) and url.startswith("data:") else None
