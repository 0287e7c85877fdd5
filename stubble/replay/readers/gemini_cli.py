"""Gemini CLI's chats: one document of messages, or JSON Lines in which later rows amend earlier ones."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, Field

from stubble.formats.plain import Json
from stubble.replay.readers.recorder import INTERRUPTED, SECONDS_A_CALL, Count
from stubble.replay.readers.source import Record, Source, checked
from stubble.replay.transcript import CacheUse, Call, Transcript

_NOT_FROM_CONTENT = {"functionCall", "functionResponse", "thought"}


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

    def asking(self) -> Json:
        return {"functionCall": {"id": self.id, "name": self.name, "args": self.args or {}}}

    def answer(self) -> list[Json]:
        """Older versions keep some results as bare text, and a call that was cancelled may have none."""
        parts = _parts(self.result)
        if any("functionResponse" in part for part in parts):
            return parts
        output = "\n".join(part.get("text", "") for part in parts) or INTERRUPTED
        return [{"functionResponse": {"id": self.id, "name": self.name, "response": {"output": output}}}]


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


class _Chat:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._added: list[Json] = []
        self._asked_at: datetime | None = None

    def add(self, message: _Message) -> None:
        # Newer versions repeat calls and results among the content, and summaries of thinking are not sent back.
        parts = [part for part in _parts(message.content) if _NOT_FROM_CONTENT.isdisjoint(part)]
        if message.type == "user":
            self._hear(parts, message.timestamp)
        elif self._added or self.calls:
            self._reply([*parts, *(call.asking() for call in message.tool_calls)], message)
            if message.tool_calls:
                answers = [part for call in message.tool_calls for part in call.answer()]
                self._hear(answers, message.tool_calls[-1].timestamp)

    def _hear(self, parts: list[Json], at: datetime | None) -> None:
        if parts:
            self._added.append(checked({"role": "user", "parts": parts}, "gemini"))
            self._asked_at = at

    def _reply(self, parts: list[Json], message: _Message) -> None:
        reply = checked({"role": "model", "parts": parts or [{"text": ""}]}, "gemini")
        if sent_at := self._asked_at or message.timestamp:
            at = sent_at.timestamp()
        else:
            at = SECONDS_A_CALL * len(self.calls)
        # Two replies in a row mean that the CLI urged the model on, which it does not record.
        added = self._added or [{"role": "user", "parts": [{"text": "Please continue."}]}]
        tokens = message.tokens or _Tokens()
        call = Call(
            at,
            added,
            [reply],
            message.model or "",
            recorded_prompt=tokens.input,
            recorded_output=tokens.output,
            recorded_cache=CacheUse(tokens.cached),
        )
        self.calls.append(call)
        self._added = []
        self._asked_at = None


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
            if messages and _is_second_half(message, messages[-1][1]):
                _, first_half = messages[-1]
                first_half.content = [*_parts(first_half.content), *_parts(message.content)]
                first_half.tool_calls = message.tool_calls
            elif message.type in ("user", "gemini"):
                messages.append((line, message))
    chat = _Chat()
    for line, message in messages:
        with source.skipping(line):
            chat.add(message)
    yield Transcript(str(source.path), "gemini", chat.calls)


def _is_second_half(message: _Message, last: _Message) -> bool:
    """A notice on the screen can split a reply in two, and its usage stays with the first half."""
    return last.type == message.type == "gemini" and not last.tool_calls and not message.prompt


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


def _parts(content: Any) -> list[Json]:
    """Content is a text, a part, or a list of either."""
    if not content:
        return []
    if not isinstance(content, list):
        content = [content]
    return [{"text": part} if isinstance(part, str) else part for part in content]
