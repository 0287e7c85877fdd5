"""Middleware for LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.runtime import ExecutionInfo

from offload import tool_definition
from stubble.catalog.wording import PLACEHOLDER
from stubble.conversation import Conversation
from stubble.formats.claude import with_server_changes
from stubble.formats.neutral import Usage
from stubble.formats.plain import Json
from stubble.formats.terms import terms_in
from stubble.integrations.frameworks import pieces
from stubble.integrations.frameworks.base import FrameworkIntegration
from stubble.integrations.langchain.messages import carried_back, pieces_of
from stubble.integrations.langchain.models import marker_style, target_of, with_additions
from stubble.integrations.pool import own_tools
from stubble.integrations.round_trip import RoundTrip
from stubble.report import Prepared
from stubble.summarizers import summarizing
from stubble.threads import in_thread


@dataclass
class _Trip(RoundTrip[ModelRequest[Any]]):
    """`request` is the agent's own, and `prepare` is its middleware's way to prepare it."""

    request: ModelRequest[Any]
    prepare: Callable[[Conversation, ModelRequest[Any]], tuple[ModelRequest[Any], Prepared]]

    def _prepare(self) -> tuple[ModelRequest[Any], Prepared]:
        return self.prepare(self.conversation, self.request)


class StubbleMiddleware(FrameworkIntegration, AgentMiddleware[Any, Any]):
    """List it last: it must see the request as the model will, with what any other middleware has done to it."""

    @cached_property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        def read(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str | list[dict[str, Any]]:
            text, urls = self._conversation_of(runtime.state["messages"], runtime.execution_info).read_page(arguments)
            if not urls:
                return text
            images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            return [{"type": "text", "text": text}, *images]

        own = [_tool(definition, lambda **_: PLACEHOLDER) for definition in own_tools(self._pool.catalog)]
        return [_tool(tool_definition(), read), *own]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if summarizing.get():
            return handler(request)
        trip = self._trip(request)
        return self._finish(trip, trip.send(handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if summarizing.get():
            return await handler(request)
        trip = await in_thread(self._trip, request)
        return await in_thread(self._finish, trip, await trip.asend(handler))

    def _trip(self, request: ModelRequest[Any]) -> _Trip:
        conversation = self._conversation_of(request.state["messages"], request.runtime.execution_info)
        return _Trip(self._pool, conversation, request, self._prepare)

    def _finish(self, trip: _Trip, response: ModelResponse[Any]) -> ModelResponse[Any]:
        conversation, request = trip.conversation, trip.request
        _observe(conversation, response, trip.prepared)
        if not conversation.catalog:
            return response
        # Without a thread, the first reply gives the conversation its lasting id.
        messages = [*request.state["messages"], *response.result]
        self._conversation_of(messages, request.runtime.execution_info).adopt(conversation)
        return replace(response, result=conversation.ordinary_calls(response.result))

    def _conversation_of(self, messages: Sequence[BaseMessage], execution: ExecutionInfo | None) -> Conversation:
        thread = "langchain"
        if execution and execution.thread_id:
            thread = str(execution.thread_id)
            if "|" not in execution.checkpoint_ns:  # A nested agent only inherits its parent's thread.
                return self.conversation(thread)
        return self.conversation(f"{thread}/{_first_id(messages)}")

    def _prepare(self, conversation: Conversation, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], Prepared]:
        messages: list[BaseMessage] = list(request.messages)
        if request.system_message:
            messages.insert(0, request.system_message)
        outcome = pieces.prepare(conversation, list(pieces_of(messages)), target_of(request))
        if outcome.changes_nothing(conversation):
            return request, outcome.prepared
        shown: list[Any] = list(carried_back(messages, outcome.shown, marker_style(request, conversation.config)))
        if request.system_message:
            outgoing = request.override(system_message=shown[0], messages=shown[1:])
        else:
            outgoing = request.override(system_message=None, messages=shown)
        return with_additions(outgoing, outcome), outcome.prepared


def _first_id(messages: Sequence[BaseMessage]) -> str | None:
    """The first reply's id is unique, and stays with the history. Until there is one, the first message's will do."""
    for message in messages:
        if isinstance(message, AIMessage) and message.response_metadata:
            return message.id
    if messages:
        return messages[0].id
    return ""


def _tool(definition: Json, function: Callable[..., object]) -> BaseTool:
    name, description, schema = definition["name"], definition["description"], definition["input_schema"]
    return StructuredTool(name=name, description=description, args_schema=schema, func=function)


def _observe(conversation: Conversation, response: ModelResponse[Any], prepared: Prepared | None) -> None:
    reply = next((message for message in response.result if isinstance(message, AIMessage)), None)
    if reply is None or not (usage := reply.usage_metadata):
        return
    tokens, cache = usage["input_tokens"], usage.get("input_token_details", {})
    size = tokens
    if any(block["type"] == "server_tool_call" for block in reply.content_blocks):
        size = 0  # A server tool reads the prompt again, and the total is then not the prompt's size.
    counts = {name: count for name, count in cache.items() if isinstance(count, int)}
    # LangChain puts OpenAI's tier ahead of these names, and gives Claude's writes by their lifetime instead.
    read = sum(count for name, count in counts.items() if name.endswith("cache_read"))
    written = sum(count for name, count in counts.items() if name.endswith("cache_creation"))
    for_an_hour = counts.get("ephemeral_1h_input_tokens")
    written = written or counts.get("ephemeral_5m_input_tokens", 0) + (for_an_hour or 0)
    metadata = reply.response_metadata
    terms = terms_in(metadata | (metadata.get("usage") or {}))
    counted = Usage(size, tokens, read, written, usage["output_tokens"], cache_write_1h=for_an_hour, terms=terms)
    conversation.observe(with_server_changes(metadata, counted), prepared)
