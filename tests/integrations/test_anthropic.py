import asyncio
import gzip
import json
from functools import partial

import anthropic
import httpx2
import pytest

from stubble import AnthropicCompaction, Conversation
from stubble.integrations.anthropic import StubbleMiddleware, named
from tests.fakes import FakeAnthropic, Request
from tests.integrations.contract import Contract, Run
from tests.integrations.framework_plays import SYSTEM, run_tool
from tests.integrations.sdk_scripts import Reports, keeps_testing, log
from tests.proxy.wire import MESSAGE, upstream

TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("read_file", "write_file", "run_tests")]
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


async def acreate(messages, /, **request):
    return await messages.create(**request)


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
    history = [{"role": "user", "content": "Go."}]
    while True:
        response = send(**HELLO | {"messages": history, "tools": [*TOOLS, stubble.retrieval_tool()]} | options)
        results = []
        for call in (block for block in response.content if block.type == "tool_use"):
            if call.name == "read_output":
                output = stubble.read_output(response, call.input)
            else:
                output = run_tool(call.name, call.input)
            results.append({"type": "tool_result", "tool_use_id": call.id, "content": output})
        if not results:
            return Run(response.content[-1].text, history)
        history += [{"role": "assistant", "content": response.content}, {"role": "user", "content": results}]


class TestContract(Contract):
    integration = StubbleMiddleware
    apis = ("anthropic_api",)
    sync_ways = (create, stream, raw, unread)
    async_ways = (acreate, astream, aunread)

    def drive(self, stubble, api, way, name):
        options = {"system": SYSTEM, "extra_headers": named(name) if name else {}}
        if way in self.sync_ways:
            return loop(partial(way, self.messages_of(connect(api, stubble))), stubble, **options)
        messages = self.messages_of(connect(api, stubble, anthropic.AsyncAnthropic))
        with asyncio.Runner() as runner:
            return loop(lambda **request: runner.run(way(messages, **request)), stubble, **options)

    def drive_without_stubble(self, stubble, api):
        client = anthropic.Anthropic(base_url=api.base_url, api_key="unused")
        loop(self.messages_of(client).create, stubble, system=SYSTEM)

    def messages_of(self, client):
        return client.messages


class TestBetaContract(TestContract):
    async_ways = ()

    def messages_of(self, client):
        return client.beta.messages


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
    send().close()  # Nothing of this one is read, so it reports nothing.
    assert Conversation("ticket", config).savings().calls == 2


def test_the_agent_goes_on_when_nothing_can_be_stored(anthropic_api, config, reports):
    config.directory.write_text("not a folder")
    anthropic_api.script = keeps_testing(2)
    stubble = StubbleMiddleware(config.replace(offload_over=500), on_report=reports)

    assert loop(connect(anthropic_api, stubble).messages.create, stubble).answer == "Done."
    assert anthropic_api.requests[-1].results[0] == log("0/", 250)
    assert reports.last.warnings


def test_a_stream_that_breaks_off_is_spent(config):
    def answer(handler):
        handler.begin_stream()
        event = {"type": "message_start", "message": MESSAGE}
        handler.chunk(b"event: message_start\ndata: %b\n\n" % json.dumps(event).encode())
        handler.close_connection = True

    stubble = StubbleMiddleware(config)
    with upstream(answer) as server:
        client = anthropic.Anthropic(base_url=server.origin, api_key="unused").with_middleware(stubble)
        with pytest.raises((httpx2.RemoteProtocolError, anthropic.APIConnectionError)):
            list(client.messages.create(**HELLO, stream=True, extra_headers=named("ticket")))
    assert stubble.pool.conversation("ticket").savings().spent_tokens == 10
