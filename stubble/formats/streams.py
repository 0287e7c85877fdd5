"""Rebuilding what stubble needs of a response from its body, as the bytes go by."""

import contextlib
import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator

from stubble.formats.plain import Json

_CACHE_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_BEFORE_A_CHUNK = re.compile(r"\s*[\[,]\s*")


class Reader(ABC):
    """Gives snapshots of a response: its id as soon as that is known, and its usage only once, at the end."""

    @abstractmethod
    def feed(self, chunk: bytes) -> list[Json]: ...

    @abstractmethod
    def finish(self) -> list[Json]:
        """What has not been given yet. The body may have broken off, and this may be called twice."""


class JsonReader(Reader):
    """Reads one object, or the array of chunks that Gemini streams without `alt=sse`."""

    def __init__(self) -> None:
        self._body = bytearray()

    def feed(self, chunk: bytes) -> list[Json]:
        self._body += chunk
        return []

    def finish(self) -> list[Json]:
        body, self._body = self._body, bytearray()
        if not body.lstrip().startswith(b"["):
            return json_objects(body)
        response: Json = {}
        for chunk in _whole_chunks(body.decode(errors="replace")):
            # Any chunk may carry running totals, or only some of them.
            if isinstance(usage := chunk.get("usageMetadata"), dict):
                chunk["usageMetadata"] = (response.get("usageMetadata") or {}) | usage
            response |= _given(chunk)
        return [response]


class EventReader(Reader):
    def __init__(self) -> None:
        self._unfinished_line = bytearray()

    def feed(self, chunk: bytes) -> list[Json]:
        self._unfinished_line += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._unfinished_line = self._unfinished_line.split(b"\n")
        data = (line.removeprefix(b"data:").strip() for line in lines if line.startswith(b"data:"))
        return [snapshot for each in data for snapshot in self._on_data(each)]

    def finish(self) -> list[Json]:
        return [*self.feed(b"\n"), *self._take_held()]  # The last line may lack its end.

    @abstractmethod
    def _take_held(self) -> list[Json]:
        """The snapshot that waits for the end of the stream, if there is one."""

    def _on_data(self, data: bytearray) -> Iterator[Json]:
        for event in json_objects(data):
            yield from self._on_event(event)

    @abstractmethod
    def _on_event(self, event: Json) -> Iterator[Json]: ...


class AnthropicReader(EventReader):
    """Only calls and summaries are filled in. A call is given when it ends, since a runner may run it at once."""

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._first_usage: Json = {}
        self._later_usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._arguments: defaultdict[int, list[str]] = defaultdict(list)

    def _take_held(self) -> list[Json]:
        """A stream that breaks off is billed for its input, which its first event gave."""
        message = self._take_message()
        return [message] if message["usage"] else []

    def _take_message(self) -> Json:
        message = self._message | {"usage": _final_usage(self._first_usage, self._later_usage)}
        self._message, self._first_usage, self._later_usage = {}, {}, {}
        return message

    def _on_event(self, event: Json) -> Iterator[Json]:
        match event:
            case {"type": "message_start", "message": {"id": id_, "usage": dict(usage)} as message}:
                self._message, self._first_usage = dict(message), usage
                yield {"id": id_}
            case {"type": "content_block_start", "index": index, "content_block": dict(block)}:
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": {"partial_json": str(part)}}:
                self._arguments[index].append(part)
            case {"type": "content_block_delta", "index": index, "delta": {"type": "compaction_delta"} as delta}:
                self._blocks[index] = _given(dict(delta)) | _given(self._blocks.get(index, {})) | {"type": "compaction"}
            case {"type": "content_block_stop", "index": index} if index in self._blocks:
                block = self._blocks[index]
                for arguments in json_objects("".join(self._arguments.pop(index, ()))):
                    block["input"] = arguments
                if block.get("type") == "tool_use":
                    yield {"content": [block]}
            case {"type": "message_delta", "usage": dict(usage)}:
                self._message |= _given(event)
                self._later_usage |= _given(usage)
            case {"type": "message_stop"}:
                yield self._take_message() | {"content": list(self._blocks.values())}


class ChatReader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._completion: Json = {}

    def _on_data(self, data: bytearray) -> Iterator[Json]:
        if data == b"[DONE]":
            return iter(self._take_held())
        return super()._on_data(data)

    def _take_held(self) -> list[Json]:
        """Some servers send running totals, so only the last usage counts. Some end the stream with no [DONE]."""
        completion, self._completion = self._completion, {}
        return [completion] if completion else []

    def _on_event(self, event: Json) -> Iterator[Json]:
        if event.get("id") and not self._completion.get("id"):
            yield {"id": event["id"]}
        self._completion |= _given(event)


class ResponsesReader(EventReader):
    """OpenAI gives the usage in the last event. A gateway may give it earlier too, or say twice that it is done."""

    def __init__(self) -> None:
        super().__init__()
        self._last_with_usage: list[Json] = []
        self._is_counted = False

    def _take_held(self) -> list[Json]:
        held, self._last_with_usage = self._last_with_usage, []
        self._is_counted |= bool(held)
        return held

    def _on_event(self, event: Json) -> Iterator[Json]:
        if event.get("type") == "error":
            yield {"error": event}
        if not isinstance(response := event.get("response"), dict) or self._is_counted:
            return
        if response.get("usage"):
            self._last_with_usage = [response]
            yield {"id": response.get("id")}
        else:
            yield response
        if event.get("type") in _LAST_EVENTS:
            yield from self._take_held()


def _final_usage(first: Json, later: Json) -> Json:
    """The usage of an Anthropic stream, from that of its first event and the totals that came later."""
    cached = sum(_count(later, name) for name in _CACHE_COUNTS)
    if not cached and not _count(later, "input_tokens"):  # A gateway may fill in zeros for what it does not repeat.
        return first | {name: value for name, value in later.items() if value}
    if "input_tokens" in later or any(_count(first, name) for name in _CACHE_COUNTS):
        return first | later
    # Some gateways give the whole prompt at first, and say only at the end how much of it was cached.
    if cached <= _count(first, "input_tokens"):
        return first | later | {"input_tokens": first["input_tokens"] - cached}
    return first | later


def _count(usage: Json, name: str) -> int:
    value = usage.get(name)
    return value if isinstance(value, int) else 0


def _whole_chunks(array: str) -> Iterator[Json]:
    """The objects in a JSON array, as far as it goes."""
    decoder, end = json.JSONDecoder(), 0
    with contextlib.suppress(ValueError, RecursionError):
        while before := _BEFORE_A_CHUNK.match(array, end):
            chunk, end = decoder.raw_decode(array, before.end())
            if isinstance(chunk, dict):
                yield chunk


def json_objects(text: str | bytearray) -> list[Json]:
    """The JSON object in the text, if it is one. What is malformed is for the SDK to report."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return [value]
    return []


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
