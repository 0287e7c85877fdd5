import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest
from anthropic.lib.tools import ToolError

from stubble.integrations.anthropic import StubbleMiddleware, named
from tests.fakes import Call, Reply
from tests.integrations.sdk_scripts import HIDDEN, Reports, keeps_testing, log, read_call, reads_back, ref_in

THREADS = pytest.mark.parametrize("thread", [{}, {"thread": False}], ids=["thread", "no thread"])


@anthropic.beta_tool
def run_tests(owner: str = "", lines: int = 5000) -> str:
    return log(owner, lines)


@pytest.fixture
def reports():
    return Reports()


@pytest.fixture
def stubble(config, reports):
    return StubbleMiddleware(config.replace(budget=20_000), on_report=reports)


@pytest.fixture
def client(anthropic_api, stubble):
    return anthropic.Anthropic(base_url=anthropic_api.base_url, api_key="unused", middleware=[stubble])


def runner(client, tools, task="Run the tests.", **options):
    messages = [{"role": "user", "content": task}]
    return client.beta.messages.tool_runner(
        model="claude-opus-5-6", max_tokens=1000, tools=tools, messages=messages, **options
    )


def text(message):
    return message.content[-1].text


@THREADS
@pytest.mark.parametrize("stream", [False, True])
def test_a_huge_result_is_offloaded_and_read_back(anthropic_api, client, stubble, thread, stream):
    anthropic_api.script = reads_back

    last = runner(client, [run_tests, stubble.runnable_tool()], stream=stream, **thread).until_done()

    assert HIDDEN in text(last)
    assert ("thread" in anthropic_api.requests[-1].body) == (not thread)
    assert not anthropic_api.rejections


@THREADS
@pytest.mark.parametrize("stream", [False, True])
def test_async_runners_share_a_client_and_a_tool(anthropic_api, stubble, thread, stream):
    anthropic_api.script = reads_back
    read_output = stubble.async_runnable_tool()

    async def run(client, owner):
        @anthropic.beta_async_tool
        async def run_tests() -> str:
            return log(owner)

        return text(await runner(client, [run_tests, read_output], stream=stream, **thread).until_done())

    async def run_all(owners):
        options = {"base_url": anthropic_api.base_url, "api_key": "unused", "middleware": [stubble]}
        async with anthropic.AsyncAnthropic(**options) as client:
            return await asyncio.gather(*(run(client, owner) for owner in owners))

    # Those with the same log make the very same call.
    owners = ["ann/", "bob/", "ann/", "ann/"]
    assert all(owner + HIDDEN in answer for owner, answer in zip(owners, asyncio.run(run_all(owners)), strict=True))


def test_a_band_is_crossed_without_a_thread(anthropic_api, client, stubble, reports):
    anthropic_api.script = keeps_testing(14)

    runner(client, [run_tests, stubble.runnable_tool()], thread=False).until_done()

    assert reports.edits == {"mask"}
    assert not anthropic_api.rejections


def test_a_thread_is_never_edited(anthropic_api, client, stubble, reports):
    anthropic_api.script = keeps_testing(14)

    runner(client, [run_tests, stubble.runnable_tool()]).until_done()

    assert reports.last.pressure > 1
    assert (len(set(reports.ids)), reports.edits) == (1, set())
    assert not anthropic_api.rejections


def test_a_masked_image_comes_back_as_an_image(anthropic_api, client, stubble):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBO" * 2000}}
    testing = keeps_testing(30)

    @anthropic.beta_tool
    def screenshot() -> list:
        return [{"type": "text", "text": log("page/", 250)}, image]

    def script(request):
        if not request.results:
            return Reply(calls=[Call("screenshot")])
        if "masked, ref=" not in request.results[0]:
            return testing(request)
        was_read = "page/test_100 " in request.results[-1]
        return "Seen." if was_read else Reply(calls=[Call("read_output", {"ref": ref_in(request.results[0])})])

    anthropic_api.script = script
    last = runner(client, [screenshot, run_tests, stubble.runnable_tool()], thread=False).until_done()

    assert text(last) == "Seen."
    assert anthropic_api.requests[-1].body["messages"][-1]["content"][0]["content"][-1] == image


@THREADS
@pytest.mark.parametrize("headers", [{}, named("parent")], ids=["derived", "named"])
def test_a_sub_agent_inside_a_call_is_a_conversation_of_its_own(anthropic_api, client, stubble, thread, headers):
    """The sub-agent opens as its parent did, and makes the very call that its parent has yet to run."""
    read_output = stubble.runnable_tool()
    previews = []

    @anthropic.beta_tool
    def delegate() -> str:
        return text(runner(client, [read_output], **thread).until_done())

    def script(request):
        if "delegate" not in request.tools:
            return request.results[0] if request.results else Reply(calls=[read_call(previews[0])])
        if len(request.results) == 1:
            previews.extend(request.results)
            return Reply(calls=[Call("delegate"), read_call(previews[0])])
        return "Done." if request.results else Reply(calls=[Call("run_tests")])

    anthropic_api.script = script
    runner(client, [run_tests, delegate, read_output], extra_headers=headers, **thread).until_done()

    _, sub_agents, parents = anthropic_api.requests[-1].results
    assert "No output has ref=" in sub_agents
    assert HIDDEN in parents


def test_a_runner_can_be_resumed_in_another_thread_and_context(anthropic_api, client, stubble):
    anthropic_api.script = reads_back
    steps = runner(client, [run_tests, stubble.runnable_tool()])

    with ThreadPoolExecutor() as threads:
        replies = [threads.submit(contextvars.Context().run, next, steps).result() for _ in range(3)]

    assert HIDDEN in text(replies[-1])


def test_equal_calls_that_nothing_tells_apart_are_refused(anthropic_api, client, stubble):
    anthropic_api.script = reads_back
    read_output = stubble.runnable_tool()
    for _ in range(2):
        steps = runner(client, [run_tests, read_output])
        next(steps)
        arguments = next(steps).content[-1].input

    assert HIDDEN in read_output.call(arguments)
    with pytest.raises(ToolError, match="could not be traced"):
        contextvars.Context().run(read_output.call, arguments)


def test_a_call_can_run_while_its_reply_streams(anthropic_api, client, stubble):
    def script(request):
        if len(request.results) == 1:
            return Reply(calls=[read_call(request.results[0]), Call("run_tests", {"lines": 1})])
        return reads_back(request)

    anthropic_api.script = script
    runner(client, [run_tests, stubble.runnable_tool()], stream=True, run_tools_eagerly=True).until_done()

    assert HIDDEN in anthropic_api.requests[-1].results[1]


@pytest.mark.parametrize("stream", [False, True])
def test_references_outlive_the_runners_own_compaction(anthropic_api, client, stubble, stream):
    previews = []

    def script(request):
        if len(anthropic_api.requests) == 0:
            return Reply(calls=[Call("run_tests")])
        if not previews:
            previews.extend(request.results)
            return Reply(calls=[Call("run_tests", {"lines": 1})])
        return request.results[-1] if request.results else Reply(calls=[read_call(previews[0])])

    anthropic_api.script = script
    tools = [run_tests, stubble.runnable_tool()]
    steps = runner(client, tools, thread=False, stream=stream, betas=["compact-2026-09-04"])
    next(steps)
    next(steps)
    steps.compact_before_next_turn()

    assert HIDDEN in text(steps.until_done())
    assert anthropic_api.requests[-1].body["messages"][0]["content"][0]["type"] == "compaction"
