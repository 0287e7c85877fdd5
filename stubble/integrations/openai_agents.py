"""An input filter for the OpenAI Agents SDK, with its retrieval tool and the hooks that observe usage."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast
from uuid import uuid4

from offload import tool_definition
from offload.former_tool import former_definition
from stubble.catalog.wording import PLACEHOLDER
from stubble.conversation import Conversation
from stubble.errors import ConfigError, needs_extra
from stubble.formats import format_named
from stubble.formats.plain import Json, plain
from stubble.integrations.frameworks.base import FrameworkIntegration
from stubble.integrations.frameworks.pieces import has_former_tool, withheld_tools
from stubble.integrations.pool import own_tools
from stubble.report import Prepared
from stubble.summarizers import summarizing
from stubble.threads import in_thread

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, Model, ModelResponse, RunConfig, RunHooks, ToolOutputImage, ToolOutputText
    from agents.models import get_default_model
    from agents.run_config import CallModelData, ModelInputData

# What the SDK puts on an item that came from a Chat Completions model.
_NO_ID = "__fake_id__"


class _Trip(NamedTuple):
    """One call of the model."""

    conversation: Conversation
    prepared: Prepared
    withheld: frozenset[str]
    is_first_unnamed: bool


_DEFINING_FIELDS = {"description": "description", "params_json_schema": "input_schema"}
# The SDK tells neither tools nor hooks what the filter saw, but it starts them from the task that ran the filter.
_trip: ContextVar[_Trip | None] = ContextVar("stubble_trip", default=None)


class StubbleFilter(FrameworkIntegration, RunHooks[Any]):
    """Give each agent `tool`, and each run `run_config()` and this object as its `hooks`."""

    @cached_property
    def tool(self) -> FunctionTool:
        return _function_tool(tool_definition(), _read_output, _RetrievalTool)

    @cached_property
    def catalog_tools(self) -> list[FunctionTool]:
        """The tools that the catalog adds. Give them to each agent as well."""
        return [_function_tool(definition, _placeholder) for definition in own_tools(self._pool.catalog)]

    def wrap(self, model: Model) -> Model:
        """A copy of the model for a catalog of tools or skills, since a filter cannot change which tools are sent."""
        wrapped: Model = object.__new__(type(type(model).__name__, (_WithCatalog, type(model)), {}))
        vars(wrapped).update(vars(model))
        return wrapped

    def run_config(self, base: RunConfig | None = None) -> RunConfig:
        """`base` with the filter, which runs after any that it has. Its `group_id` names the conversation."""
        base = base or RunConfig()
        return replace(base, call_model_input_filter=partial(self._filter, base))

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        trip = _trip.get()
        if trip is None or summarizing.get():
            return
        await in_thread(trip.conversation.observe, _observed(response), trip.prepared)
        # Without a `group_id`, the first reply gives the conversation its lasting id.
        if trip.is_first_unnamed and self._pool.catalog and (id_ := _first_reply_id(plain(response.output))):
            await in_thread(lambda: self.conversation(f"openai-agents/{id_}").adopt(trip.conversation))

    async def _filter(self, run: RunConfig, data: CallModelData[Any]) -> ModelInputData:
        given = await _after_callers_filter(run, data)
        if summarizing.get():
            return given
        trip = await in_thread(self._prepare, run, data.agent, given)
        _trip.set(trip)
        return ModelInputData(trip.prepared.request["input"], given.instructions)

    def _prepare(self, run: RunConfig, agent: Agent[Any], given: ModelInputData) -> _Trip:
        if self.catalog_tools and not isinstance(run.model or agent.model, _WithCatalog):
            raise ConfigError("A catalog of tools or skills needs Agent(model=stubble.wrap(model)).")
        history: list[Json] = [item if isinstance(item, dict) else plain(item) for item in given.input]  # type: ignore[misc]
        continues = _answers_absent_calls(history)
        conversation = self._conversation_of(run, history, continues)
        request = {
            "model": _model_name(run, agent),
            "instructions": given.instructions,
            "input": history,
            "tools": [_tool(tool) for tool in agent.tools],
            "max_output_tokens": agent.model_settings.resolve(run.model_settings).max_tokens,
        }
        envelope = replace(
            format_named("openai-responses").envelope(request), server_history=continues, continues=continues
        )
        prepared = conversation.prepare(request, "openai-responses", envelope=envelope)
        self._pool.report(conversation.id, prepared.report)
        is_first_unnamed = not (run.group_id or continues or _first_reply_id(history))
        return _Trip(conversation, prepared, withheld_tools(request, prepared.request), is_first_unnamed)

    def _conversation_of(self, run: RunConfig, history: list[Json], continues: bool) -> Conversation:
        if run.group_id:
            return self.conversation(run.group_id)
        if continues and (trip := _trip.get()):
            return trip.conversation
        return self.conversation(f"openai-agents/{_first_reply_id(history) or uuid4()}")


class _RetrievalTool(FunctionTool):
    """A filter cannot change the tools, but the SDK reads them after it. So this one goes by the call in hand."""

    def __getattribute__(self, name: str) -> Any:
        if name in _DEFINING_FIELDS and (trip := _trip.get()) and has_former_tool(trip.prepared.request):
            return former_definition()[_DEFINING_FIELDS[name]]
        return super().__getattribute__(name)


class _WithCatalog:
    """Comes ahead of a model's class. It leaves out the tools that wait to be found, and gives back ordinary calls."""

    async def get_response(
        self, system_instructions: Any, input: Any, model_settings: Any, tools: list[Any], *rest: Any, **named: Any
    ) -> Any:
        given = system_instructions, input, model_settings, _offered(tools)
        response = await cast(Any, super()).get_response(*given, *rest, **named)
        return replace(response, output=_ordinary(response.output))

    async def stream_response(
        self, system_instructions: Any, input: Any, model_settings: Any, tools: list[Any], *rest: Any, **named: Any
    ) -> AsyncIterator[Any]:
        given = system_instructions, input, model_settings, _offered(tools)
        async with aclosing(cast(Any, super()).stream_response(*given, *rest, **named)) as events:
            async for event in events:
                yield _ordinary(event)


async def _after_callers_filter(run: RunConfig, data: CallModelData[Any]) -> ModelInputData:
    if not run.call_model_input_filter:
        return data.model_data
    filtered = run.call_model_input_filter(data)
    if inspect.isawaitable(filtered):
        return await filtered
    return filtered


def _offered(tools: list[Any]) -> list[Any]:
    if trip := _trip.get():
        return [tool for tool in tools if tool.name not in trip.withheld]
    return tools


def _ordinary(value: Any) -> Any:
    if trip := _trip.get():
        return trip.conversation.ordinary_calls(value)
    return value


def _function_tool(
    definition: Json, function: Callable[[Any, str], Awaitable[Any]], kind: type[FunctionTool] = FunctionTool
) -> FunctionTool:
    name, description, schema = definition["name"], definition["description"], definition["input_schema"]
    return kind(name, description, schema, function, strict_json_schema=False)


async def _placeholder(context: object, arguments: str) -> str:
    return PLACEHOLDER


async def _read_output(context: object, arguments: str) -> str | list[ToolOutputText | ToolOutputImage]:
    if not (trip := _trip.get()):
        return "[No conversation is open yet. Call this tool again.]"
    text, images = await in_thread(trip.conversation.read_page, arguments)
    if not images:
        return text
    return [ToolOutputText(text=text), *(ToolOutputImage(image_url=url) for url in images)]


def _answers_absent_calls(history: Sequence[Json]) -> bool:
    """Results with no call before them show that the provider holds the history."""
    first = next((item for item in history if item.get("call_id")), {})
    return str(first.get("type")).endswith("_output")


def _first_reply_id(history: Sequence[Json]) -> str | None:
    """It is unique, and stays with the history however that is kept. Only reasoning may lose its id."""
    for item in history:
        if item.get("role", "assistant") != "assistant" or item.get("type") == "reasoning":
            continue
        for id_ in ((item.get("provider_data") or {}).get("response_id"), item.get("call_id"), item.get("id")):
            if id_ and id_ != _NO_ID:
                return cast(str, id_)
    return None


def _model_name(run: RunConfig, agent: Agent[Any]) -> str:
    model = run.model or agent.model or get_default_model()
    if isinstance(model, str):
        return model
    return str(getattr(model, "model", ""))


def _tool(tool: Any) -> Json:
    described = {name: getattr(tool, name, None) for name in (*_DEFINING_FIELDS, "defer_loading")}
    if isinstance(tool, _RetrievalTool):  # The task's last call may have been of another conversation.
        described |= {name: vars(tool)[name] for name in _DEFINING_FIELDS}
    return {"type": "function", "name": tool.name, **described}


def _observed(response: ModelResponse) -> Json:
    usage = response.usage
    counts = {name: getattr(usage, name) for name in ("input_tokens", "input_tokens_details", "output_tokens")}
    return {"usage": counts, "output": response.output}
