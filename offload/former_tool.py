"""The retrieval tool's definition as versions 0.1 and 0.2 gave it.

The tools come first in a prompt. So a conversation that began with this definition has to keep it, or it would lose its
cache and its thinking.
"""

from typing import Any

from offload.query import DESCRIPTION, tool_definition

FORMER_DESCRIPTION = (
    "Read back a tool result or an earlier part of this conversation that was replaced by a stub, preview or "
    "note holding ref=<id>. Give only the ref to read from the start. Each answer says how to continue."
)
_FORMER_ARGUMENTS = {
    "ref": {"type": "string", "description": "The id after ref= in a stub, preview or note."},
    "query": {"description": "A JMESPath query, for JSON: items[?id==`7`].name"},
}
_LATER_ARGUMENTS = ("search", "pages", "source")


def former_definition() -> dict[str, Any]:
    definition: dict[str, Any] = with_former_tool(tool_definition())
    return definition


def with_former_tool(value: Any, *, is_inside_tool: bool = False) -> Any:
    """Plain JSON, with the former definition wherever it has today's, in any provider's spelling."""
    if isinstance(value, list):
        return [with_former_tool(item) for item in value]
    if not isinstance(value, dict):
        return value
    if is_inside_tool and "search" in value.get("properties", ()):
        return _former_schema(value)
    if value.get("description") == DESCRIPTION:
        value, is_inside_tool = {**value, "description": FORMER_DESCRIPTION}, True
    return {name: with_former_tool(item, is_inside_tool=is_inside_tool) for name, item in value.items()}


def _former_schema(schema: dict[str, Any]) -> dict[str, Any]:
    properties = {
        name: {**field, **_FORMER_ARGUMENTS.get(name, {})}
        for name, field in schema["properties"].items()
        if name not in _LATER_ARGUMENTS
    }
    # In OpenAI's strict mode, the other arguments are required too.
    required = [name for name in properties if name == "ref" or name in schema.get("required", ())]
    return {**schema, "properties": properties, "required": required}
