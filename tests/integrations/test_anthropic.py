import asyncio
import gzip
import json
import threading
from functools import partial

import anthropic
import httpx2
import pytest

from stubble import AnthropicCompaction
from stubble.integrations.anthropic import StubbleMiddleware, named
from tests.fakes import FakeAnthropic, Request
from tests.integrations.sdk_scripts import HIDDEN, Reports, keeps_testing, log, reads_back

RUN_TESTS = {"name": "run_tests", "input_schema": {"type": "object"}}
HELLO = {"model": "claude-opus-5-6", "max_tokens": 1000, "messages": [{"role": "user", "content": "Hello."}]}
CHAT = [{"role": ("user", "assistant")[n % 2], "content": log(f"{n}/", 100)} for n in range(21)]


def create(messages, /, **request):
    return messages.create(**request)


def stream(messages, /, **request):
    with messages.stream(**request) as events:
        return events.get_final_message()


def raw(messages, /, **request):
    return messages.with_raw_response.create(**request).parse()


def unread(messages, /, **request):
    with messages.with_streaming_response.create(**request) as response:
        return response.parse()


async def astream(messages, /, **request):
    async with messages.stream(**request) as events:
        return await events.get_final_message()


async def aunread(messages, /, **request):
    async with messages.with_streaming_response.create(**request) as response:
        return await response.parse()


@pytest.fixture
def reports():
    return Reports()


@pytest.fixture(params=["sync", "async"])
def ways(request):
    """Gives a sync or an async client's class, and a way to wait for its calls."""
    with asyncio.Runner() as runner:
        yield (
            (anthropic.Anthropic, lambda done: done)
            if request.param == "sync"
            else (anthropic.AsyncAnthropic, runner.run)
        )


def connect(api, stubble, kind=anthropic.Anthropic, **options):
    return kind(base_url=api.base_url, api_key="unused", middleware=[stubble], **options)


def loop(send, stubble, **options):
    history = [{"role": "user", "content": "Run the tests."}]
    while True:
        response = send(**HELLO | {"messages": history, "tools": [RUN_TESTS, stubble.retrieval_tool()]} | options)
        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": stubble.read_output(response, call.input)
                if call.name == "read_output"
                else log(**call.input),
            }
            for call in response.content
            if call.type == "tool_use"
        ]
        if not results:
            return response.content[-1].text
        history += [{"role": "assistant", "content": response.content}, {"role": "user", "content": results}]


def assert_read_back_and_observed_once(answer, api, reports):
    _, second, third = api.requests
    assert HIDDEN in answer
    assert third.cache_read == second.tokens
    assert reports.last.cache_hit_rate == second.cache_read / second.tokens
    assert len(reports) == 3
    assert not api.rejections


@pytest.mark.parametrize("beta", [False, True])
@pytest.mark.parametrize("send", [create, stream, raw, unread])
def test_a_huge_result_is_offloaded_and_read_back(anthropic_api, config, reports, send, beta):
    anthropic_api.script = reads_back
    stubble = StubbleMiddleware(config, on_report=reports)
    client = connect(anthropic_api, stubble)

    answer = loop(partial(send, client.beta.messages if beta else client.messages), stubble)

    assert_read_back_and_observed_once(answer, anthropic_api, reports)


@pytest.mark.parametrize("send", [create, astream, aunread])
def test_an_async_client_does_the_same_without_touching_the_store_on_its_loop(anthropic_api, config, reports, send):
    anthropic_api.script = reads_back
    threads = set()

    def clock():  # Read by each step that prepares a request or links a response.
        threads.add(threading.current_thread())
        return anthropic_api.clock()

    stubble = StubbleMiddleware(config, on_report=reports, clock=clock)
    messages = connect(anthropic_api, stubble, anthropic.AsyncAnthropic).messages
    with asyncio.Runner() as runner:
        answer = loop(lambda **request: runner.run(send(messages, **request)), stubble)

    assert_read_back_and_observed_once(answer, anthropic_api, reports)
    assert threads
    assert threading.current_thread() not in threads


def test_a_band_is_crossed_and_the_callers_betas_are_kept(anthropic_api, config, reports):
    anthropic_api.script = keeps_testing(14)
    stubble = StubbleMiddleware(config.replace(budget=20_000), on_report=reports)

    loop(connect(anthropic_api, stubble).beta.messages.create, stubble, betas=["own-beta"])

    last = anthropic_api.requests[-1]
    assert reports.edits == {"mask"}
    assert "| masked, ref=" in last.results[0]
    assert last.betas == {"own-beta", "thinking-binding-controls-2026-08-01"}
    assert not anthropic_api.rejections


def test_server_side_clearing_reaches_the_body_of_a_call_that_is_not_beta(anthropic_api, config):
    stubble = StubbleMiddleware(config.replace(clearing="server"))

    connect(anthropic_api, stubble, default_headers={"Anthropic-Beta": "own-beta"}).messages.create(**HELLO)

    (request,) = anthropic_api.requests
    assert request.body["context_management"]["edits"]
    assert request.betas == {"own-beta", "context-management-2025-06-27"}


def test_a_retry_is_sent_unchanged_and_not_reported_again(anthropic_api, config, reports, ways):
    kind, wait = ways
    anthropic_api.fail_next(529, times=2)
    stubble = StubbleMiddleware(config, on_report=reports)

    response = wait(connect(anthropic_api, stubble, kind).messages.create(**HELLO, system=log(lines=300)))

    assert [failure.request.body for failure in anthropic_api.failures] == [anthropic_api.requests[0].body] * 2
    assert reports.ids == [stubble.conversation_of(response).id]


@pytest.mark.parametrize("streams", [False, True])
def test_a_prompt_that_was_too_long_is_shrunk_and_sent_again(anthropic_api, config, ways, streams):
    kind, wait = ways
    anthropic_api.script, anthropic_api.window = keeps_testing(10), 14_000
    stubble = StubbleMiddleware(config)
    messages = connect(anthropic_api, stubble, kind).messages
    send = create if not streams else stream if kind is anthropic.Anthropic else astream

    assert loop(lambda **request: wait(send(messages, **request)), stubble) == "Done."
    assert len(anthropic_api.rejections) == 1


@pytest.mark.parametrize(("message", "attempts"), [("prompt is too long", 2), ("No.", 1)])
def test_a_refusal_that_stands_reaches_the_caller(anthropic_api, config, ways, message, attempts):
    kind, wait = ways
    anthropic_api.fail_next(400, times=3, message=message)
    request = HELLO | {"messages": CHAT}

    with pytest.raises(anthropic.BadRequestError):
        wait(connect(anthropic_api, StubbleMiddleware(config), kind).messages.create(**request))

    assert len(anthropic_api.failures) == attempts


def test_other_endpoints_pass_through(anthropic_api, config, reports, ways):
    kind, wait = ways
    anthropic_api.route = "/v1/messages/count_tokens"
    anthropic_api.fail_next(400)
    client = connect(anthropic_api, StubbleMiddleware(config, on_report=reports), kind)
    request = {"model": HELLO["model"], "messages": HELLO["messages"], "system": log(lines=300)}

    with pytest.raises(anthropic.BadRequestError):
        wait(client.messages.count_tokens(**request, extra_headers=named("ticket")))

    assert anthropic_api.failures[0].request.body == request
    assert "stubble-conversation" not in anthropic_api.failures[0].request.headers
    assert not reports
    assert not config.directory.exists()


def test_a_summariser_on_the_same_middleware_is_no_part_of_the_conversation(anthropic_api, config, reports, ways):
    kind, wait = ways

    def summarize(instructions, transcript):
        response = client.messages.create(**HELLO)
        return text_of(response) if kind is anthropic.AsyncAnthropic else response.content[0].text

    async def text_of(response):
        return (await response).content[0].text

    anthropic_api.script = ["They talked."]
    stubble = StubbleMiddleware(config.replace(budget=8000), on_report=reports, summarizer=summarize)
    client = connect(anthropic_api, stubble, kind)

    wait(client.messages.create(**HELLO | {"messages": CHAT}))

    summary, reply = anthropic_api.requests
    assert summary.body == HELLO
    assert "They talked." in json.dumps(reply.body)
    assert (len(reports), reports.edits) == (1, {"compact"})


def test_anthropics_compaction_takes_a_streaming_request(anthropic_api, config, reports):
    plain = anthropic.Anthropic(base_url=anthropic_api.base_url, api_key="unused")
    stubble = StubbleMiddleware(config.replace(budget=8000), on_report=reports, summarizer=AnthropicCompaction(plain))

    stream(plain.with_middleware(stubble).messages, **HELLO | {"messages": CHAT})

    assert anthropic_api.requests[-1].body["messages"][0]["content"][0]["type"] == "compaction"
    assert not anthropic_api.rejections


def test_a_compressed_stream_in_small_pieces_is_observed_as_it_is_read(config, reports):
    fake, pieces_read = FakeAnthropic(lambda request: log(lines=300)), []

    def trickle(body):
        for start in range(0, len(body), 7):
            pieces_read.append(start / len(body))
            yield body[start : start + 7]

    def respond(sent):
        request = Request(json.loads(sent.content), dict(sent.headers))
        events = fake.events(request, fake.receive(request))
        body = "".join(f"event: {event['type']}\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)
        headers = {"content-type": "text/event-stream", "content-encoding": "gzip"}
        return httpx2.Response(200, headers=headers, content=trickle(gzip.compress(body.encode())))

    fake.base_url = "http://127.0.0.1"
    in_process = httpx2.Client(transport=httpx2.MockTransport(respond))
    client = connect(fake, StubbleMiddleware(config, on_report=reports), http_client=in_process)
    send = partial(client.messages.create, **HELLO, stream=True, extra_headers=named("ticket"))

    with send() as abandoned:
        assert next(abandoned).type == "message_start"
    assert pieces_read[-1] < 0.5
    assert [event.delta.text for event in send() if event.type == "content_block_delta"] == [log(lines=300)]
    assert reports.last.cache_hit_rate is None
    send().close()
    assert reports.last.cache_hit_rate == 0


def test_the_agent_goes_on_when_nothing_can_be_stored(anthropic_api, config, reports):
    config.directory.write_text("not a folder")
    anthropic_api.script = keeps_testing(2)
    stubble = StubbleMiddleware(config.replace(offload_over=500), on_report=reports)

    assert loop(connect(anthropic_api, stubble).messages.create, stubble) == "Done."
    assert anthropic_api.requests[-1].results[0] == log("0/", 250)
    assert reports.last.warnings
