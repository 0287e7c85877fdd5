"""Harbor's Agent Trajectory Interchange Format: steps, of which an agent's holds its reply, results and usage."""

from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt

from stubble.formats.plain import Json, dumps
from stubble.replay.readers.recorder import Count, Counts, Recorder, assistant, plain_text, result, said, tool_call
from stubble.replay.readers.source import numbered
from stubble.replay.transcript import CacheUse, Transcript


class _Agent(BaseModel):
    name: str = ""
    model_name: str | None = None
    tool_definitions: list[Json] | None = None


class _ToolCall(BaseModel):
    tool_call_id: str
    function_name: str
    arguments: Any = None


class _Result(BaseModel):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[Any] | None = None


class _Observation(BaseModel):
    results: list[_Result] = []


class _ExtraMetrics(BaseModel):
    cache_creation_input_tokens: Count = 0


class _Metrics(BaseModel):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0
    cached_tokens: NonNegativeInt | None = None
    extra: _ExtraMetrics | None = None

    @property
    def counts(self) -> Counts:
        if self.cached_tokens is None:
            return Counts(self.prompt_tokens, self.completion_tokens)
        written = (self.extra or _ExtraMetrics()).cache_creation_input_tokens
        return Counts(self.prompt_tokens, self.completion_tokens, CacheUse(self.cached_tokens, written))


class _Step(BaseModel):
    source: Literal["system", "user", "agent"]
    message: Any = None
    timestamp: datetime | None = None
    model_name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: Json | None = None

    @property
    def results(self) -> list[_Result]:
        return self.observation.results if self.observation else []

    @property
    def replaces_history(self) -> bool:
        """Newer files say so. In older ones, a summary shows as a system step that points to the run which wrote it."""
        if management := (self.extra or {}).get("context_management"):
            return bool(management.get("boundary") == "replace")
        return self.source == "system" and any(each.subagent_trajectory_ref for each in self.results)


def recognises(value: Any) -> bool:
    match value:
        case {"schema_version": str(version), "steps": _}:
            return version.startswith("ATIF")
    return False


def read(run: Json, name: str) -> Iterator[Transcript]:
    recorder = Recorder()
    agent = _Agent.model_validate(run.get("agent") or {})
    for place, value in numbered("step", run["steps"]):
        with place:
            _record(_Step.model_validate(value), agent, recorder)
    yield recorder.transcript(name, agent.tool_definitions)
    for number, inner in enumerate(run.get("subagent_trajectories") or (), 1):
        yield from read(inner, f"{name} (sub-agent {number})")


def _record(step: _Step, agent: _Agent, recorder: Recorder) -> None:
    at = step.timestamp
    calls = [tool_call(call.tool_call_id, call.function_name, call.arguments) for call in step.tool_calls or ()]
    reply = assistant(step.message, calls)
    if step.tool_calls and agent.name.startswith("terminus"):
        # Terminus has no tools. Its log shows as calls the commands that the model wrote in its reply.
        commands = dumps({"commands": [call.arguments for call in step.tool_calls]})
        reply = assistant([plain_text(step.message), commands])
        calls = []
    if step.replaces_history:
        recorder.restart(takewhile(lambda message: message["role"] != "assistant", recorder.history))
    elif step.source == "system" and not recorder.history:  # Providers take a system message only at the start.
        recorder.add(said("system", step.message), at)
    elif step.source != "agent":
        recorder.add(said("user", step.message), at)
    elif step.is_copied_context or step.llm_call_count == 0:
        recorder.add(reply)
    else:
        counts = step.metrics.counts if step.metrics else None
        recorder.reply(reply, step.model_name or agent.model_name, at, counts)
    _record_results(step, calls, recorder)


def _record_results(step: _Step, calls: list[Json], recorder: Recorder) -> None:
    """A result that names no call answers the next call that has none."""
    named = {each.source_call_id for each in step.results}
    unnamed = (call["id"] for call in calls if call["id"] not in named)
    for each in step.results:
        if call_id := each.source_call_id or next(unnamed, None):
            recorder.add(result(call_id, each.content))
        elif plain_text(each.content):
            recorder.add(said("user", each.content))
