"""An input filter for the OpenAI Agents SDK, with its retrieval tool and the hooks that observe usage."""

import inspect
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple
from uuid import uuid4

from offload import tool_definition
from stubble.conversation import Conversation
from stubble.errors import needs_extra
from stubble.formats.plain import Json, plain
from stubble.integrations import openai_agents_items as items
from stubble.integrations.framework import FrameworkIntegration, read_page
from stubble.models import model_facts
from stubble.report import Prepared
from stubble.summarizers import summarizing
from stubble.threads import in_thread

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, ModelResponse, RunConfig, RunHooks, ToolOutputImage, ToolOutputText
    from agents.models import get_default_model
    from agents.run_config import CallModelData, ModelInputData


class _Turn(NamedTuple):
    conversation: Conversation
    prepared: Prepared


# The SDK tells neither tools nor hooks what the filter saw, but it starts them from the task that ran the filter.
_turn: ContextVar[_Turn | None] = ContextVar("stubble_turn", default=None)


class StubbleFilter(FrameworkIntegration, RunHooks[Any]):
    """Give each agent `tool`, and each run `run_config()` and this object as its `hooks`."""

    @cached_property
    def tool(self) -> FunctionTool:
        definition = tool_definition()
        name, description, schema = definition["name"], definition["description"], definition["input_schema"]
        return FunctionTool(name, description, schema, _read_output, strict_json_schema=False)

    def run_config(self, base: RunConfig | None = None) -> RunConfig:
        """`base` with the filter, which runs after any that it has. Its `group_id` names the conversation."""
        base = base or RunConfig()
        return replace(base, call_model_input_filter=partial(self._filter, base))

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        if not summarizing.get() and (turn := _turn.get()):
            await in_thread(turn.conversation.observe, _observed(response), turn.prepared)

    async def _filter(self, run: RunConfig, data: CallModelData[Any]) -> ModelInputData:
        given = run.call_model_input_filter(data) if run.call_model_input_filter else data.model_data
        given = await given if inspect.isawaitable(given) else given
        if summarizing.get():
            return given
        turn, shown = await in_thread(self._prepare, run, data.agent, given)
        _turn.set(turn)
        return ModelInputData(shown, given.instructions)

    def _prepare(self, run: RunConfig, agent: Agent[Any], given: ModelInputData) -> tuple[_Turn, list[Any]]:
        history: list[Json] = [item if isinstance(item, dict) else plain(item) for item in given.input]  # type: ignore[misc]
        continues = items.answers_absent_calls(history)
        conversation = self._conversation_of(run, history, continues)
        request = {
            "model": _model_name(run, agent),
            "instructions": given.instructions,
            "input": history,
            "tools": [_tool(tool) for tool in agent.tools],
            "max_output_tokens": agent.model_settings.resolve(run.model_settings).max_tokens,
            # The filter is not told the id, and `prepare` asks only whether there is one.
            "previous_response_id": continues,
        }
        if model_facts(_model_name(run, agent), conversation.config.models).family == "claude":
            prepared, shown = items.prepare_for_claude(conversation, request)
        else:
            prepared = conversation.prepare(request, "openai-responses")
            shown = prepared.request["input"]
        return _Turn(conversation, prepared), shown

    def _conversation_of(self, run: RunConfig, history: list[Json], continues: bool) -> Conversation:
        if run.group_id:
            return self.conversation(run.group_id)
        if continues and (turn := _turn.get()):
            return turn.conversation
        return self.conversation(f"openai-agents/{items.first_reply_id(history) or uuid4()}")


async def _read_output(context: object, arguments: str) -> str | list[ToolOutputText | ToolOutputImage]:
    if not (turn := _turn.get()):
        return "[No conversation is open yet. Call this tool again.]"
    page = await in_thread(read_page, turn.conversation, arguments)
    images = [ToolOutputImage(image_url=url) for url in page.images]
    return [ToolOutputText(text=page.text), *images] if images else page.text


def _model_name(run: RunConfig, agent: Agent[Any]) -> str:
    model = run.model or agent.model or get_default_model()
    return model if isinstance(model, str) else str(getattr(model, "model", ""))


def _tool(tool: Any) -> Json:
    described = {name: getattr(tool, name, None) for name in ("description", "params_json_schema", "defer_loading")}
    return {"type": "function", "name": tool.name, **described}


def _observed(response: ModelResponse) -> Json:
    usage = response.usage
    counts = {name: getattr(usage, name) for name in ("input_tokens", "input_tokens_details", "output_tokens")}
    return {"usage": counts, "output": response.output}
