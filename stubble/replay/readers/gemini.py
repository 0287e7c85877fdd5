"""A Gemini request, as a REST body or the SDK's arguments, or the history that Gemini CLI saves with `/chat save`."""

from collections.abc import Iterator
from typing import Any

from stubble.formats.gemini_arguments import contents_of
from stubble.formats.gemini_parts import fields_of
from stubble.formats.plain import Json
from stubble.replay.readers.messages import calls_in
from stubble.replay.readers.source import checked, head_with
from stubble.replay.transcript import Transcript


def recognises(value: Any) -> bool:
    match value:
        case {"contents": list()} | {"history": [{"parts": _}, *_]}:
            return True
    return False


def read(request: Json, name: str) -> Iterator[Transcript]:
    fields = fields_of(request) | fields_of(request.get("config"))
    head = head_with(fields.get("tools"), "gemini")
    if instruction := fields.get("systemInstruction"):
        head["systemInstruction"] = [checked(content, "gemini") for content in contents_of(instruction)]
    contents = contents_of(fields.get("contents") or fields.get("history"))
    yield Transcript(name, "gemini", calls_in(contents, "gemini", str(fields.get("model", ""))), head)
