"""SWE-agent's `.traj` files. `history` holds the messages, and no times or usage are recorded for a call."""

import json
from collections.abc import Iterator
from typing import Any

from stubble.formats.plain import Json
from stubble.replay.readers.litellm import ChatMessage
from stubble.replay.readers.recorder import Recorder
from stubble.replay.readers.source import numbered
from stubble.replay.transcript import Transcript


class _Entry(ChatMessage):
    tool_call_ids: list[str] | None = None
    is_demo: bool | None = None


def recognises(value: Any) -> bool:
    match value:
        case {"history": [{"role": _} as first, *_]}:
            return "parts" not in first  # Gemini CLI saves a history under the same name.
        case {"attempts": [{"history": _}, *_]}:
            return True
    return False


def read(run: Json, name: str) -> Iterator[Transcript]:
    """A run that was retried holds several attempts, each a conversation of its own."""
    for number, attempt in enumerate(run.get("attempts") or [run], 1):
        recorder = Recorder()
        model = _model(attempt.get("replay_config"))
        for place, value in numbered("message", attempt["history"]):
            with place:
                entry = _Entry.model_validate(value)
                if entry.tool_call_ids:
                    entry.tool_call_id = entry.tool_call_ids[0]
                if entry.role == "assistant" and not entry.is_demo:
                    recorder.reply(entry.as_sent(), model)
                else:
                    recorder.add(entry.as_sent())
        if "attempts" in run:
            yield recorder.transcript(f"{name} (attempt {number})")
        else:
            yield recorder.transcript(name)


def _model(config: str | Json | None) -> str | None:
    if isinstance(config, str):
        config = json.loads(config)
    match config:
        case {"agent": {"model": {"name": str(name)}}}:
            return name
    return None
