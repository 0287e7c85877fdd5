"""mini-swe-agent's trajectories: messages, each with an `extra` that was not sent and that holds its time and usage."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from stubble.formats.plain import Json
from stubble.replay.readers.litellm import ChatMessage, Response
from stubble.replay.readers.recorder import Recorder, assistant, result, tool_call
from stubble.replay.readers.source import numbered
from stubble.replay.transcript import Transcript


class _Extra(BaseModel):
    timestamp: datetime | None = None
    response: Json | str | None = None


def recognises(value: Any) -> bool:
    match value:
        case {"trajectory_format": str(format)} if format.startswith("mini-swe-agent"):
            return True
        case {"info": dict(), "messages": [{"role": _}, *_]}:
            return True
    return False


def read(run: Json, name: str) -> Iterator[Transcript]:
    recorder = Recorder()
    for place, entry in numbered("message", run["messages"]):
        with place:
            # Version 1 keeps the time on the message itself.
            extra = _Extra.model_validate({"timestamp": entry.get("timestamp"), **(entry.get("extra") or {})})
            if entry.get("role") == "exit":
                continue
            message = _as_chat(entry)
            if message["role"] == "assistant":
                if isinstance(extra.response, dict):
                    response = Response.model_validate(extra.response)
                else:  # The entry may itself be a response.
                    response = Response.model_validate(entry)
                recorder.reply(message, response.model or _model(run), extra.timestamp, response.counts)
            else:
                recorder.add(message, extra.timestamp)
    yield recorder.transcript(name)


def _as_chat(entry: Json) -> Json:
    """With a model of the Responses API, an entry is a whole response or an item."""
    if entry.get("type") == "function_call_output":
        return result(entry["call_id"], entry["output"])
    if entry.get("object") == "response":
        parts = [part for item in entry["output"] if item["type"] == "message" for part in item["content"]]
        calls = [item for item in entry["output"] if item["type"] == "function_call"]
        return assistant(parts, [tool_call(call["call_id"], call["name"], call["arguments"]) for call in calls])
    return ChatMessage.model_validate(entry).as_sent()


def _model(run: Json) -> str | None:
    match run:
        case {"info": {"config": {"model": {"model_name": str(name)}}}}:
            return name
    return None
