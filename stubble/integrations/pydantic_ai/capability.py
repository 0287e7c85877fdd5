"""A capability for pydantic-ai's `Agent`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from pydantic_ai import (
    BinaryContent,
    FunctionToolset,
    ModelResponse,
    NativeToolCallPart,
    RunContext,
    Tool,
    ToolCallPart,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from offload import tool_definition
from offload.former_tool import with_former_tool
from stubble.catalog.catalog import Catalog
from stubble.catalog.wording import PLACEHOLDER
from stubble.conversation import Conversation
from stubble.formats.claude import with_server_changes
from stubble.formats.neutral import Usage
from stubble.formats.openai_shared import read_arguments
from stubble.formats.plain import Json
from stubble.formats.terms import terms_in
from stubble.integrations.frameworks import pieces
from stubble.integrations.frameworks.base import FrameworkIntegration
from stubble.integrations.frameworks.pieces import Outcome, Target
from stubble.integrations.pool import own_tools
from stubble.integrations.pydantic_ai.messages import carried_back, pieces_of
from stubble.models import model_facts
from stubble.summarizers import summarizing
from stubble.threads import in_thread

_SERVER_HISTORY = ("openai_previous_response_id", "openai_conversation_id", "anthropic_previous_message_id")


class StubbleCapability(FrameworkIntegration, AbstractCapability[Any]):
    """A conversation is what pydantic-ai calls one: the runs that share a `conversation_id`."""

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a store and functions, which an agent's spec cannot."""

    def get_ordering(self) -> CapabilityOrdering:
        """It must see the request as the model will, with what any other capability has done to it."""
        return CapabilityOrdering(position="innermost")

    def get_toolset(self) -> FunctionToolset[Any]:
        async def read(ctx: RunContext[Any], /, **arguments: Any) -> str | list[str | BinaryContent]:
            text, images = await in_thread(lambda: self._conversation_of(ctx).read_page(arguments))
            if not images:
                return text
            return [text, *map(BinaryContent.from_data_uri, images)]

        own = [_tool(definition, lambda ctx, /, **_: PLACEHOLDER) for definition in own_tools(self._pool.catalog)]
        return FunctionToolset([_tool(tool_definition(), read), *own], id="stubble")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if summarizing.get():
            return request_context
        return await in_thread(lambda: self._prepare(self._conversation_of(ctx), request_context))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if not summarizing.get():
            await in_thread(lambda: self._conversation_of(ctx).observe(_observed(response)))
        catalog = self._pool.catalog
        if not catalog:
            return response
        return replace(response, parts=[_ordinary(part, catalog) for part in response.parts])

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if summarizing.get():
            raise error
        should_retry = await in_thread(lambda: self._conversation_of(ctx).observe_error(error))
        if should_retry and request_context.attempt == 1:
            raise RetryModelRequest
        raise error

    def _conversation_of(self, ctx: RunContext[Any]) -> Conversation:
        return self.conversation(ctx.conversation_id or "")

    def _prepare(self, conversation: Conversation, request: ModelRequestContext) -> ModelRequestContext:
        model, parameters = request.model, request.model_request_parameters
        settings: Json = {**(model.settings or {}), **(request.model_settings or {})}
        tools = parameters.declared_tool_defs.values()
        anthropic = None
        if model.system == "anthropic":
            anthropic = _anthropic_settings(settings)
        target = Target(
            model=model.model_name,
            tools=[pieces.tool(tool.name, tool.description, tool.parameters_json_schema) for tool in tools],
            max_tokens=settings.get("max_tokens"),
            anthropic=anthropic,
            server_history=any(settings.get(name) for name in _SERVER_HISTORY),
        )
        history = list(pieces_of(parameters.instruction_parts or (), request.messages))
        outcome = pieces.prepare(conversation, history, target)
        self._pool.report(conversation.id, outcome.prepared.report)
        if outcome.changes_nothing(conversation):
            return request
        additions: Json = {}
        if anthropic is not None:
            takes_markers = True
            additions = _anthropic_additions(settings, outcome)
        elif model.profile.get("openai_supports_prompt_cache_breakpoints"):
            takes_markers = model_facts(model.model_name, conversation.config.models).takes_breakpoints
        else:  # A model class that ignores a CachePoint would send the prompt that holds it as an empty message.
            takes_markers = False
        if outcome.withheld:
            offered = [tool for tool in parameters.function_tools if tool.name not in outcome.withheld]
            parameters = replace(parameters, function_tools=offered)
        if outcome.has_former_tool:
            parameters = replace(parameters, function_tools=list(map(_as_it_began, parameters.function_tools)))
        return replace(
            request,
            messages=list(carried_back(request.messages, outcome.shown, takes_markers=takes_markers)),
            model_request_parameters=parameters,
            model_settings=cast(ModelSettings, {**(request.model_settings or {}), **additions}),
        )


def _tool(definition: Json, function: Callable[..., object]) -> Tool[Any]:
    name, description, schema = definition["name"], definition["description"], definition["input_schema"]
    return Tool.from_schema(function, name, description, schema, takes_ctx=True)


def _as_it_began(tool: ToolDefinition) -> ToolDefinition:
    fields = with_former_tool({"description": tool.description, "parameters_json_schema": tool.parameters_json_schema})
    return replace(tool, **fields)


def _ordinary(part: Any, catalog: Catalog) -> Any:
    """A call through `call_tool` becomes a call to the tool itself, so the agent validates and approves it as usual."""
    if isinstance(part, ToolCallPart) and (call := catalog.unwrapped(part.tool_name, read_arguments(part.args))):
        return replace(part, tool_name=call[0], args=call[1])
    return part


def _anthropic_settings(settings: Json) -> Json:
    caching = settings.get("anthropic_cache") or settings.get("anthropic_cache_messages") or settings.get("cache")
    if isinstance(caching, dict):
        caching = caching.get("messages", True) and caching.get("retention", True)
    if caching in ("1h", "12h"):  # An hour is the longest that Anthropic offers.
        caching = {"type": "ephemeral", "ttl": "1h"}
    elif caching:
        caching = {"type": "ephemeral", "ttl": "5m"}
    return {
        "thinking": settings.get("anthropic_thinking") or _implied_thinking(settings),
        "cache_control": caching,
        "context_management": settings.get("anthropic_context_management"),
        **(settings.get("extra_body") or {}),
    }


def _implied_thinking(settings: Json) -> Json | None:
    """What pydantic-ai makes of the settings that it has for every provider."""
    if settings.get("thinking") is False:
        return {"type": "disabled"}
    if display := settings.get("anthropic_thinking_display"):
        return {"type": "adaptive", "display": display}
    summarised = settings.get("thinking_summary", settings.get("thinking"))
    if summarised is None:
        return None
    if summarised:
        return {"type": "adaptive", "display": "summarized"}
    return {"type": "adaptive", "display": "omitted"}


def _anthropic_additions(settings: Json, outcome: Outcome[Any]) -> Json:
    """pydantic-ai itself keeps the markers to four, and their TTLs in a legal order."""
    additions: Json = {}
    if outcome.body:
        additions["extra_body"] = {**(settings.get("extra_body") or {}), **outcome.body}
    if outcome.betas:
        additions["anthropic_betas"] = [*(settings.get("anthropic_betas") or ()), *outcome.betas]
    system = next((marker.ttl for marker in outcome.prepared.report.markers if marker.section == "system"), None)
    head = {"anthropic_cache_instructions": system, "anthropic_cache_tool_definitions": outcome.tools_marker}
    # Either of these would switch the caller's `cache` off.
    if not settings.get("cache"):
        additions |= {name: ttl for name, ttl in head.items() if ttl and name not in settings}
    return additions


def _observed(response: ModelResponse) -> Usage:
    usage = response.usage
    size = usage.input_tokens
    if any(isinstance(part, NativeToolCallPart) for part in response.parts):
        size = 0  # A server tool reads the prompt again, and the total is then not the prompt's size.
    counted = Usage(size, usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens)
    details = response.provider_details or {}
    return with_server_changes(details, replace(counted, terms=terms_in(details)))
