"""What OpenAI's two formats have in common."""

from collections.abc import Mapping
from typing import Any

from cachestake import unmarked
from cachestake.adapters.blocks import control_ttls, setting
from offload import LimitExceeded
from offload.json_shape import parse_json
from stubble.formats.neutral import Role
from stubble.formats.plain import Json, dumps, plain
from stubble.models import ModelFacts

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "tool": "user",
    "function": "user",
    "assistant": "assistant",
}


def tools_by_name(request: Mapping[str, Any]) -> dict[str, Json]:
    tools = {}
    for number, tool in enumerate(plain(request.get("tools") or [])):
        definition = tool.get(tool["type"]) or tool
        tools[definition.get("name") or f"{tool['type']} {number}"] = unmarked(tool)
    return tools


def read_arguments(text: Any) -> Any:
    """Models sometimes write arguments that are not JSON, and the API passes those on as they are."""
    try:
        return parse_json(text) if isinstance(text, str) else text
    except (ValueError, LimitExceeded):
        return text


def write_arguments(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def with_messages(request: Mapping[str, Any], key: str, messages: Any, facts: ModelFacts, cache_key: str) -> Json:
    assembled = {**request, key: messages}
    if request.get("tools"):
        assembled["tools"] = plain(request["tools"])
    # Other vendors speak these formats too, and some reject a parameter that they do not know.
    if facts.family == "gpt":
        if isinstance(messages, list):
            assembled[key] = [unmarked(message) if control_ttls(message) else message for message in messages]
        if cache_key and not setting(request, "prompt_cache_key"):
            assembled["prompt_cache_key"] = cache_key
    return assembled


def inline_image(url: Any) -> str | None:
    return url if isinstance(url, str) and url.startswith("data:") else None
