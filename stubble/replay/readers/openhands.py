"""OpenHands' trajectories: a list of events, each an action or an observation."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from stubble.formats.plain import Json, dumps
from stubble.replay.readers.litellm import Response
from stubble.replay.readers.recorder import Recorder, assistant, result, said
from stubble.replay.readers.source import numbered
from stubble.replay.transcript import Transcript

_BOOKKEEPING = ("null", "agent_state_changed", "change_agent_state", "recall", "condensation_request")


class _ToolUse(BaseModel):
    tool_call_id: str
    model_response: Response


class _Event(BaseModel):
    id: int = -1
    timestamp: datetime | None = None
    source: str | None = None
    action: str | None = None
    observation: str | None = None
    args: Json = {}
    content: str = ""
    extras: Json = {}
    tool_call_metadata: _ToolUse | None = None

    @property
    def shown(self) -> str:
        """What the model got. An editor's `content` can be a diff that was meant for the screen."""
        match self.extras:
            case {"formatted_output_and_error": str(text)} if text:
                return text
            case {"metadata": {"prefix": str(prefix), "suffix": str(suffix)}}:
                return prefix + self.content + suffix
        return self.content


class _Events:
    def __init__(self) -> None:
        self.recorder = Recorder()
        self.tools: list[Json] | None = None
        # The event behind each message of the history. A summary has none.
        self._origins: list[int | None] = []
        self._last_response: Response | None = None

    def add(self, event: _Event) -> None:
        if event.action == "condensation":
            self._condense(event.args)
        elif (event.action or event.observation) not in _BOOKKEEPING:
            self._record(event)
            self._origins += [event.id] * (len(self.recorder.history) - len(self._origins))

    def _record(self, event: _Event) -> None:
        at = event.timestamp
        use = event.tool_call_metadata
        if event.action == "system":
            self.recorder.add(said("system", event.args.get("content")), at)
            self.tools = event.args.get("tools")
        elif event.observation and use:
            self.recorder.add(result(use.tool_call_id, event.shown), at)
        elif event.observation:
            self.recorder.add(said("user", f"OBSERVATION:\n{event.shown}"), at)
        elif use:
            # A reply that calls several tools is repeated in the action of each.
            if (response := use.model_response) != self._last_response and response.choices:
                self.recorder.reply(response.choices[0].message.as_sent(), response.model, at, response.counts)
            self._last_response = response
        elif event.source == "agent":
            self.recorder.reply(assistant(_as_text(event)), None, at)
        else:
            self.recorder.add(said("user", _as_text(event)), at)

    def _condense(self, args: Json) -> None:
        first, last = args.get("forgotten_events_start_id"), args.get("forgotten_events_end_id")
        forgotten = args.get("forgotten_event_ids") or ()
        if first is not None and last is not None:
            forgotten = range(first, last + 1)
        pairs = list(zip(self._origins, self.recorder.history, strict=True))
        gone = [place for place, (origin, _) in enumerate(pairs) if origin is None or origin in forgotten]
        kept = [pair for place, pair in enumerate(pairs) if place not in gone]
        if summary := args.get("summary"):
            kept.insert(min(gone, default=len(kept)), (None, said("user", summary)))
        self._origins = [origin for origin, _ in kept]
        self.recorder.restart(message for _, message in kept)


def recognises(value: Any) -> bool:
    match _events_of(value):
        case [{"action": str()} | {"observation": str()} as first, *_]:
            return "args" in first or "extras" in first or "source" in first
    return False


def read(run: Any, name: str) -> Iterator[Transcript]:
    events = _Events()
    for place, value in numbered("event", _events_of(run)):
        with place:
            events.add(_Event.model_validate(value))
    yield events.recorder.transcript(name, events.tools)


def _events_of(run: Any) -> Any:
    """An evaluation's output has a line for each run, with the events under `history`."""
    if isinstance(run, dict):
        return run.get("history")
    return run


def _as_text(action: _Event) -> str:
    """An action that was no tool call is logged only as it was parsed, so its arguments stand in for its wording."""
    if action.action == "message":
        content: str = action.args["content"]
        return content
    return f"```{action.action}\n{dumps(action.args)}\n```"
