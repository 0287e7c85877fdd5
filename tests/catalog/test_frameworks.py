import asyncio

import agents
import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver

from stubble import Catalog, ConfigError
from stubble.integrations.langchain import StubbleMiddleware
from stubble.integrations.openai_agents import StubbleFilter
from stubble.integrations.pydantic_ai import StubbleCapability
from tests.catalog import play
from tests.catalog.play import FIRST, SECOND, refund_order
from tests.integrations import test_langchain, test_openai_agents, test_pydantic_ai

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def catalog(sources, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    agents.set_tracing_disabled(True)
    return Catalog(**sources | {"tools": [convert_to_openai_tool(refund_order), *sources["tools"][1:]]})


@pytest.fixture(params=["anthropic_api", "responses_api", "chat_api"])
def api(request):
    api = request.getfixturevalue(request.param)
    api.script = play.script(by_name=True)
    return api


@pytest.mark.parametrize("has_thread", [False, True])
def test_a_run_in_langchain(api, config, catalog, has_thread):
    settings, run = ({"checkpointer": InMemorySaver()}, test_langchain.thread("t")) if has_thread else ({}, {})
    agent = test_langchain.agent_of(api, StubbleMiddleware(config, catalog=catalog), tools=[refund_order], **settings)
    history = agent.invoke({"messages": [FIRST]}, run)["messages"]
    history = agent.invoke({"messages": [*history, SECOND]}, run)["messages"]
    play.check(api, by_name=True)
    assert (history[0].content, history[-2].name) == (FIRST, "refund_order")


@pytest.mark.parametrize("streams", [False, True])
def test_a_run_in_pydantic_ai(api, config, catalog, streams):
    async def drain(context, events):
        async for _ in events:
            pass

    agent = test_pydantic_ai.agent_of(api, StubbleCapability(config, catalog=catalog), tools=[refund_order])
    settings = {"event_stream_handler": drain} if streams else {}

    async def talk():
        first = await agent.run(FIRST, **settings)
        return await agent.run(SECOND, message_history=first.all_messages(), **settings)

    history = asyncio.run(talk()).all_messages()
    play.check(api, by_name=True)
    assert history[-2].parts[0].tool_name == "refund_order"


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("api", ["responses_api", "chat_api"], indirect=True)
def test_a_run_in_openai_agents(api, config, catalog, streams):
    stubble, session = StubbleFilter(config, catalog=catalog), agents.SQLiteSession("s")
    tools = [agents.function_tool(refund_order), *stubble.catalog_tools]
    agent = agents.Agent("Worker", model=stubble.wrap(test_openai_agents.model_of(api)), tools=tools)
    settings = {"run_config": stubble.run_config(), "hooks": stubble, "session": session}

    async def talk():
        for prompt in (FIRST, SECOND):
            if streams:
                [_ async for _ in agents.Runner.run_streamed(agent, prompt, **settings).stream_events()]
            else:
                await agents.Runner.run(agent, prompt, **settings)

    asyncio.run(talk())
    play.check(api, by_name=True)


def test_openai_agents_says_what_a_catalog_of_tools_needs(chat_api, config, catalog):
    with pytest.raises(ConfigError, match="wrap"):
        test_openai_agents.run(test_openai_agents.model_of(chat_api), StubbleFilter(config, catalog=catalog))


def test_a_framework_that_is_switched_off_sends_its_own_tools_alone(anthropic_api, config, catalog):
    middleware = StubbleMiddleware(config.replace(mode="off"), catalog=catalog)
    test_langchain.agent_of(anthropic_api, middleware, tools=[refund_order]).invoke({"messages": [FIRST]})
    assert sorted(anthropic_api.requests[0].tools) == ["read_output", "refund_order"]
    assert "unship" not in str(anthropic_api.requests[0].body)
