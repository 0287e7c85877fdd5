import asyncio

import pytest
from agents import (
    Agent,
    Model,
    ModelResponse,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from agents.models.chatcmpl_converter import Converter
from agents.run_config import ModelInputData
from openai import AsyncOpenAI
from openai.types.chat import ChatCompletion

from stubble.integrations.openai_agents import StubbleFilter
from tests.integrations import framework_plays as plays
from tests.integrations.contract import Contract, Run
from tests.integrations.framework_plays import BUDGET, NEEDLE, calling, read_file, write_file
from tests.integrations.sdk_scripts import ref_in


class ClaudeBehindAGateway(Model):
    """Sends Claude's thinking back, as the SDK's model for LiteLLM does."""

    model = "anthropic/claude-opus-5-6"

    def __init__(self, api):
        self.api = api

    async def get_response(self, system_instructions, input, tools, **_):
        messages = Converter.items_to_messages(input, model=self.model, preserve_thinking_blocks=True)
        request = {"model": self.model, "messages": messages, "tools": list(map(Converter.tool_to_openai, tools))}
        response = ChatCompletion.model_validate(self.api.send(request))
        output = Converter.message_to_output_items(response.choices[0].message, {"model": self.model})
        return ModelResponse(output, Usage(requests=1, input_tokens=response.usage.prompt_tokens), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


@pytest.fixture(autouse=True)
def _no_tracing():
    set_tracing_disabled(True)


@pytest.fixture
def stubble(config):
    return StubbleFilter(config.replace(budget=BUDGET))


def model_of(api, name=None):
    kind = OpenAIChatCompletionsModel if api.format == "openai-chat" else OpenAIResponsesModel
    return kind(name or api.model, AsyncOpenAI(base_url=api.base_url, api_key="unused", max_retries=0))


def agent_of(model, stubble):
    tools = [function_tool(read_file), function_tool(write_file), stubble.tool]
    return Agent("Worker", instructions=plays.SYSTEM, model=model, tools=tools)


def run(model, stubble, base=None, prompt="Go.", **settings):
    settings |= {"run_config": stubble.run_config(base), "hooks": stubble, "max_turns": 20}
    return asyncio.run(Runner.run(agent_of(model, stubble), prompt, **settings))


async def streamed(agent, prompt, **settings):
    # The SDK asks for a chat stream's usage by itself only from OpenAI's own address.
    agent.model_settings = ModelSettings(include_usage=True)
    result = Runner.run_streamed(agent, prompt, **settings)
    async for _ in result.stream_events():
        pass
    return result


class TestContract(Contract):
    integration = StubbleFilter
    apis = ("responses_api", "chat_api")
    async_ways = (Runner.run, streamed)
    retries = False

    def drive(self, stubble, api, way, name):
        agent = agent_of(model_of(api), stubble)
        settings = {"run_config": stubble.run_config(RunConfig(group_id=name)), "hooks": stubble, "max_turns": 20}
        result = asyncio.run(way(agent, "Go.", **settings))
        return Run(result.final_output, result.to_input_list())

    def drive_without_stubble(self, stubble, api):
        asyncio.run(Runner.run(agent_of(model_of(api), stubble), "Go."))


@pytest.mark.parametrize("script", [plays.reading_files, plays.writing_files, plays.talking])
def test_claudes_invalid_thinking_is_stripped(chat_api, stubble, script):
    chat_api.script = script()
    assert run(ClaudeBehindAGateway(chat_api), stubble).final_output == "Done."
    assert "thinking_blocks" in str(chat_api.requests[1].body)
    assert "ref=" in str(chat_api.requests[-1].body)
    assert max(request.tokens for request in chat_api.requests) <= BUDGET


@pytest.mark.parametrize(("name", "is_marked"), [("gpt-5.6-sol", True), ("gpt-4o", False)])
def test_breakpoints_follow_the_model_of_the_run(responses_api, stubble, name, is_marked):
    responses_api.script = plays.reading_files()
    run("gpt-6.2-sol", stubble, RunConfig(model=model_of(responses_api, name)))
    assert any("prompt_cache_breakpoint" in str(request.body) for request in responses_api.requests) == is_marked


def test_the_callers_filter_runs_first(responses_api, stubble):
    def be_brief(data):
        return ModelInputData(data.model_data.input, "Be brief.")

    responses_api.script = plays.reads_back
    run(model_of(responses_api), stubble, RunConfig(call_model_input_filter=be_brief))
    plays.check_read_back(responses_api)
    assert responses_api.requests[-1].body["instructions"] == "Be brief."


def test_runs_at_the_same_time_read_only_their_own_outputs(responses_api, stubble):
    def script(request):
        if "Pry." not in str(request.body):
            return plays.reads_back(request)
        return request.results[0] if request.results else calling("read_output", ref=ref, grep="vault")

    async def both():
        agent, shared = agent_of(model_of(responses_api), stubble), stubble.run_config()
        return await asyncio.gather(*(Runner.run(agent, prompt, run_config=shared) for prompt in ("Go.", "Pry.")))

    responses_api.script = script
    run(model_of(responses_api), stubble)
    ref = ref_in(responses_api.requests[-1].results[0])
    owner, other = asyncio.run(both())
    assert NEEDLE in owner.to_input_list()[-2]["output"]
    assert ref in other.final_output
    assert NEEDLE not in other.final_output


def test_a_session_keeps_its_stubs(responses_api, stubble, tmp_path):
    responses_api.script = plays.reading_files()
    session = SQLiteSession("ann", tmp_path / "session.db")
    for prompt in ("Go.", "And now?"):
        run(model_of(responses_api), stubble, prompt=prompt, session=session)
    session.close()
    before, after = responses_api.requests[-2:]
    assert after.results == before.results
    assert after.cache_read >= 0.9 * before.tokens


@pytest.mark.parametrize("group_id", ["ann", None])
def test_history_on_the_server_is_offloaded_and_read_back(responses_api, stubble, group_id):
    def script(request):
        if len(request.results) == 2:
            return calling("read_output", ref=ref_in(request.results[0]), grep="vault")
        return {0: calling("read_file", path="huge.log"), 1: calling("read_file", path="tiny")}.get(
            len(request.results), "Done."
        )

    responses_api.script = script
    run(model_of(responses_api), stubble, RunConfig(group_id=group_id), auto_previous_response_id=True)
    last = responses_api.requests[-1]
    assert len(last.body["input"]) == 1
    assert NEEDLE in last.results[2]


def test_the_hooks_observe_usage(responses_api, stubble):
    responses_api.script = plays.reading_files()
    run(model_of(responses_api), stubble, RunConfig(group_id="ann"))
    report = (
        stubble.conversation("ann").prepare({"model": responses_api.model, "input": "Hi"}, "openai-responses").report
    )
    read, sent = (sum(getattr(each, name) for each in responses_api.requests) for name in ("cache_read", "tokens"))
    assert report.cache_hit_rate == pytest.approx(read / sent)
