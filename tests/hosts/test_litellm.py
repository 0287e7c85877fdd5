import asyncio
import copy
import gc
import json
import time

import pytest

from stubble import Config, ConfigError
from tests.hosts.routes import TOOLS, route
from tests.integrations import framework_plays as plays
from tests.integrations.contract import Contract, Run
from tests.integrations.sdk_scripts import HIDDEN, Reports, reads_back

litellm = pytest.importorskip("litellm")
from stubble.integrations.litellm import StubbleCallback, named  # noqa: E402

GO = [{"role": "user", "content": "Go."}]


@pytest.fixture
def install(tmp_path):
    made = []

    def install(*, only_as_callback=False, **settings):
        made.append(stubble := StubbleCallback(Config(directory=tmp_path / "store", **settings), on_report=Reports()))
        if only_as_callback:
            litellm.callbacks.append(stubble)
        else:
            stubble.install()
        return stubble

    yield install
    for stubble in made:
        stubble.uninstall()


def sync(**arguments):
    return litellm.completion(**arguments)


def positional(model, messages, **arguments):
    return asyncio.run(litellm.acompletion(model, messages, **arguments))


def asynchronous(**arguments):
    return asyncio.run(litellm.acompletion(**arguments))


def streamed(**arguments):
    return litellm.stream_chunk_builder(list(litellm.completion(**arguments, stream=True)))


def async_streamed(**arguments):
    async def chunks():
        return [chunk async for chunk in await litellm.acompletion(**arguments, stream=True)]

    return litellm.stream_chunk_builder(asyncio.run(chunks()))


def run(stubble, api, call=sync, **arguments):
    history = [{"role": "system", "content": plays.SYSTEM}, *GO]
    arguments = {"tools": [*TOOLS, stubble.tool()], "max_tokens": 1000, **route(api), **arguments}
    while True:
        response = call(messages=history, **arguments)
        history.append(reply := response.choices[0].message)
        if not reply.tool_calls:
            return Run(reply.content, history)
        for each in reply.tool_calls:
            name, given = each.function.name, json.loads(each.function.arguments)
            output = stubble.read_output(response, given) if name == "read_output" else plays.run_tool(name, given)
            history.append({"role": "tool", "tool_call_id": each.id, "content": output})


class TestContract(Contract):
    apis = ("anthropic_api", "chat_api", "bedrock_api")
    sync_ways = (sync, streamed)
    async_ways = (asynchronous, positional, async_streamed)

    @pytest.fixture
    def make(self):
        made = []

        def make(config, **arguments):
            made.append(stubble := StubbleCallback(config, **arguments))
            stubble.install()
            return stubble

        yield make
        for stubble in made:
            stubble.uninstall()

    def drive(self, stubble, api, way, name):
        if api.format == "bedrock" and way in (streamed, async_streamed):
            pytest.skip("The Bedrock fake does not stream.")
        return run(stubble, api, way, extra_headers=named(name) if name else None)

    def drive_without_stubble(self, stubble, api):
        stubble.uninstall()
        run(stubble, api)

    def check_usage_observed(self, api, reports, way):
        if way not in (streamed, async_streamed):  # A stream's usage arrives in the background, at no set time.
            super().check_usage_observed(api, reports, way)


@pytest.mark.parametrize("call", [sync, asynchronous, streamed])
def test_the_usage_corrects_the_estimate(install, anthropic_api, call):
    anthropic_api.characters_per_token = 1.5
    stubble, messages = install(), [{"role": "user", "content": plays.read_file("a.txt") * 5}]
    for _ in range(20):
        call(messages=messages, extra_headers=named("one"), **route(anthropic_api))
        if stubble.on_report.last.tokens == pytest.approx(anthropic_api.requests[-1].tokens, rel=0.05):
            break
        time.sleep(0.05)  # A stream's usage arrives in the background.
    assert 1 < len(stubble.on_report) < 20
    assert set(stubble.on_report.ids) == {"one"}
    assert "stubble-conversation" not in anthropic_api.requests[0].headers


@pytest.mark.parametrize("stream", [False, True])
def test_the_responses_api(install, responses_api, stream):
    responses_api.script, stubble = plays.reads_back, install()
    tools = [{"type": "function", **TOOLS[0]["function"]}, stubble.tool("openai-responses")]
    history = list(GO)
    for _ in range(3):
        response = litellm.responses(input=history, tools=tools, stream=stream, **route(responses_api))
        response = list(response)[-1].response if stream else response
        history += [item.model_dump(exclude_none=True) for item in response.output]
        for call in (item for item in response.output if item.type == "function_call"):
            given = json.loads(call.arguments)
            output = (
                stubble.read_output(response, given) if call.name == "read_output" else plays.run_tool(call.name, given)
            )
            history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    plays.check_read_back(responses_api)


@pytest.mark.parametrize("through", ["router", "fallbacks"])
def test_a_fallback_is_prepared_for_its_own_model(install, chat_api, anthropic_api, through):
    stubble, messages = install(), [{"role": "user", "content": plays.read_file("a.txt") * 5}]
    chat_api.model = "gpt-5.5"
    chat_api.fail_next(401, times=5)
    if through == "router":
        models = [{"model_name": api.format, "litellm_params": route(api)} for api in (chat_api, anthropic_api)]
        router = litellm.Router(models, fallbacks=[{"openai-chat": ["anthropic"]}], num_retries=0)
        router.completion("openai-chat", messages)
    else:
        litellm.completion(messages=messages, fallbacks=[route(anthropic_api)], **route(chat_api))
    assert "prompt_cache_key" in chat_api.failures[0].request.body
    assert anthropic_api.requests[0].cache_written
    assert len(stubble.on_report) == 2


def test_a_provider_that_refuses_the_cache_key_gets_none(install, bedrock_api):
    install()
    arguments = route(bedrock_api) | {"model": "bedrock/converse/us.openai.gpt-5.5", "mock_response": "Fine."}
    assert litellm.completion(messages=GO, **arguments).choices[0].message.content == "Fine."


def test_a_plain_callback_prepares_async_calls_and_warns_of_sync_ones(install, anthropic_api):
    anthropic_api.script, stubble = plays.reads_back, install(only_as_callback=True)
    run(stubble, anthropic_api, asynchronous)
    plays.check_read_back(anthropic_api)
    with pytest.warns(UserWarning, match="install"):
        sync(messages=GO, **route(anthropic_api))


def test_the_callers_arguments_are_not_changed(install, anthropic_api):
    install()
    arguments = {"messages": [{"role": "user", "content": "Go. " * 2000}], "tools": TOOLS, "extra_headers": named("a")}
    before = copy.deepcopy(arguments)
    sync(**arguments, **route(anthropic_api))
    assert anthropic_api.requests[0].cache_written
    assert arguments == before


def test_a_request_that_cannot_fit_raises_litellms_own_error(install, chat_api):
    install(budget=2000)
    with pytest.raises(litellm.ContextWindowExceededError):
        sync(messages=[{"role": "user", "content": "Go on. " * 5000}], **route(chat_api))
    assert not chat_api.requests


def test_an_abandoned_stream_is_forgotten(install, chat_api):
    stubble = install()
    stream = litellm.completion(messages=GO, stream=True, **route(chat_api))
    assert isinstance(stream, litellm.CustomStreamWrapper)
    assert stubble._trips
    del stream
    gc.collect()
    assert not stubble._trips


def test_only_one_is_installed_at_a_time(install):
    before, stubble = litellm.completion, install()
    with pytest.raises(ConfigError, match="already"):
        install()
    stubble.uninstall()
    assert litellm.completion is before
    assert not litellm.callbacks


def test_the_example(anthropic_api, run_example):
    anthropic_api.script = reads_back
    assert HIDDEN in run_example("litellm_sdk.py", anthropic_api)
