"""Claude Code's transcripts: a row for each block of a reply, for each result, and for much bookkeeping."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from stubble.formats.plain import Json
from stubble.replay.readers.recorder import INTERRUPTED, Counts
from stubble.replay.readers.source import Record, Source, checked
from stubble.replay.transcript import Call, Transcript


class _Message(BaseModel):
    content: str | list[Json]
    id: str = ""
    model: str = ""
    usage: Json | None = None


class _Row(BaseModel):
    type: Literal["user", "assistant"]
    timestamp: datetime
    message: _Message


class _Origin(BaseModel, frozen=True):
    """A sub-agent's rows are a conversation of their own, even when they share a file with their parent's."""

    sidechain: bool = Field(False, alias="isSidechain")
    agent: str | None = Field(None, alias="agentId")


class _Thread:
    """Rows are taken in file order. Their `parentUuid` links fork too often to be followed."""

    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._results: dict[str, Json] = {}
        self._said: list[Json] = []
        self._asked_at: float | None = None
        self._restarts = False

    def compact(self) -> None:
        self._said = []
        self._restarts = True

    def add(self, row: _Row) -> None:
        message = row.message
        at = row.timestamp.timestamp()
        blocks = message.content
        if isinstance(blocks, str):
            blocks = [{"type": "text", "text": blocks}]
        checked({"role": row.type, "content": blocks}, "anthropic")
        if row.type == "user":
            self._results |= {block["tool_use_id"]: block for block in blocks if block["type"] == "tool_result"}
            self._said += [block for block in blocks if block["type"] != "tool_result"]
            self._asked_at = at
        elif message.model != "<synthetic>":
            reply_id = message.id or str(len(self._calls))
            if reply_id not in self._calls:
                self._calls[reply_id] = self._start_call(message, at)
            reply = self._calls[reply_id].reply[0]["content"]
            reply += [block for block in blocks if block not in reply]

    def calls(self) -> list[Call]:
        """A result can be logged anywhere, or never, so results join their calls only once all is read."""
        calls = list(self._calls.values())
        asked: list[Json] = []
        for call in calls:
            if call.restarts:  # The calls are no longer in the history, so their results cannot be.
                asked = []
            message = call.added[0]
            message["content"] = [self._result(block["id"]) for block in asked] + message["content"]
            if not message["content"]:  # The API takes no empty message.
                message["content"] = [{"type": "text", "text": "Continue."}]
            asked = [block for block in call.reply[0]["content"] if block["type"] == "tool_use"]
        return calls

    def _start_call(self, message: _Message, answered_at: float) -> Call:
        call = Call(
            at=self._asked_at or answered_at,
            added=[{"role": "user", "content": self._said}],
            reply=[{"role": "assistant", "content": []}],
            model=message.model,
            restarts=self._restarts,
        )
        if message.usage:
            # The output count is logged while the reply is still streaming, so it is not kept.
            counts = Counts.in_response({"usage": message.usage})
            call.recorded_prompt, call.recorded_cache, call.recorded_terms = counts.prompt, counts.cache, counts.terms
        self._said = []
        self._asked_at = None
        self._restarts = False
        return call

    def _result(self, call_id: str) -> Json:
        missing = {"type": "tool_result", "tool_use_id": call_id, "content": INTERRUPTED, "is_error": True}
        return self._results.get(call_id, missing)


def recognises(value: Any) -> bool:
    """Bookkeeping comes in ever more types, but never holds a message with a role."""
    match value:
        case {"type": "user" | "assistant", "message": _} | {"timestamp": _, "message": {"role": _}}:
            return True
    return False


def read(records: Iterable[Record], source: Source) -> Iterator[Transcript]:
    threads: dict[_Origin, _Thread] = defaultdict(_Thread)
    for line, value in records:
        with source.skipping(line):
            thread = threads[_Origin.model_validate(value)]
            if value.get("subtype") == "compact_boundary":
                thread.compact()
            elif recognises(value) or value.get("type") in ("user", "assistant"):
                thread.add(_Row.model_validate(value))
    for origin, thread in threads.items():
        name = str(source.path)
        if origin.sidechain:
            name += f" (sub-agent {origin.agent or 'calls'})"
        yield Transcript(name, "anthropic", thread.calls())
