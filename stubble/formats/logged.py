"""What a replay needs of a request and its response, in any format. Headers and keys are no part of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachestake import BedrockAdapter, Ttl
from cachestake.adapters.blocks import control_ttls, top_level_ttl
from offload.tool_name import is_retrieval_tool
from stubble.formats.base import SCHEMA_FIELDS, fields_of_tool
from stubble.formats.gemini_parts import fields_of
from stubble.formats.neutral import Envelope
from stubble.formats.plain import Json, plain

# Where the formats keep a response's messages, and what tells its price.
REPLY_FIELDS = ("content", "choices", "output", "candidates")
USAGE_FIELDS = ("usage", "usageMetadata", "usage_metadata", "service_tier", "serviceTier")


class Head(NamedTuple):
    """The texts of the system prompt, and the tools as `Format.tool` takes them."""

    system: list[str]
    tools: list[Json]

    @classmethod
    def of(cls, envelope: Envelope) -> "Head":
        """Deferred tools are not in the prompt, and a replay adds the retrieval tool by itself."""
        tools = [
            _described(name, tool)
            for name, tool in envelope.tools.items()
            if name not in envelope.deferred_tools and not is_retrieval_tool(name)
        ]
        return cls([str(block.text) for block in envelope.system if block.text], tools)


@dataclass
class LoggedCall:
    """`name` says where it was found. The last two fields name a history that the provider held, as in `Envelope`."""

    name: str
    format: str
    model: str
    head: Head
    messages: Sequence[Json]
    marked_ttl: Ttl | None = None
    at: float | None = None
    response: Json | None = None
    previous_response: str | None = None
    server_conversation: str | None = None


def _described(name: str, tool: Json) -> Json:
    """Only what the model reads. The other fields of a hosted tool may hold a key."""
    definition = fields_of_tool(tool)
    schema: Json = next((definition[field] for field in SCHEMA_FIELDS if definition.get(field)), {})
    if "toolSpec" in tool:
        schema = schema.get("json", {})
    if members := definition.get("tools"):  # This is a namespace of functions.
        schema = {"tools": [_described(name, member) for member in members]}
    return {
        "name": definition.get("name") or name,
        "description": definition.get("description") or "",
        "input_schema": schema,
    }


def without_keys(message: Json) -> Json:
    """An item of the Responses API may declare tools, and the declaration of an MCP server holds its key."""
    if not isinstance(message.get("tools"), list):
        return message
    tools = [{"type": "mcp"} if tool.get("type") == "mcp" else tool for tool in message["tools"]]
    return {**message, "tools": tools}


def marker_ttls(site: Json) -> list[Ttl]:
    """The lifetime of each cache marker on a message, or on any list of blocks under "content"."""
    return [*control_ttls(site), *BedrockAdapter().ttls(site)]


def last_marker(request: Mapping[str, Any], messages: Sequence[Json]) -> Ttl | None:
    """The lifetime of the last marker, which is the one that covers the history."""
    if automatic := top_level_ttl(request):
        return automatic
    head = [{"content": plain(request.get(field))} for field in ("system", "tools")]
    return next((ttls[-1] for site in (*reversed(messages), *head) if (ttls := marker_ttls(site))), None)


def reply_in(response: Json) -> list[Json]:
    """The messages that a response adds to the history."""
    match fields_of(response):
        case (
            {"choices": [{"message": dict(message)}, *_]}
            | {"candidates": [{"content": dict(message)}, *_]}
            | {"output": {"message": dict(message)}}
        ):
            return [message]
        case {"output": list(items)}:
            return items
        case {"content": [_, *_] as blocks}:
            return [{"role": "assistant", "content": blocks}]
    return []
