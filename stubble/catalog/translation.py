"""Rewriting a tool so that a provider accepts it. One that it accepts already is left as it was written."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_camel

from stubble.catalog.entries import Entry
from stubble.formats.plain import Json, digest, dumps

_PLAIN_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_WIDER_NAMES = {
    "anthropic": re.compile(r"[\w-]{1,128}", re.ASCII),
    "gemini": re.compile(r"[A-Za-z_][\w.:-]{0,127}", re.ASCII),
}
_CLAUDES_ARGUMENT_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
# These stand beside the schema in a tool of MCP's, and providers refuse a field that they do not know.
_MCP_FIELDS = {"_meta", "annotations", "execution", "icons", "meta", "outputSchema", "output_schema", "title"}

_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_HOLD_SCHEMAS = {*_COMBINATIONS, "additionalProperties", "items", "not", "prefixItems"}
_HOLD_NAMED_SCHEMAS = {"$defs", "definitions", "patternProperties", "properties"}
_HOLD_VALUES = {"const", "default"}
_COUNTS = {"maxItems", "maxLength", "maxProperties", "minItems", "minLength", "minProperties"}
# All that Gemini's `parameters` takes. Its `parametersJsonSchema` takes any JSON Schema.
_GEMINI_KEYWORDS = {
    *("anyOf", "default", "description", "enum", "example", "format", "items", "maximum", "minimum", "nullable"),
    *("pattern", "properties", "propertyOrdering", "required", "title", "type", *_COUNTS),
}
_GEMINI_SPELLINGS = {"defs": "$defs", "ref": "$ref"}


def translated(tool: Entry, format: str, name: str, family: str) -> Entry:
    """`name` is the one to send, and `family` is the model's."""
    given = tool.tool
    schema = json_schema(tool)
    if format.startswith("openai"):  # It wants to be told even that there are no arguments.
        schema = _mapped(schema | {"properties": schema.get("properties", {})}, _with_items)
    if format == "anthropic" or family == "claude":
        schema = _with_odd_names_as_patterns(schema)
    if format == "gemini" and "parameters" in tool.definition and "type" not in tool.definition:
        is_accepted = "strict" not in tool.definition and _is_geminis_schema(given["input_schema"])
    else:
        is_accepted = schema == given["input_schema"]
    if is_accepted and name == tool.name and _MCP_FIELDS.isdisjoint(tool.definition):
        return tool
    return replace(tool, name=name, definition=given | {"name": name, "input_schema": schema})


def name_for(name: str, format: str) -> str:
    return name if _WIDER_NAMES.get(format, _PLAIN_NAME).fullmatch(name) else stand_in_name(name)


def stand_in_name(name: str) -> str:
    """A name that every provider takes. The hash keeps "a.b" and "a/b" apart."""
    plain = re.sub(r"[^\w-]|^[\d-]", "_", name, flags=re.ASCII)
    return f"{plain[:55]}_{digest(name)[:8]}"


def json_schema(tool: Entry) -> Json:
    """The tool's arguments in JSON Schema, with the plain object at the top that providers insist on."""
    schema: Json = _mapped(tool.tool["input_schema"], _from_other_dialects)
    schema = _dereferenced(schema, schema)
    if combined := {name: schema.pop(name) for name in (*_COMBINATIONS, "enum", "not") if name in schema}:
        # The model is shown every argument, and is told in words how they go together.
        for name in _COMBINATIONS:
            for part in combined.get(name, ()):
                properties = _dereferenced(part, schema).get("properties", {})
                schema["properties"] = properties | schema.get("properties", {})
        schema["description"] = f"{schema.get('description', '')} The arguments must match {dumps(combined)}".strip()
    return schema | {"type": "object"}


def _mapped(schema: Any, change: Callable[[Json], Json]) -> Any:
    """Changes each schema in a schema, and never a value or an argument's name that looks like a keyword."""
    if isinstance(schema, list):
        return [_mapped(each, change) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    changed = change(dict(schema))
    for keyword, value in changed.items():
        if keyword in _HOLD_SCHEMAS:
            changed[keyword] = _mapped(value, change)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, Mapping):
            changed[keyword] = {name: _mapped(each, change) for name, each in value.items()}
    return changed


def _from_other_dialects(given: Json) -> Json:
    """Gemini's dialect, in the REST API's spelling or the SDK's, and older drafts of JSON Schema."""
    # A dump of an SDK's object has None for all that is not set.
    schema = {_keyword(name): value for name, value in given.items() if value is not None or name in _HOLD_VALUES}
    if schema.get("properties") == []:  # PHP writes an empty object so.
        schema["properties"] = {}
    schema.pop("propertyOrdering", None)
    schema |= {name: int(schema[name]) for name in _COUNTS if str(schema.get(name)).isdecimal()}
    if "ref" in given:
        schema["$ref"] = str(given["ref"]).replace("#/defs/", "#/$defs/")
    if isinstance(schema.get("items"), list):  # This is how a tuple was written.
        schema["prefixItems"] = schema.pop("items")
    if schema.get("type") == "TYPE_UNSPECIFIED":
        del schema["type"]
    if isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
        if schema.pop("nullable", False):
            schema["type"] = [schema["type"], "null"]
            if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
                schema["enum"] = [*schema["enum"], None]
    return schema


def _keyword(name: str) -> str:
    if "_" in name and to_camel(name) in _GEMINI_KEYWORDS | _HOLD_SCHEMAS:
        return to_camel(name)
    return _GEMINI_SPELLINGS.get(name, name)


def _dereferenced(schema: Any, root: Json) -> Json:
    """With a reference to one of the root's definitions written out."""
    if not isinstance(schema, dict):
        return {}
    section, _, name = str(schema.get("$ref")).removeprefix("#/").partition("/")
    if section not in ("$defs", "definitions") or not isinstance(target := root.get(section, {}).get(name), dict):
        return schema
    return target | {keyword: value for keyword, value in schema.items() if keyword != "$ref"}


def _with_items(schema: Json) -> Json:
    """OpenAI refuses an array that says nothing of its items."""
    if schema.get("type") in ("array", ["array", "null"]):
        schema.setdefault("items", {})
    return schema


def _with_odd_names_as_patterns(schema: Json) -> Json:
    """Claude refuses the whole request for an argument such as `filter[id]` or `$top`.

    A pattern that matches only that name means the same, so the model's calls need no translation.
    """
    plain, patterns = {}, {}
    for name, argument in (schema.get("properties") or {}).items():
        if _CLAUDES_ARGUMENT_NAME.fullmatch(name):
            plain[name] = argument
        else:
            literal = re.sub(r"[][\\^$.*+?(){}|]", r"\\\g<0>", name)  # `re.escape` escapes more than JSON Schema may.
            patterns[f"^{literal}$"] = argument
    if not patterns:
        return schema
    return schema | {"properties": plain, "patternProperties": schema.get("patternProperties", {}) | patterns}


def _is_geminis_schema(schema: Any) -> bool:
    if not isinstance(schema, Mapping):
        return False
    fields = {_keyword(name): value for name, value in schema.items() if value is not None}
    if not fields.keys() <= _GEMINI_KEYWORDS or not all(isinstance(value, str) for value in fields.get("enum", ())):
        return False
    kind = fields.get("type", "")
    if not isinstance(kind, str):
        return False
    inner = [*dict(fields.get("properties", {})).values(), *fields.get("anyOf", ())]
    if kind.lower() == "array":
        inner.append(fields.get("items"))
    if kind.lower() == "object" and not inner:
        return False
    return all(map(_is_geminis_schema, inner))
