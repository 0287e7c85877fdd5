"""stubble between Inspect's loop and the provider."""

from typing import Any

from inspect_ai.agent import AgentState
from inspect_ai.model import ChatMessage, GenerateConfig, Model, ModelOutput
from inspect_ai.tool import Tool, ToolDef, ToolParams
from openai import AsyncOpenAI

from offload import tool_definition
from stubble import Config, Conversation
from stubble.integrations.anthropic import StubbleMiddleware, named
from stubble.integrations.openai import StubbleWrapper
from stubble.integrations.pool import Pool

from .messages import generate_on_shortened


class StubbleArm:
    """Puts stubble into the model's SDK client, so no other arm may use that `Model`.

    Where Inspect has no client of Anthropic's or OpenAI's SDK, stubble edits Inspect's messages instead. It then
    places no cache marker, and `sees_requests` is false.
    """

    def __init__(self, model: Model, config: Config) -> None:
        self._model = model
        self._prepared: set[str] = set()
        self.sees_requests = True
        api: Any = model.api
        client = getattr(api, "client", None)
        if isinstance(client, AsyncOpenAI):
            wrapper = StubbleWrapper(config, on_report=self._on_report)
            api.client, self._pool = wrapper.wrap(client), wrapper.pool
        elif hasattr(client, "with_middleware"):  # Anthropic's clients for the clouds share no public base class.
            middleware = StubbleMiddleware(config, on_report=self._on_report)
            api.client, self._pool = api.client.with_middleware(middleware), middleware.pool
        else:
            self.sees_requests, self._pool = False, Pool(config)

    def loop_arguments(self, episode: str, tools: list[ToolDef]) -> dict[str, Any]:
        conversation = self._pool.conversation(episode)

        async def generate(state: AgentState, tools: list[Tool]) -> AgentState:
            if self.sees_requests:
                state.output = await self._generate_through_sdk(episode, state.messages, tools)
            else:
                state.output = await generate_on_shortened(self._model, conversation, state.messages, tools)
            state.messages.append(state.output.message)
            return state

        return {"tools": [*tools, _read_output(conversation)], "model": generate}

    async def _generate_through_sdk(self, episode: str, messages: list[ChatMessage], tools: list[Tool]) -> ModelOutput:
        self._prepared.discard(episode)
        config = GenerateConfig(extra_headers=named(episode), cache_prompt=False)  # The markers are stubble's to place.
        output = await self._model.generate(messages, tools, config=config)
        # Inspect may make itself a new client. The whole history would then be scored under stubble's name.
        if episode not in self._prepared:
            raise RuntimeError("Inspect sent a request that did not go through stubble.")
        return output

    def _on_report(self, episode: str, report: object) -> None:
        self._prepared.add(episode)


def _read_output(conversation: Conversation) -> ToolDef:
    async def read_output(**kwargs: Any) -> str:  # Inspect passes on all arguments only under this name.
        return conversation.read_output(kwargs)

    definition = tool_definition()
    parameters = ToolParams.model_validate(definition["input_schema"])
    return ToolDef(read_output, definition["name"], definition["description"], parameters, max_output=0)
