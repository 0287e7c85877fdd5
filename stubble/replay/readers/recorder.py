"""Rebuilding an agent's calls from what it logged. They come out as Chat messages, the format that any model takes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, NonNegativeInt, TypeAdapter

from stubble.formats import FORMATS
from stubble.formats.logged import Head
from stubble.formats.plain import Json, dumps
from stubble.models import Terms
from stubble.replay import wire
from stubble.replay.readers.source import checked, within
from stubble.replay.transcript import CacheUse, Call, Transcript

# Where a file holds no times, its calls come at the pace of a loop that never pauses.
SECONDS_A_CALL = 10
INTERRUPTED = "Interrupted."
# An agent logs null where the provider gave no count.
Count = Annotated[NonNegativeInt, BeforeValidator(lambda count: count or 0)]
_COUNTS = TypeAdapter(dict[str, Count])


class Counts(NamedTuple):
    """The provider's token counts for one call. `prompt` includes the cached tokens, and 0 means not recorded."""

    prompt: int = 0
    output: int = 0
    cache: CacheUse | None = None
    terms: Terms = Terms()

    @classmethod
    def from_parts(cls, uncached: int, read: int, written: int, output: int) -> "Counts":
        return cls(uncached + read + written, output, CacheUse(read, written))

    @classmethod
    def in_response(cls, response: Json) -> "Counts":
        """From a response in any wire format."""
        usage = next(filter(None, (format.usage(response) for format in FORMATS.values())), None)
        if usage is None:
            return cls()
        names = ("prompt_tokens", "output_tokens", "cache_read", "cache_write")
        prompt, output, read, written = _COUNTS.validate_python({name: getattr(usage, name) for name in names}).values()
        cache = CacheUse(read, written, usage.cache_write_1h, usage.cache_write_12h or 0)
        return cls(prompt, output, cache, usage.terms)


class Recorder:
    """A reader tells it what was added to the history, in order. Each reply of the model completes a call."""

    def __init__(self) -> None:
        self.history: list[Json] = []
        self._calls: list[Call] = []
        self._sent = 0
        self._asked_at: datetime | None = None
        self._restarts = False

    def add(self, message: Json, at: datetime | None = None) -> None:
        """Adds anything but a new reply: what a person said, a result, or a worked example."""
        self.history.append(checked(message, "openai-chat"))
        self._asked_at = at

    def reply(self, message: Json, model: str | None, at: datetime | None = None, counts: Counts | None = None) -> None:
        """The call was made when its last input arrived. If that time is unknown, `at` stands in for it."""
        checked(message, "openai-chat")
        if self.history:
            asked: Json = {}
            if self._calls and not self._restarts:
                asked = self._calls[-1].reply[-1]
            added = _with_every_call_answered(asked, self.history[self._sent :])
            seconds = self._seconds(self._asked_at or at)
            self._calls.append(Call(seconds, added, [message], model or "", self._restarts, *(counts or Counts())))
            self._sent = len(self.history) + 1
            self._asked_at = None
            self._restarts = False
        self.history.append(message)

    def restart(self, history: Iterable[Json]) -> None:
        """The agent compacted or rewound, and this is now its whole history."""
        self.history = list(history)
        self._sent = 0
        self._restarts = bool(self._calls)

    def transcript(self, name: str, tools: Sequence[Json] | None = None) -> Transcript:
        """A call that names no model is given that of its neighbours."""
        model = next((call.model for call in self._calls if call.model), "")
        calls = []
        for call in self._calls:
            model = call.model or model
            calls.append(replace(call, model=model))
        with within("tools"):
            head = Head.of(FORMATS["openai-chat"].envelope({"tools": tools, "messages": []}))
        return Transcript(name, "openai-chat", calls, wire.head("openai-chat", head))

    def _seconds(self, sent_at: datetime | None) -> float:
        if sent_at:
            return sent_at.timestamp()
        if self._calls:
            return self._calls[-1].at + SECONDS_A_CALL
        return 0


def said(role: str, content: Any) -> Json:
    return {"role": role, "content": plain_text(content)}


def assistant(content: Any, calls: Sequence[Json] | None = None) -> Json:
    message = said("assistant", content)
    if calls:
        message["tool_calls"] = list(calls)
    return message


def tool_call(call_id: str, name: str, arguments: Any) -> Json:
    if not isinstance(arguments, str):
        arguments = dumps(arguments or {})
    return {"type": "function", "id": call_id, "function": {"name": name, "arguments": arguments}}


def result(call_id: str, content: Any) -> Json:
    return said("tool", content) | {"tool_call_id": call_id}


def plain_text(content: Any) -> str:
    """The text of a string or a list of parts. Images and reasoning are left to the filler that recorded sizes give."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise ValueError("the content is neither a text nor a list of parts")
    texts = (part if isinstance(part, str) else part.get("text") for part in content)
    return "\n".join(text for text in texts if text)


def _with_every_call_answered(last_reply: Json, added: Sequence[Json]) -> list[Json]:
    """Puts results straight after their calls, as providers demand. One whose call is gone becomes plain text."""
    exchanges: list[tuple[Json, list[Json]]] = [(last_reply, [])]
    for message in added:
        if message["role"] == "assistant":
            exchanges.append((message, []))
        else:
            exchanges[-1][1].append(message)
    ordered = []
    for reply, following in exchanges:
        ordered.append(reply)
        for call in reply.get("tool_calls", ()):
            ordered.append(_take_result(call["id"], following))
        for message in following:
            if message["role"] == "tool":
                ordered.append(said("user", message["content"]))
            else:
                ordered.append(message)
    return ordered[1:]  # `last_reply` belongs to the call before.


def _take_result(call_id: str, messages: list[Json]) -> Json:
    """Removes the call's result from `messages`. A call that has none was interrupted."""
    for place, message in enumerate(messages):
        if message.get("tool_call_id") == call_id:
            return messages.pop(place)
    return result(call_id, INTERRUPTED)
