"""Rebuilding what stubble needs of a response from its body, as the bytes go by."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator

from stubble.formats.plain import Json


class Reader(ABC):
    """Gives snapshots of a response: its id as soon as that is known, and its usage only once, at the end."""

    @abstractmethod
    def feed(self, chunk: bytes) -> list[Json]: ...

    def finish(self) -> list[Json]:
        return []


class JsonReader(Reader):
    def __init__(self) -> None:
        self._body = bytearray()

    def feed(self, chunk: bytes) -> list[Json]:
        self._body += chunk
        return []

    def finish(self) -> list[Json]:
        return json_objects(self._body)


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

    def _on_data(self, data: bytearray) -> Iterator[Json]:
        for event in json_objects(data):
            yield from self._on_event(event)

    @abstractmethod
    def _on_event(self, event: Json) -> Iterator[Json]: ...


class AnthropicReader(EventReader):
    """Only calls and summaries are filled in. A call is given when it ends, since a runner may run it at once."""

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {"usage": {}}
        self._blocks: dict[int, Json] = {}
        self._arguments: defaultdict[int, list[str]] = defaultdict(list)

    def finish(self) -> list[Json]:
        """A stream that breaks off is billed for its input, which its first event gave."""
        message, self._message = self._message, {"usage": {}}
        return [message] if message["usage"] else []

    def _on_event(self, event: Json) -> Iterator[Json]:
        match event:
            case {"type": "message_start", "message": {"id": id_, "usage": dict()} as message}:
                self._message = dict(message)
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
                self._message |= _given(event) | {"usage": self._message["usage"] | _given(usage)}
            case {"type": "message_stop"}:
                message, self._message = self._message, {"usage": {}}
                yield message | {"content": list(self._blocks.values())}


class ChatReader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._completion: Json = {}

    def _on_data(self, data: bytearray) -> Iterator[Json]:
        if data == b"[DONE]":
            return iter(self.finish())
        return super()._on_data(data)

    def finish(self) -> list[Json]:
        """Some servers send running totals, so only the last usage counts. Some end the stream with no [DONE]."""
        completion, self._completion = self._completion, {}
        return [completion] if completion else []

    def _on_event(self, event: Json) -> Iterator[Json]:
        if event.get("id") and not self._completion.get("id"):
            yield {"id": event["id"]}
        self._completion |= _given(event)


class ResponsesReader(EventReader):
    def _on_event(self, event: Json) -> Iterator[Json]:
        if isinstance(response := event.get("response"), dict):
            yield response
        elif event.get("type") == "error":
            yield {"error": event}


def json_objects(text: str | bytearray) -> list[Json]:
    """The JSON object in the text, if it is one. What is malformed is for the SDK to report."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return [value]
    return []


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
