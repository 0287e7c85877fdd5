"""Middleware for deepagents' `create_deep_agent`."""

from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage

from cachestake.adapters.blocks import control
from stubble.conversation import Conversation
from stubble.integrations.langchain.middleware import StubbleMiddleware
from stubble.integrations.langchain.models import marker_style
from stubble.report import Prepared


class DeepAgentsMiddleware(StubbleMiddleware):
    """Takes the place of deepagents' prompt-caching middleware, and runs that whenever stubble places no markers.

    deepagents swaps in a middleware that has the name of one of its own, in its general-purpose sub-agent as well.
    That place is also late enough to see the skills in the prompt.
    """

    @property
    def name(self) -> str:
        return "AnthropicPromptCachingMiddleware"

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Any:
        call = partial(super().wrap_model_call, handler=handler)
        if self._places_markers(request):
            return call(request)
        return self._caching.wrap_model_call(request, call)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> Any:
        call = partial(super().awrap_model_call, handler=handler)
        if self._places_markers(request):
            return await call(request)
        return await self._caching.awrap_model_call(request, call)

    def _prepare(self, conversation: Conversation, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], Prepared]:
        """With `memory=`, deepagents adds to the system prompt after this, and puts a five-minute marker on it.

        A stand-in for that marker keeps stubble's own within Anthropic's rules for their number and their order.
        """
        system = request.system_message
        if "memory_contents" not in request.state or (system and "<agent_memory>" in system.text):
            return super()._prepare(conversation, request)
        blocks: list[Any] = [{"type": "text", "text": "memory", "cache_control": control("5m")}]
        if system:
            blocks = [*system.content_blocks, *blocks]
        marked = SystemMessage(content_blocks=blocks)
        outgoing, prepared = super()._prepare(conversation, request.override(system_message=marked))
        return outgoing.override(system_message=system), prepared

    @cached_property
    def _caching(self) -> AgentMiddleware[Any, Any]:
        # deepagents depends on this package, and the `langchain` extra does not.
        from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

        return AnthropicPromptCachingMiddleware(unsupported_model_behavior="ignore")

    def _places_markers(self, request: ModelRequest[Any]) -> bool:
        conversation = self._conversation_of(request.state["messages"], request.runtime.execution_info)
        config = conversation.config
        return conversation.mode == "on" and config.ttl != "off" and marker_style(request, config) is not None
