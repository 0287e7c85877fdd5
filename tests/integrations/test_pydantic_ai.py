import asyncio

import pytest
from pydantic_ai import Agent, BinaryContent, CachePoint, ModelMessagesTypeAdapter
from pydantic_ai.capabilities import Toolset
from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from stubble.integrations.pydantic_ai import StubbleCapability
from tests.integrations import framework_plays as plays
from tests.integrations.contract import Contract, Run
from tests.integrations.framework_plays import BINDING_BETA, BUDGET, NEEDLE, calling, read_file, write_file
from tests.integrations.sdk_scripts import ref_in
from tests.loop import lines_of

# pydantic-ai answers a refusal of stale thinking with a warning and a retry, which would hide a fault.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def capability(config):
    return StubbleCapability(config.replace(budget=BUDGET))


def agent_of(api, capability, *, name=None, tools=(read_file, write_file), **settings):
    if api.format == "anthropic":
        model = AnthropicModel(api.model, provider=AnthropicProvider(base_url=api.base_url, api_key="unused"))
    elif api.format == "openai-chat":
        model = OpenAIChatModel(name or "gpt-4.1", provider=OpenAIProvider(base_url=api.base_url, api_key="unused"))
    else:
        provider = OpenAIProvider(base_url=api.base_url, api_key="unused")
        model = OpenAIResponsesModel(name or api.model, provider=provider)
    instructions, settings = plays.SYSTEM, {"max_tokens": 1000, **settings}
    return Agent(model, instructions=instructions, tools=tools, capabilities=[capability], model_settings=settings)


def run(agent, prompt="Go.", **settings):
    return asyncio.run(agent.run(prompt, **settings))


@pytest.fixture(params=["anthropic_api", "responses_api", "chat_api"])
def api(request):
    return request.getfixturevalue(request.param)


async def whole(agent, **settings):
    result = await agent.run("Go.", **settings)
    return Run(result.output, result.all_messages_json().decode())


async def streamed(agent, **settings):
    async with agent.run_stream("Go.", **settings) as result:
        return Run(await result.get_output(), result.all_messages_json().decode())


class TestContract(Contract):
    integration = StubbleCapability
    apis = ("anthropic_api", "responses_api", "chat_api")
    async_ways = (whole, streamed)

    def drive(self, stubble, api, way, name):
        return asyncio.run(way(agent_of(api, stubble), conversation_id=name))

    def drive_without_stubble(self, stubble, api):
        run(agent_of(api, Toolset(stubble.get_toolset())))


@pytest.mark.parametrize("caching", [{"cache": "1h"}, {"anthropic_cache": True}, {"anthropic_cache_messages": "1h"}])
def test_dropping_thinking_joins_the_callers_betas_and_markers(anthropic_api, capability, caching):
    anthropic_api.script = plays.reading_files()
    agent = agent_of(anthropic_api, capability, thinking="high", anthropic_betas=["effort-2025-11-24"], **caching)
    run(agent, ["Go.", CachePoint("1h")])
    first, last = anthropic_api.requests[0], anthropic_api.requests[-1]
    plays.check_masked(anthropic_api)
    assert "effort-2025-11-24" in first.betas
    assert last.betas - first.betas == {BINDING_BETA}
    assert last.body["thinking"].items() > first.body["thinking"].items()


def test_thinking_can_be_stripped(anthropic_api, config):
    anthropic_api.script = plays.reading_files()
    run(agent_of(anthropic_api, StubbleCapability(config.replace(budget=BUDGET, thinking="strip"))))
    plays.check_masked(anthropic_api)
    assert BINDING_BETA not in anthropic_api.requests[-1].betas


def test_clearing_on_the_server_is_asked_only_of_anthropic(api, config):
    run(agent_of(api, StubbleCapability(config.replace(clearing="server"))))
    assert ("context_management" in api.requests[0].body) == (api.format == "anthropic")


@pytest.mark.parametrize(("name", "is_marked"), [("gpt-5.6-sol", True), ("gpt-4o", False)])
def test_only_a_model_that_takes_breakpoints_gets_them(responses_api, capability, name, is_marked):
    responses_api.script = plays.reading_files()
    run(agent_of(responses_api, capability, name=name), lines_of(5000, "a task that is long enough for a marker"))
    assert any("prompt_cache_breakpoint" in str(request.body) for request in responses_api.requests) == is_marked


def test_claude_behind_a_gateway_gets_no_empty_message(chat_api, capability):
    chat_api.script = plays.reading_files()
    run(agent_of(chat_api, capability, name="claude-opus-5-6"))
    last = chat_api.requests[-1]
    assert "masked, ref=" in last.results[0]
    assert [message["content"] for message in last.body["messages"] if message["role"] == "user"] == ["Go."]


def test_an_empty_reply_and_a_system_prompt_keep_their_places(anthropic_api, capability):
    opening = ModelRequest([SystemPromptPart("Be brief."), UserPromptPart("Hello.")])
    anthropic_api.script = plays.talking()
    run(agent_of(anthropic_api, capability), message_history=[opening, ModelResponse([])])
    plays.check_trimmed(anthropic_api)
    assert "Be brief." in str(anthropic_api.requests[-1].body["system"])


def test_json_is_offloaded_and_an_image_stays(anthropic_api, capability):
    def capture() -> list:
        """Capture the screen."""
        lines = read_file("huge.log").splitlines()
        return [{"lines": lines}, BinaryContent.from_data_uri(f"data:image/png;base64,{plays.PIXEL}")]

    anthropic_api.script = [calling("capture")]
    run(agent_of(anthropic_api, capability, tools=[capture]), conversation_id="ann")
    request = anthropic_api.requests[-1]
    assert plays.PIXEL in str(request.body)
    assert NEEDLE in capability.conversation("ann").retrieve(ref_in(request.results[0]), query="lines[2000]")


def test_a_stored_history_keeps_its_stubs_in_a_new_agent(anthropic_api, config):
    def new_agent():
        return agent_of(anthropic_api, StubbleCapability(config.replace(budget=BUDGET)))

    anthropic_api.script = plays.reading_files()
    stored = run(new_agent()).all_messages_json()
    run(new_agent(), "And now?", message_history=ModelMessagesTypeAdapter.validate_json(stored))
    before, after = anthropic_api.requests[-2:]
    assert after.results == before.results
    assert after.cache_read == before.tokens


def test_history_on_the_server_is_only_offloaded(responses_api, capability):
    responses_api.script = [calling("read_file", path="huge.log"), *plays.reading_files()]
    run(agent_of(responses_api, capability, openai_previous_response_id="auto"), conversation_id="ann")
    assert [event.kind for event in capability.conversation("ann").log()] == ["offload"]
    assert "ref=" in responses_api.requests[-1].results[0]


def test_observations_in_user_messages_are_masked(anthropic_api, capability):
    def send(history):
        messages = [
            ModelRequest([UserPromptPart(text)]) if role == "user" else ModelResponse([TextPart(text)])
            for role, text in history
        ]
        run(agent_of(anthropic_api, capability), None, message_history=messages)

    plays.check_observations_masked(anthropic_api, send)
