"""Anthropic, Chat or Gemini messages: a list of them or a request, as a file or a line, or else one message a line."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from cachestake import Ttl, unmarked
from cachestake.adapters.blocks import control_ttls
from stubble.formats import FORMATS
from stubble.formats.plain import Json
from stubble.replay.readers.recorder import SECONDS_A_CALL
from stubble.replay.readers.source import Record, Source, checked, head_with, numbered
from stubble.replay.transcript import Call, RecordedFormat, Transcript


class _Request(BaseModel):
    messages: list[Json]
    model: str | None = None
    system: str | list[Json] | None = None
    tools: list[Json] | None = None
    cache_control: Json | None = None


def recognises(value: Any) -> bool:
    match value:
        case {"messages": list()} | {"role": str()} | [{"role": _}, *_]:
            return True
    return False


def read(records: Iterable[Record], source: Source) -> Iterator[Transcript]:
    loose: list[Record] = []
    for line, value in records:
        if isinstance(value, dict) and "role" in value:
            loose.append(Record(line, value))
            continue
        with source.skipping(line):
            if isinstance(value, list):
                value = {"messages": value}
            request = _Request.model_validate(value)
            yield _transcript(f"{source.path}:{line}", request, _format_of(request))
    request = _Request(messages=[])
    format = _format_of(_Request(messages=[message for _, message in loose]))
    for line, message in loose:
        with source.skipping(line):
            request.messages.append(checked(message, format))
    yield _transcript(str(source.path), request, format)


def _transcript(name: str, request: _Request, format: RecordedFormat) -> Transcript:
    """The recording's own markers are removed, so that the replay alone decides how to cache."""
    head = head_with(request.tools, format)
    if system := request.system:
        if isinstance(system, str):
            head["system"] = system
        else:
            head["system"] = [unmarked(block) for block in system]
        checked({"role": "user", "content": system}, format)
    calls = calls_in(request.messages, format, request.model or "")
    return Transcript(name, format, calls, head, _marked_ttl(request))


def calls_in(messages: Iterable[Json], format: RecordedFormat, model: str) -> list[Call]:
    """Each run of the model's messages is the reply to one call."""
    calls: list[Call] = []
    added: list[Json] = []
    for place, message in numbered("message", messages):
        with place:
            message = unmarked(checked(message, format))
        if FORMATS[format].read(message).role != "assistant":
            added.append(message)
        elif added:
            calls.append(Call(SECONDS_A_CALL * len(calls), added, [message], model))
            added = []
        elif calls:
            calls[-1].reply.append(message)
        else:
            added.append(message)
    return calls


def _marked_ttl(request: _Request) -> Ttl | None:
    """The lifetime of the last marker, which is the one that covers the history."""
    sites = [*(request.tools or ()), {"content": request.system}, *request.messages]
    ttls = [ttl for site in (*sites, {"cache_control": request.cache_control}) for ttl in control_ttls(site)]
    return ttls[-1] if ttls else None


def _format_of(request: _Request) -> RecordedFormat:
    for message in request.messages:
        if "parts" in message and "content" not in message:
            return "gemini"
        if message.get("role") in ("tool", "function", "developer") or message.get("tool_calls"):
            return "openai-chat"
        content = message.get("content")
        if isinstance(content, list) and any(map(_is_anthropic_block, content)):
            return "anthropic"
    # With no tool in use the two formats differ only in where the system prompt goes.
    opens_with_system = any(message.get("role") == "system" for message in request.messages[:1])
    if opens_with_system or "gpt" in (request.model or ""):
        return "openai-chat"
    return "anthropic"


def _is_anthropic_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("tool_use", "tool_result", "thinking")
