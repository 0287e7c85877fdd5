"""Renaming tool calls wherever they stand: in a message or a response, in dicts or in an SDK's objects.

Every provider writes a call as a `name` beside one field of arguments, so this need not know the format.
"""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from stubble.formats.openai_shared import read_arguments
from stubble.formats.plain import dumps

Rename = Callable[[str, Any], tuple[str, Any] | None]
"""Takes a call's name and arguments, and gives new ones, or None to leave the call alone."""

_ARGUMENT_FIELDS = ("input", "arguments", "args")


def with_calls_renamed(value: Any, rename: Rename) -> Any:
    """Only the parts that change are copied. If nothing does, the result is `value` itself."""
    if isinstance(value, list):
        items = [with_calls_renamed(item, rename) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return items
    if not isinstance(value, Mapping | BaseModel):
        return value
    changes = _changed_fields(dict(value), rename)
    if not changes:
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    return dict(value) | changes


def _changed_fields(fields: dict[str, Any], rename: Rename) -> dict[str, Any]:
    if isinstance(fields.get("name"), str):
        if key := next(filter(fields.__contains__, _ARGUMENT_FIELDS), None):
            return _renamed_call(fields["name"], key, fields[key], rename)
        if "response" in fields:  # Gemini's result repeats the name of its call.
            renamed = rename(fields["name"], None)
            return {"name": renamed[0]} if renamed else {}
    return {name: new for name, old in fields.items() if (new := with_calls_renamed(old, rename)) is not old}


def _renamed_call(name: str, key: str, given: Any, rename: Rename) -> dict[str, Any]:
    before = {} if given in (None, "") else read_arguments(given)
    renamed = rename(name, before)
    if not renamed:
        return {}
    name, arguments = renamed
    if arguments is before:  # They stay as they were written, which in a stream may be only their start.
        return {"name": name}
    if isinstance(given, str):  # OpenAI writes arguments as JSON text.
        arguments = dumps(arguments)
    return {"name": name, key: arguments}
