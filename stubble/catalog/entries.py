"""The things that a catalog holds."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from stubble.errors import ConfigError
from stubble.formats.base import SCHEMA_FIELDS, fields_of_tool

Kind = Literal["tool", "skill", "document", "memory"]

# It stands between a server's name and the name that the server gave its tool.
SERVER_JOINT = "__"


@dataclass(frozen=True)
class Entry:
    """A tool, a skill, or a section of a document or of a note.

    `text` is a section's own text, or the description of a tool or skill. `titles` are the file and the headings that
    a section stands under. `definition` is a tool's, as the user wrote it. `instructions` and `folder` are a skill's,
    and it `is_hidden` if the model may not use it.
    """

    name: str
    kind: Kind
    text: str
    titles: tuple[str, ...] = ()
    instructions: str = field(default="", repr=False)
    definition: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    folder: Path | None = field(default=None, repr=False)
    is_hidden: bool = field(default=False, repr=False)

    @property
    def tool(self) -> dict[str, Any]:
        """A tool's name, description and `input_schema`, whichever provider it was written for."""
        fields = fields_of_tool(self.definition)
        schema = next(filter(None, map(fields.get, SCHEMA_FIELDS)), {"type": "object", "properties": {}})
        return {"name": self.name, "description": self.text or self.name, "input_schema": schema.get("json", schema)}


def tool_entries(tools: Iterable[Any]) -> Iterator[Entry]:
    """Each definition is copied as plain JSON, which the ledger can store."""
    for tool in tools:
        try:
            definition = to_jsonable_python(tool.to_dict() if hasattr(tool, "to_dict") else tool, exclude_none=True)
        except ValueError:
            raise ConfigError(f"A catalog takes the definition of a tool, as JSON, and not {tool!r:.120}.") from None
        # One tool of Gemini's declares many functions.
        fields = definition if isinstance(definition, dict) else {}
        declared = fields.get("functionDeclarations") or fields.get("function_declarations")
        yield from map(tool_entry, declared or [definition])


def server_entries(server: str, tools: Iterable[Any]) -> Iterator[Entry]:
    """Every tool takes the server's name, so that no name changes when another server joins."""
    if not isinstance(server, str) or not server or SERVER_JOINT in f"{server}_":
        raise ConfigError(f"A server needs a name that neither holds {SERVER_JOINT} nor ends in _, unlike {server!r}.")
    if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable):
        raise ConfigError(f"tools is a list, or a dict with a list for each server, but {server!r} has {tools!r:.80}.")
    for tool in tool_entries(tools):
        name, fields = f"{server}{SERVER_JOINT}{tool.name}", fields_of_tool(tool.definition)
        definition = {**fields, "name": name}
        if fields is not tool.definition:
            definition = {key: definition if value is fields else value for key, value in tool.definition.items()}
        yield replace(tool, name=name, definition=definition)


def tool_entry(definition: Any) -> Entry:
    fields = fields_of_tool(definition) if isinstance(definition, Mapping) else {}
    name, description = fields.get("name"), fields.get("description") or ""
    schemas = filter(None, map(fields.get, SCHEMA_FIELDS))
    is_whole = name and isinstance(name, str) and isinstance(description, str)
    if not is_whole or not all(isinstance(schema, Mapping) for schema in schemas):
        raise ConfigError(f"A tool needs a name, a description and a JSON schema, unlike {definition!r:.120}.")
    if fields.get("type") not in (None, "function", "custom") or "format" in fields:
        raise ConfigError(f"The tool {name!r} is not a plain function. Put it in the request, and not in the catalog.")
    return Entry(str(name), "tool", description, definition=definition)
