"""Gemini CLI's chats: one document of messages, or JSON Lines in which later rows amend earlier ones."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, Field

from stubble.formats.plain import Json, dumps
from stubble.replay.readers.recorder import Count, Counts, Recorder, assistant, plain_text, result, said, tool_call
from stubble.replay.readers.source import Record, Source
from stubble.replay.transcript import CacheUse, Transcript


class _Tokens(BaseModel):
    """`input` includes the cached tokens."""

    input: Count = 0
    output: Count = 0
    cached: Count = 0


class _ToolCall(BaseModel):
    id: str
    name: str
    args: Any = None
    result: Any = None
    timestamp: datetime | None = None


class _Message(BaseModel):
    type: Literal["user", "gemini", "info", "warning", "error"]
    timestamp: datetime | None = None
    content: Any = None
    model: str | None = None
    tokens: _Tokens | None = None
    tool_calls: list[_ToolCall] = Field([], alias="toolCalls")

    @property
    def prompt(self) -> int:
        return self.tokens.input if self.tokens else 0


def recognises(value: Any) -> bool:
    match value:
        case {"sessionId": _, "projectHash": _} | {"sessionId": _, "startTime": _}:
            return True
        case {"messages": [{"type": "user" | "gemini" | "info"} as first, *_]}:
            return "role" not in first
    return False


def read(records: Iterable[Record], source: Source) -> Iterator[Transcript]:
    messages: list[tuple[int, _Message]] = []
    for line, value in _latest_versions(records, source):
        with source.skipping(line):
            message = _Message.model_validate(value)
            last = messages[-1][1] if messages else None
            # A notice on the screen can split a reply in two, and its usage stays with the first half.
            if last and last.type == message.type == "gemini" and not last.tool_calls and not message.prompt:
                last.content, last.tool_calls = [*_parts(last.content), *_parts(message.content)], message.tool_calls
            elif message.type in ("user", "gemini"):
                messages.append((line, message))
    recorder = Recorder()
    for line, message in messages:
        with source.skipping(line):
            _record(message, recorder)
    yield recorder.transcript(str(source.path))


def _latest_versions(records: Iterable[Record], source: Source) -> Iterable[Record]:
    """A row with a known id replaces that message. Other rows list all the messages, patch one, or rewind."""
    messages: dict[object, Record] = {}
    for line, value in records:
        with source.skipping(line):
            match value:
                case {"messages": list(listed)} | {"$set": {"messages": list(listed)}}:
                    messages = {each.get("id", place): Record(line, each) for place, each in enumerate(listed)}
                case {"$rewindTo": target}:
                    messages = dict(takewhile(lambda item: item[0] != target, messages.items()))
                case {"$patch": {"id": key} as patch} if key in messages:
                    messages[key] = Record(line, _patched(messages[key].value, patch))
                case {"id": key, "type": _}:
                    messages[key] = Record(line, value)
    return messages.values()


def _patched(message: Json, patch: Json) -> Json:
    """A patch names only what changed, within each of the tool calls too."""
    calls = {call["id"]: call for call in message.get("toolCalls", ())}
    calls |= {call["id"]: calls.get(call["id"], {}) | call for call in patch.get("toolCalls", ())}
    return {**message, **patch, "toolCalls": list(calls.values())}


def _record(message: _Message, recorder: Recorder) -> None:
    at = message.timestamp
    text = plain_text([part for part in _parts(message.content) if not part.get("thought")])
    if message.type == "user":
        # Newer versions repeat the results in a message of their own, which has no text.
        if text:
            recorder.add(said("user", text), at)
        return
    tokens = message.tokens or _Tokens()
    reply = assistant(text, [tool_call(call.id, call.name, call.args) for call in message.tool_calls])
    recorder.reply(reply, message.model, at, Counts(tokens.input, tokens.output, CacheUse(tokens.cached)))
    for call in message.tool_calls:
        if call.result is not None:
            output = [_text_of_result(part) for part in _parts(call.result)]
            recorder.add(result(call.id, output), call.timestamp)


def _parts(content: Any) -> list[Json]:
    """Content is a text, a part, or a list of either."""
    listed = content if isinstance(content, list) else [content] if content else []
    return [{"text": part} if isinstance(part, str) else part for part in listed]


def _text_of_result(part: Json) -> str:
    match part:
        case {"functionResponse": {"response": {"output": str(text)} | {"error": str(text)}}} | {"text": str(text)}:
            return text
        case {"functionResponse": {"response": response}}:
            return dumps(response)
    return ""
