import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from stubble import AnthropicCompaction, ConfigError, Conversation
from stubble.integrations.langchain import StubbleMiddleware
from stubble.ledger.stored import stored_conversations
from tests.integrations import framework_plays as plays
from tests.integrations.contract import Contract, Run
from tests.integrations.framework_plays import BINDING_BETA, BUDGET, SYSTEM, calling, read_file, write_file
from tests.proxy.wire import upstream

GO = {"messages": [{"role": "user", "content": "Go."}]}


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture
def middleware(config):
    return StubbleMiddleware(config.replace(budget=BUDGET))


def model_of(api, **settings):
    settings = {"model": api.model, "base_url": api.base_url, "api_key": "unused", "max_retries": 0, **settings}
    if api.format == "anthropic":
        return ChatAnthropic(**{"thinking": {"type": "adaptive"}, "max_tokens": 1000, **settings})
    return ChatOpenAI(use_responses_api=api.format == "openai-responses", **settings)


def agent_of(api, *middleware, tools=(read_file, write_file), model=None, **settings):
    return create_agent(model or model_of(api), tools, middleware=middleware, **{"system_prompt": SYSTEM, **settings})


def thread(name):
    return {"configurable": {"thread_id": name}}


@pytest.fixture(params=["anthropic_api", "responses_api", "chat_api"])
def api(request):
    return request.getfixturevalue(request.param)


def invoke(agent, settings):
    return agent.invoke(GO, settings)


def ainvoke(agent, settings):
    return asyncio.run(agent.ainvoke(GO, settings))


def astream(agent, settings):
    async def last_state():
        # Asking for "messages" makes the model stream.
        events = [event async for event in agent.astream(GO, settings, stream_mode=["messages", "values"])]
        assert "".join(event[0].text for mode, event in events if mode == "messages").endswith("Done.")
        return events[-1][1]

    return asyncio.run(last_state())


class TestContract(Contract):
    integration = StubbleMiddleware
    apis = ("anthropic_api", "responses_api", "chat_api")
    sync_ways = (invoke,)
    async_ways = (ainvoke, astream)

    def drive(self, stubble, api, way, name):
        state = way(agent_of(api, stubble, model=model_of(api, stream_usage=True)), thread(name) if name else None)
        return Run(state["messages"][-1].text, state)

    def drive_without_stubble(self, stubble, api):
        agent_of(api, tools=[*stubble.tools, read_file, write_file]).invoke(GO)


@pytest.mark.parametrize("settings", [{"streaming": True}, {"output_version": "v1"}])
def test_other_shapes_of_reply(anthropic_api, middleware, settings):
    anthropic_api.script = plays.writing_files()
    agent_of(anthropic_api, middleware, model=model_of(anthropic_api, **settings)).invoke(GO)
    plays.check_arguments_masked(anthropic_api)


@pytest.mark.parametrize(
    "settings",
    [
        {"betas": ["effort-2025-11-24"]},
        {"default_headers": {"anthropic-beta": "effort-2025-11-24"}},
        {"model_kwargs": {"extra_headers": {"Anthropic-Beta": "effort-2025-11-24"}}},
    ],
)
def test_dropping_thinking_joins_the_callers_betas_and_markers(anthropic_api, middleware, settings):
    anthropic_api.script = plays.reading_files()
    model = model_of(anthropic_api, thinking={"type": "adaptive", "display": "summarized"}, **settings)
    agent_of(anthropic_api, AnthropicPromptCachingMiddleware(ttl="1h"), middleware, model=model).invoke(GO)
    first, last = anthropic_api.requests[0], anthropic_api.requests[-1]
    plays.check_masked(anthropic_api)
    assert first.betas == {"effort-2025-11-24"}
    assert last.betas == {"effort-2025-11-24", BINDING_BETA}
    assert last.body["thinking"]["display"] == "summarized"
    assert last.body["cache_control"]["ttl"] == "1h"


def test_thinking_can_be_stripped(anthropic_api, config):
    anthropic_api.script = plays.reading_files()
    agent_of(anthropic_api, StubbleMiddleware(config.replace(budget=BUDGET, thinking="strip"))).invoke(GO)
    plays.check_masked(anthropic_api)
    assert not anthropic_api.requests[-1].betas


def test_clearing_on_the_server_is_asked_only_of_anthropic(api, config):
    agent_of(api, StubbleMiddleware(config.replace(clearing="server"))).invoke(GO)
    assert ("context_management" in api.requests[0].body) == (api.format == "anthropic")


@pytest.mark.parametrize(
    ("name", "markers"), [("gpt-5.6-sol", {"breakpoint"}), ("claude-opus-5-6", set()), ("gpt-4o", set())]
)
def test_each_model_gets_only_its_own_markers(chat_api, middleware, name, markers):
    agent_of(chat_api, middleware, model=model_of(chat_api, model=name), system_prompt=SYSTEM * 3).invoke(GO)
    assert {word for word in ("breakpoint", "cache_control") if word in str(chat_api.requests[0].body)} == markers


def test_claude_behind_a_gateway_is_masked_under_the_callers_caching(chat_api, middleware):
    chat_api.script = plays.reading_files()
    model = model_of(chat_api, model="claude-opus-5-6", extra_body={"cache_control": {"type": "ephemeral"}})
    agent_of(chat_api, middleware, model=model).invoke(GO)
    plays.check_masked(chat_api)


def test_without_a_system_prompt_the_tools_are_staked(anthropic_api, middleware):
    described = {"name": "lookup", "description": SYSTEM, "input_schema": {"type": "object", "properties": {}}}
    agent_of(anthropic_api, middleware, tools=[described, read_file], system_prompt=None).invoke(GO)
    assert "cache_control" in str(anthropic_api.requests[0].body["tools"])


def test_an_image_and_a_marker_stay_beside_a_preview(anthropic_api, middleware):
    def capture() -> list[dict]:
        """Capture the screen."""
        text = {"type": "text", "text": read_file("huge.log"), "cache_control": {"type": "ephemeral", "ttl": "1h"}}
        return [text, {"type": "image", "base64": plays.PIXEL, "mime_type": "image/png"}]

    anthropic_api.script = [calling("capture")]
    agent_of(anthropic_api, middleware, tools=[capture], system_prompt=SystemMessage("Look.")).invoke(GO)
    (result,) = anthropic_api.requests[-1].body["messages"][-1]["content"]
    assert "ref=" in result["content"][0]["text"]
    assert result["content"][1]["source"]["data"] == plays.PIXEL
    assert result["cache_control"]["ttl"] == "1h"


def test_a_history_that_is_passed_back_keeps_its_stubs(anthropic_api, middleware):
    anthropic_api.script = plays.reading_files()
    messages = agent_of(anthropic_api, middleware).invoke(GO)["messages"]
    agent_of(anthropic_api, middleware).invoke({"messages": [*messages, ("user", "And now?")]})
    before, after = anthropic_api.requests[-2:]
    assert after.results == before.results
    assert after.cache_read == before.tokens


def test_a_sub_agent_is_a_conversation_of_its_own(anthropic_api, middleware):
    def delegate() -> str:
        """Ask a colleague."""
        return agent_of(anthropic_api, middleware).invoke(GO)["messages"][-1].text

    anthropic_api.script = [calling("delegate"), calling("read_file", path="huge.log")]
    agent_of(anthropic_api, middleware, tools=[delegate], checkpointer=InMemorySaver()).invoke(GO, thread("ann"))
    assert "ref=" in anthropic_api.requests[2].results[0]
    assert middleware.conversation("ann").log() == []


def test_history_on_the_server_is_only_offloaded(responses_api, middleware):
    responses_api.script = [calling("read_file", path="huge.log"), *plays.reading_files()]
    model = model_of(responses_api, use_previous_response_id=True)
    agent_of(responses_api, middleware, model=model).invoke(GO, thread("ann"))
    assert [event.kind for event in middleware.conversation("ann").log()] == ["offload"]
    assert "ref=" in responses_api.requests[-1].results[0]


def test_a_summariser_may_use_the_same_agent(anthropic_api, config):
    def summarize(instructions, transcript):
        return agent.invoke({"messages": [("user", "Sum up.")]})["messages"][-1].text

    replies = iter(plays.talking())
    anthropic_api.script = lambda request: "All is well." if "Sum up." in str(request.body) else next(replies, "Done.")
    agent = agent_of(anthropic_api, StubbleMiddleware(config.replace(budget=BUDGET), summarizer=summarize))
    agent.invoke(GO, thread("ann"))
    assert "> All is well." in json.dumps(anthropic_api.requests[-1].body)


def test_compaction_by_anthropic_is_refused(config):
    with pytest.raises(ConfigError, match="Give a function"):
        StubbleMiddleware(config, summarizer=AnthropicCompaction(client=None))


def test_bad_arguments_get_an_answer(anthropic_api, middleware):
    anthropic_api.script = [calling("read_output", reference="abc")]
    answer = agent_of(anthropic_api, middleware).invoke(GO)["messages"][2]
    assert isinstance(answer, ToolMessage)
    assert "read_output takes ref" in answer.text


@pytest.mark.parametrize("content", [str, lambda text: [{"type": "text", "text": text}]], ids=["text", "blocks"])
def test_observations_in_user_messages_are_masked(anthropic_api, middleware, content):
    agent = agent_of(anthropic_api, middleware)
    plays.check_observations_masked(
        anthropic_api, lambda history: agent.invoke({"messages": [(role, content(text)) for role, text in history]})
    )


def test_the_cache_s_reads_and_writes_are_priced_as_the_provider_reported_them(anthropic_api, config):
    middleware = StubbleMiddleware(config)
    anthropic_api.script = [calling("read_file", path="a.txt"), "Done."]
    agent_of(anthropic_api, middleware, system_prompt=SYSTEM * 20).invoke(GO, thread("priced"))
    calls = [call for each in stored_conversations(config) for call in each.calls()]
    assert [call.cache_write for call in calls] == [request.cache_written for request in anthropic_api.requests]
    assert calls[0].cache_write


def test_a_service_tier_is_priced_with_its_cached_tokens(chat_api, config):
    usage = {"prompt_tokens": 10_000, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 5000}}
    choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
    completion = {"id": "chat", "model": "gpt-5.5", "choices": [choice], "usage": usage, "service_tier": "flex"}
    with upstream(lambda handler: handler.reply(body=completion)) as server:
        model = model_of(chat_api, model="gpt-5.5", base_url=server.origin)
        agent_of(chat_api, StubbleMiddleware(config), model=model).invoke(GO, thread("flex"))
    assert Conversation("flex", config).savings().spent_usd == pytest.approx((5000 + 500) * 2.5 / 1e6)
