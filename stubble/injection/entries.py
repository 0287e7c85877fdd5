"""The things that a catalog holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from stubble.errors import ConfigError

Kind = Literal["tool", "skill", "document", "memory"]

# Where Anthropic, OpenAI, Bedrock, MCP and Gemini keep a tool's schema.
_SCHEMA_FIELDS = ("input_schema", "parameters", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


@dataclass(frozen=True)
class Entry:
    """A tool, a skill, or a section of a document or of a note.

    `text` is a section's own text, or the description of a tool or skill. `titles` are the file and the headings that
    a section stands under. `instructions` are a skill's, and `definition` is a tool's, as the user wrote it.
    """

    name: str
    kind: Kind
    text: str
    titles: tuple[str, ...] = ()
    instructions: str = field(default="", repr=False)
    definition: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)

    @property
    def tool(self) -> dict[str, Any]:
        """A tool's name, description and `input_schema`, whichever provider it was written for."""
        fields = _fields_of(self.definition)
        schema = next(filter(None, map(fields.get, _SCHEMA_FIELDS)), {"type": "object", "properties": {}})
        return {"name": self.name, "description": self.text, "input_schema": schema.get("json", schema)}


def tool_entry(tool: Any) -> Entry:
    definition = tool.model_dump(mode="json", exclude_none=True) if isinstance(tool, BaseModel) else tool
    definition = definition.to_dict() if hasattr(definition, "to_dict") else definition
    fields = _fields_of(definition) if isinstance(definition, Mapping) else {}
    name, description = fields.get("name"), fields.get("description") or ""
    schemas = filter(None, map(fields.get, _SCHEMA_FIELDS))
    is_whole = name and isinstance(name, str) and isinstance(description, str)
    if not is_whole or not all(isinstance(schema, Mapping) for schema in schemas):
        raise ConfigError(f"A tool in a catalog needs a name, a description and a JSON schema, unlike {tool!r:.120}.")
    if fields.get("type") not in (None, "function", "custom") or "format" in fields:
        raise ConfigError(f"The tool {name!r} is not a plain function. Put it in the request, and not in the catalog.")
    return Entry(str(name), "tool", description, definition=definition)


def _fields_of(definition: Mapping[str, Any]) -> Mapping[str, Any]:
    fields = definition.get("function") or definition.get("toolSpec")
    return fields if isinstance(fields, Mapping) else definition
