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
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if not isinstance(value, Mapping | BaseModel):
        return value
    fields = dict(value)
    if isinstance(fields.get("name"), str) and (key := next(filter(fields.__contains__, _ARGUMENT_FIELDS), None)):
        renamed = rename(fields["name"], {} if fields[key] in (None, "") else read_arguments(fields[key]))
        is_text = isinstance(fields[key], str)
        changes = {"name": renamed[0], key: dumps(renamed[1]) if is_text else renamed[1]} if renamed else {}
    elif isinstance(fields.get("name"), str) and "response" in fields:
        # Gemini's result repeats the name of its call.
        renamed = rename(fields["name"], None)
        changes = {"name": renamed[0]} if renamed else {}
    else:
        changes = {name: new for name, old in fields.items() if (new := with_calls_renamed(old, rename)) is not old}
    if not changes:
        return value
    return value.model_copy(update=changes) if isinstance(value, BaseModel) else fields | changes
