"""The shorthands that the google-genai SDK takes for contents and tools, written out as it would send them."""

import inspect
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from stubble.formats.gemini_parts import fields_of
from stubble.formats.plain import Json, plain


def contents_of(value: Any) -> Iterator[Any]:
    """Loose parts in a row make one content. It is the model's if they are calls, and otherwise the user's."""
    for is_loose, items in groupby(_listed(value), key=_is_loose_part):
        if is_loose:
            for is_call, parts in groupby(map(_part, items), key=lambda part: "functionCall" in fields_of(part)):
                yield {"role": "model" if is_call else "user", "parts": list(parts)}
        else:
            yield from map(_content, items)


def parts_of(content: Json) -> list[Json]:
    """The REST API takes a lone part in place of a list."""
    return _listed(content["parts"])


def tools_by_name(tools: Any) -> dict[str, Json]:
    """One entry of `tools` may declare many functions, and built-in tools such as `googleSearch` beside them."""
    if isinstance(tools, Iterator):
        raise TypeError("tools must be a list, not an iterator")
    named: dict[str, Json] = {}
    for tool in _listed(plain(tools)):
        if not isinstance(tool, dict):
            named |= _python_tool(tool)
        elif "name" in tool:  # This is a tool of an MCP server, which the SDK turns into a declaration.
            named[tool["name"]] = tool
        else:
            fields = fields_of(tool)
            named |= {each["name"]: fields_of(each) for each in _listed(fields.pop("functionDeclarations", None))}
            named |= {name: {name: settings} for name, settings in fields.items()}
    return named


def _python_tool(tool: object) -> dict[str, Json]:
    """The SDK writes the declaration of a function or an MCP session itself, so this only comes near it in size."""
    if not inspect.isroutine(tool):
        return {type(tool).__name__: {}}
    parameters = list(inspect.signature(tool).parameters)
    return {tool.__name__: {"name": tool.__name__, "description": inspect.getdoc(tool), "parameters": parameters}}


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, list | tuple | Iterator):
        return list(value)
    return [value]


def _is_loose_part(item: Any) -> bool:
    if item is None or isinstance(item, list):
        return False
    if isinstance(item, Mapping):
        return "parts" not in item and "role" not in item
    return not hasattr(item, "parts")


def _content(item: Any) -> Any:
    if isinstance(item, list):
        return {"role": "user", "parts": list(map(_part, item))}
    if isinstance(item, BaseModel):  # The role of a `ModelContent` is a default value, which `plain` would leave out.
        return fields_of(item)
    return item


def _part(item: Any) -> Json:
    part = {"text": item} if isinstance(item, str) else plain(item)
    if not isinstance(part, dict):
        raise TypeError(f"a part cannot be of the type {type(item).__name__}; wrap an image in types.Part(...)")
    fields = fields_of(part)
    if uri := fields.get("uri"):  # This is an uploaded `File`.
        return {"fileData": {"fileUri": uri, "mimeType": fields["mimeType"]}}
    return part
