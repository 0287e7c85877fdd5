"""Codex's rollouts: Responses items, among events that repeat them and count their tokens."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, NonNegativeInt

from stubble.formats.plain import Json
from stubble.replay.readers.source import Record, Source, checked
from stubble.replay.transcript import CacheUse, Call, Transcript


class _Row(BaseModel):
    type: str
    timestamp: datetime
    payload: Json


class _Usage(BaseModel):
    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt = 0
    cached_input_tokens: NonNegativeInt | None = None
    cache_write_input_tokens: NonNegativeInt = 0


class _TokenCount(BaseModel):
    total_token_usage: _Usage
    last_token_usage: _Usage


class _Rollout:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.head: Json = {}
        self._added: list[Json] = []
        self._asked_at: float | None = None
        self._model = ""
        self._restarts = False
        self._total: _Usage | None = None

    def add(self, row: _Row) -> None:
        match row.type, row.payload:
            case "session_meta", {"base_instructions": {"text": str(text)}} | {"instructions": str(text)}:
                self.head = {"instructions": text}
            case "turn_context", {"model": str(model)}:
                self._model = model
            case "compacted", payload:
                kept = payload.get("replacement_history") or [{"role": "user", "content": payload["message"]}]
                self._added = [checked(item, "openai-responses") for item in kept]
                self._restarts = True
            case "event_msg", {"type": "token_count", "info": dict(info)}:
                self._count(_TokenCount.model_validate(info))
            case "response_item", item:
                self._add_item(checked(item, "openai-responses"), row.timestamp.timestamp())

    def _add_item(self, item: Json, at: float) -> None:
        kind = item.get("type", "message")
        from_the_model = item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
        if not from_the_model or not (self.calls or self._added):
            self._added.append(item)
            self._asked_at = at
        elif self.calls and not self._added and not self.calls[-1].recorded_prompt:
            self.calls[-1].reply.append(item)
        else:
            self.calls.append(Call(self._asked_at or at, self._added, [item], self._model, self._restarts))
            self._added = []
            self._asked_at = None
            self._restarts = False

    def _count(self, count: _TokenCount) -> None:
        """A count is often logged again. It is news only if the running total has moved."""
        if count.total_token_usage != self._total and self.calls and not self.calls[-1].recorded_prompt:
            call = self.calls[-1]
            usage = count.last_token_usage
            call.recorded_prompt = usage.input_tokens
            call.recorded_output = usage.output_tokens
            if usage.cached_input_tokens is not None:
                call.recorded_cache = CacheUse(usage.cached_input_tokens, usage.cache_write_input_tokens)
        self._total = count.total_token_usage


def recognises(value: Any) -> bool:
    return isinstance(value, dict) and "type" in value and "payload" in value


def read(records: Iterable[Record], source: Source) -> Iterator[Transcript]:
    rollout = _Rollout()
    for line, value in records:
        with source.skipping(line):
            rollout.add(_Row.model_validate(value))
    yield Transcript(str(source.path), "openai-responses", rollout.calls, rollout.head)
