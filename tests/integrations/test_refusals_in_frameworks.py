"""A call that a person refuses through a framework's own approvals is called refused, and its reason stays."""

import asyncio

import agents
import pydantic_ai
import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stubble.integrations.langchain import StubbleMiddleware
from stubble.integrations.openai_agents import StubbleFilter
from stubble.integrations.pydantic_ai import StubbleCapability
from tests.integrations import test_langchain, test_openai_agents, test_pydantic_ai
from tests.integrations.framework_plays import calling, read_file, talking, write_file
from tests.steering import texts_in

REASON = "The auditors still need that file."


def in_langchain(api, config):
    approval = HumanInTheLoopMiddleware({"write_file": True})
    agent = test_langchain.agent_of(api, approval, StubbleMiddleware(config), checkpointer=InMemorySaver())
    thread = test_langchain.thread("shop")
    agent.invoke(test_langchain.GO, thread)
    agent.invoke(Command(resume={"decisions": [{"type": "reject", "message": REASON}]}), thread)
    return REASON


def in_pydantic_ai(api, config):
    tools = [read_file, pydantic_ai.Tool(write_file, requires_approval=True)]
    agent = test_pydantic_ai.agent_of(api, StubbleCapability(config), tools=tools)
    paused = test_pydantic_ai.run(agent, output_type=[str, pydantic_ai.DeferredToolRequests])
    denials = {call.tool_call_id: pydantic_ai.ToolDenied(REASON) for call in paused.output.approvals}
    decisions = pydantic_ai.DeferredToolResults(approvals=denials)
    test_pydantic_ai.run(agent, None, message_history=paused.all_messages(), deferred_tool_results=decisions)
    return REASON


def in_openai_agents(api, config, reason=None):
    agents.set_tracing_disabled(True)
    stubble = StubbleFilter(config)
    agent = test_openai_agents.agent_of(test_openai_agents.model_of(api), stubble)
    agent.tools[1] = agents.function_tool(write_file, needs_approval=True)
    settings = {"run_config": stubble.run_config(), "hooks": stubble, "max_turns": 20}

    async def play():
        paused = await agents.Runner.run(agent, "Go.", **settings)
        state = paused.to_state()
        state.reject(paused.interruptions[0], rejection_message=reason)
        await agents.Runner.run(agent, state, **settings)

    asyncio.run(play())
    return reason or "Tool execution was not approved."


def note_after_refusal(api, config, play, **more):
    api.script = [calling("write_file", path="audit.txt", content="Nothing to see."), *talking(), *talking(), "Done."]
    reason = play(api, config.replace(budget=24_000), **more)
    assert not api.rejections
    [note] = [text for text in texts_in(api.requests[-1].body) if "removed to make room | " in text]
    assert reason in note
    assert "Nothing to see." not in note
    return note


@pytest.mark.parametrize("play", [in_langchain, in_pydantic_ai, in_openai_agents])
def test_a_refusal_outlasts_a_cut(responses_api, config, play):
    assert "'audit.txt', refused by the user" in note_after_refusal(responses_api, config, play)


def test_an_app_s_own_words_of_refusal_are_quoted_as_the_tool_s_answer(responses_api, config):
    assert f"'audit.txt', answered '{REASON}'" in note_after_refusal(
        responses_api, config, in_openai_agents, reason=REASON
    )
