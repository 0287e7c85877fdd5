"""Requests in any wire format: one a line or a list of them, with or without responses. Bare messages count as one."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from offload.json_shape import parse_json
from stubble.formats import FORMATS
from stubble.formats.gemini_arguments import contents_of
from stubble.formats.logged import REPLY_FIELDS, USAGE_FIELDS, Head, LoggedCall, last_marker
from stubble.formats.plain import Json
from stubble.replay import wire
from stubble.replay.readers.conversations import Conversations
from stubble.replay.readers.source import Record, Source, numbered, within
from stubble.replay.transcript import Transcript

# The names that gateways and loggers give to the parts of a line.
_REQUEST_FIELDS = ("request", "request_body", "body", "input", "inputBodyJson")
_RESPONSE_FIELDS = ("response", "response_body", "body", "output", "outputBodyJson")
_TIME_FIELDS = ("at", "timestamp", "time", "startTime", "created_at")
_TIME = TypeAdapter(datetime)


def recognises(value: Any) -> bool:
    match value:
        case [first, *_]:
            return _is_message(first) or is_request(first)
    return _is_message(value) or is_request(value)


def is_request(value: Any) -> bool:
    return _request_in(value) is not None


def read(records: Iterable[Record], source: Source) -> Iterator[Transcript]:
    log = Log(source)
    for line, value in records:
        with source.skipping(line):
            log.add(value, f"{source.path}:{line}")
    if log.loose_messages:
        with source.skipping(str(source.path)):
            log.add_request({"messages": log.loose_messages}, {}, str(source.path))
    return log.conversations.transcripts(log.calls)


class Log:
    def __init__(self, source: Source) -> None:
        self.conversations = Conversations(source)
        self.calls: list[LoggedCall] = []
        self.loose_messages: list[Json] = []
        self._awaiting: LoggedCall | None = None

    def add(self, value: Any, name: str) -> None:
        if not isinstance(value, list):
            self._add_entry(value, name)
        elif value and is_request(value[0]):
            for number, (place, entry) in enumerate(numbered("request", value), 1):
                with place:
                    self._add_entry(entry, f"{name} (request {number})")
        else:
            self.add_request({"messages": value}, {}, name)

    def _add_entry(self, entry: Any, name: str) -> None:
        awaiting, self._awaiting = self._awaiting, None
        if (request := _request_in(entry)) is not None:
            self.add_request(request, entry, name)
        elif awaiting and (response := _response_in(entry)):  # It has a line of its own, after its request's.
            awaiting.response = response
        elif awaiting and entry.get("error"):
            return
        elif _is_message(entry) or "type" in entry:
            self.conversations.messages.check_alone(entry)
            self.loose_messages.append(entry)
        else:
            raise ValueError("it is neither a request, nor the response to one, nor a message")

    def add_request(self, request: Json, entry: Json, name: str) -> None:
        """`entry` is what the logger wrote around the request."""
        model = request.get("model") or request.get("modelId") or entry.get("model") or entry.get("modelId") or ""
        given = _messages_in(request)
        format, messages = self.conversations.messages.read(given, _likely_format(request, given, model), name)
        with within("the request"):
            envelope = FORMATS[format].envelope({**request, wire.messages_field(format): []})
            call = LoggedCall(name, format, str(model), Head.of(envelope), messages, last_marker(request, given))
        call.previous_response, call.server_conversation = envelope.previous_response, envelope.server_conversation
        call.at = _time_in(entry)
        call.response = _response_in({field: entry.get(field) for field in _RESPONSE_FIELDS if field != "body"})
        self.calls.append(call)
        self._awaiting = call


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "parts" in value)


def _request_in(value: Any) -> Json | None:
    match value:
        case {"messages": list()} | {"contents": _} | {"history": [{"parts": _}, *_]}:
            return dict(value)
        case {"input": list()} | {"input": str(), "model": _}:
            return dict(value)
        case dict():
            return next(filter(None, (_request_in(_decoded(value.get(field))) for field in _REQUEST_FIELDS)), None)
    return None


def _response_in(value: Any) -> Json | None:
    """An error is no response. Nor is the text of a stream, whose reply the next request holds anyway."""
    if not isinstance(value, dict):
        return None
    if inner := next(filter(None, (_response_in(_decoded(value.get(field))) for field in _RESPONSE_FIELDS)), None):
        return inner
    if any(value.get(field) for field in (*REPLY_FIELDS, *USAGE_FIELDS)) and value.get("role") != "user":
        return value
    return None


def _decoded(value: Any) -> Any:
    """Some loggers keep a body as text."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            return parse_json(value)
        except ValueError:  # It is a user's text, or was cut short.
            return None
    return value


def _messages_in(request: Json) -> list[Json]:
    if "messages" in request:
        return list(request["messages"])
    if "input" in request:
        return list(FORMATS["openai-responses"].envelope({"input": request["input"]}).messages)
    return list(contents_of(request.get("contents") or request.get("history")))


def _likely_format(request: Json, messages: list[Json], model: object) -> str:
    """This settles a tie: until a tool is called, several formats spell a conversation alike."""
    if "messages" not in request:
        return "openai-responses" if "input" in request else "gemini"
    if "modelId" in request:
        return "bedrock"
    opens_with_system = any(isinstance(first, dict) and first.get("role") == "system" for first in messages[:1])
    if opens_with_system or "gpt" in str(model):
        return "openai-chat"
    return "anthropic"


def _time_in(entry: Json) -> float | None:
    for field in _TIME_FIELDS:
        if entry.get(field) is not None:
            with within(field):
                return _TIME.validate_python(entry[field]).timestamp()
    return None
