"""What `opencode export` writes: messages made of parts, in which a tool's part is both its call and its result."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from stubble.formats.plain import Json
from stubble.replay.readers.recorder import INTERRUPTED, Count, Counts, Recorder, assistant, result, said, tool_call
from stubble.replay.readers.source import numbered
from stubble.replay.transcript import Transcript


class _Cache(BaseModel):
    read: Count = 0
    write: Count = 0


class _Tokens(BaseModel):
    input: Count = 0
    output: Count = 0
    cache: _Cache = _Cache()

    @property
    def counts(self) -> Counts:
        return Counts.from_parts(self.input, self.cache.read, self.cache.write, self.output)


class _Time(BaseModel):
    created: datetime


class _Info(BaseModel):
    role: Literal["user", "assistant"]
    time: _Time
    model: str | None = Field(None, alias="modelID")
    tokens: _Tokens = _Tokens()
    summary: Any = None


class _ToolState(BaseModel):
    input: Any = None
    output: str | None = None
    error: str | None = None


class _Part(BaseModel):
    type: str
    id: str = ""
    text: str = ""
    ignored: bool = False
    tool: str = ""
    call_id: str = Field("", alias="callID")
    state: _ToolState = _ToolState()
    tokens: _Tokens | None = None


class _Message(BaseModel):
    info: _Info
    parts: list[_Part]


def recognises(value: Any) -> bool:
    match value:
        case {"messages": [{"info": _, "parts": _}, *_]}:
            return True
    return False


def read(session: Json, name: str) -> Iterator[Transcript]:
    recorder = Recorder()
    for place, value in numbered("message", session["messages"]):
        with place:
            message = _Message.model_validate(value)
            # An export can list parts in any order, but their ids rise with time.
            parts = sorted(message.parts, key=lambda part: part.id)
            if message.info.role == "user":
                recorder.add(said("user", _texts(parts) or "Continue."))
                continue
            for step in _steps(parts):
                _record_step(step, message.info, recorder)
            if message.info.summary is True and _texts(parts):
                # The history starts again from the request for a summary, and the summary.
                recorder.restart(recorder.history[-2:])
    yield recorder.transcript(name)


def _steps(parts: Sequence[_Part]) -> list[list[_Part]]:
    """The parts of each call. Older versions keep all the calls of a turn in one message."""
    steps: list[list[_Part]] = [[]]
    for part in parts:
        if part.type == "step-start" and any(earlier.type == "step-finish" for earlier in steps[-1]):
            steps.append([])
        steps[-1].append(part)
    return steps


def _record_step(parts: Sequence[_Part], info: _Info, recorder: Recorder) -> None:
    uses = [part for part in parts if part.type == "tool"]
    counts = next((part.tokens for part in parts if part.tokens), info.tokens).counts
    # A request that failed leaves a message with nothing in it.
    if uses or _texts(parts) or counts.prompt:
        reply = assistant(_texts(parts), [tool_call(use.call_id, use.tool, use.state.input) for use in uses])
        recorder.reply(reply, info.model, info.time.created, counts)
    for use in uses:
        output = use.state.output
        if output is None:  # The tool failed, or never finished.
            output = use.state.error or INTERRUPTED
        recorder.add(result(use.call_id, output))


def _texts(parts: Sequence[_Part]) -> list[str]:
    return [part.text for part in parts if part.type == "text" and not part.ignored]
