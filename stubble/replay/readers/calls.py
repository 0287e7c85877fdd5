"""A list of calls, each with its time and its Anthropic blocks. It is the simplest form to write a logger for."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, FiniteFloat, NonNegativeInt

from cachestake import unmarked
from stubble.formats.plain import Json
from stubble.replay.readers.source import checked, numbered
from stubble.replay.transcript import Call, Transcript


class _Entry(BaseModel):
    at: FiniteFloat
    user: list[Json]
    assistant: list[Json]
    model: str | None = None
    recorded_prompt_tokens: NonNegativeInt | None = None

    def call(self) -> Call:
        user = unmarked(checked({"role": "user", "content": self.user}, "anthropic"))
        reply = unmarked(checked({"role": "assistant", "content": self.assistant}, "anthropic"))
        return Call(self.at, [user], [reply], self.model or "", recorded_prompt=self.recorded_prompt_tokens or 0)


def recognises(value: Any) -> bool:
    match value:
        case [{"user": _, "assistant": _}, *_]:
            return True
    return False


def read(entries: list[Any], name: str) -> Iterator[Transcript]:
    calls = []
    for place, entry in numbered("call", entries):
        with place:
            calls.append(_Entry.model_validate(entry).call())
    yield Transcript(name, "anthropic", calls)
