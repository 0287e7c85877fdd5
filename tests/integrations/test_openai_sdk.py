import asyncio
import json
from functools import partial

import httpx2
import openai
import pytest
from pydantic import BaseModel

from stubble import ConfigError
from stubble.integrations.openai import StubbleWrapper, named
from tests.fakes import Call, Reply
from tests.integrations.contract import Contract, Run
from tests.integrations.framework_plays import SYSTEM, run_tool
from tests.integrations.sdk_scripts import HIDDEN, Reports, log, reads_back, ref_in

OPENING = {"role": "user", "content": "Go."}
TOOLS = [
    {"name": name, "parameters": {"type": "object"}, "strict": True}
    for name in ("read_file", "write_file", "run_tests")
]


class Chat:
    fixture = "chat_api"
    final = "get_final_completion"

    def __init__(self):
        self.stream_options = {"stream_options": {"include_usage": True}}

    def resource(self, client):
        return client.chat.completions

    def request(self, stubble, history):
        tools = [*({"type": "function", "function": tool} for tool in TOOLS), stubble.chat_tool(strict=True)]
        return {"model": "gpt-5.6-sol", "tools": tools, "messages": history}

    def turn(self, response, run):
        message = response.choices[0].message
        calls = message.tool_calls or ()
        results = [{"role": "tool", "tool_call_id": call.id, "content": run(call.function)} for call in calls]
        return [message], results, message.content


class Responses:
    fixture = "responses_api"
    final = "get_final_response"

    def __init__(self):
        self.stream_options = {}

    def resource(self, client):
        return client.responses

    def request(self, stubble, history):
        tools = [*({"type": "function", **tool} for tool in TOOLS), stubble.responses_tool()]
        return {"model": "gpt-6.2-sol", "tools": tools, "input": history}

    def turn(self, response, run):
        calls = [item for item in response.output if item.type == "function_call"]
        results = [{"type": "function_call_output", "call_id": call.call_id, "output": run(call)} for call in calls]
        return response.output, results, response.output_text


@pytest.fixture(params=[Chat, Responses])
def wire(request):
    return request.param()


@pytest.fixture
def api(request, wire):
    return request.getfixturevalue(wire.fixture)


@pytest.fixture
def reports():
    return Reports()


@pytest.fixture
def stubble(config, reports):
    return StubbleWrapper(config, on_report=reports)


def connect(api, stubble, kind=openai.OpenAI):
    return stubble.wrap(kind(base_url=api.base_url, api_key="unused"))


def create(wire, client, **request):
    return wire.resource(client).create(**request)


def parse(wire, client, **request):
    return wire.resource(client).parse(**request)


def stream(wire, client, **request):
    with wire.resource(client).stream(**request, **wire.stream_options) as events:
        return getattr(events, wire.final)()


def raw(wire, client, **request):
    return wire.resource(client.with_raw_response).create(**request).parse()


def unread(wire, client, **request):
    with wire.resource(client.with_options(timeout=30).with_streaming_response).create(**request) as response:
        return response.parse()


async def acreate(wire, client, **request):
    return await wire.resource(client).create(**request)


async def aparse(wire, client, **request):
    return await wire.resource(client).parse(**request)


async def astream(wire, client, **request):
    async with wire.resource(client).stream(**request, **wire.stream_options) as events:
        return await getattr(events, wire.final)()


def answer_call(stubble, response, call):
    if call.name == "read_output":
        return stubble.read_output(response, call.arguments)
    return run_tool(call.name, json.loads(call.arguments))


def loop(wire, send, stubble, opening=(OPENING,)):
    history = list(opening)
    while True:
        response = send(**wire.request(stubble, history))
        reply, results, text = wire.turn(response, partial(answer_call, stubble, response))
        if not results:
            return Run(text, history)
        history += [*reply, *results]


class TestContract(Contract):
    integration = StubbleWrapper
    apis = ("responses_api", "chat_api")
    sync_ways = (create, parse, stream, raw, unread)
    async_ways = (acreate, aparse, astream)

    def drive(self, stubble, api, way, name):
        headers = named(name) if name else {}
        if way in self.sync_ways:
            return self.loop(stubble, api, partial(way, client=connect(api, stubble), extra_headers=headers))
        send = partial(way, client=connect(api, stubble, openai.AsyncOpenAI), extra_headers=headers)
        with asyncio.Runner() as runner:
            return self.loop(stubble, api, lambda wire, **request: runner.run(send(wire, **request)))

    def drive_without_stubble(self, stubble, api):
        self.loop(stubble, api, partial(create, client=openai.OpenAI(base_url=api.base_url, api_key="unused")))

    def loop(self, stubble, api, send):
        wire = Chat() if api.format == "openai-chat" else Responses()
        return loop(wire, partial(send, wire), stubble, [{"role": "system", "content": SYSTEM}, OPENING])


def test_a_refusal_within_a_stream_shrinks_the_callers_next_try(stubble, reports):
    refusal = {"type": "error", "error": {"code": "context_length_exceeded", "message": "Too long."}}
    refuse = httpx2.MockTransport(
        lambda _: httpx2.Response(200, content=iter([f"data: {json.dumps(refusal)}\n\n".encode()]))
    )
    in_process = {"base_url": "http://127.0.0.1", "http_client": httpx2.Client(transport=refuse)}
    client = stubble.wrap(openai.OpenAI(api_key="unused", **in_process))
    chat = [{"role": ("user", "assistant")[n % 2], "content": log(f"{n}/", 100)} for n in range(21)]

    for _ in range(2):
        with pytest.raises(openai.APIError, match="Too long"):
            list(client.responses.create(model="gpt-6.2-sol", input=chat, stream=True))

    assert [report.edited for _, report in reports] == [False, True]


def test_a_chat_stream_without_usage_is_left_without(chat_api, stubble, reports):
    client = connect(chat_api, stubble)

    chunks = list(client.chat.completions.create(model=chat_api.model, messages=[OPENING], stream=True))

    assert all(chunk.choices for chunk in chunks)
    assert stubble.conversation_of(chunks[0]).id == reports.ids[0]


def test_a_retry_is_not_prepared_again_and_another_error_is_not_retried(wire, api, stubble, reports):
    api.fail_next(500)
    api.fail_next(400, times=2)

    with pytest.raises(openai.BadRequestError):
        create(wire, connect(api, stubble), **wire.request(stubble, [OPENING]))

    assert (len(api.failures), len(reports)) == (2, 1)


def test_a_name_is_the_id_and_is_not_sent_on(wire, api, stubble, reports):
    client, request = (
        connect(api, stubble).with_options(default_headers=named("client's")),
        wire.request(stubble, [OPENING]),
    )

    create(wire, client, **request)
    create(wire, client, **request, extra_headers={"Stubble-Conversation": "call's", "x-own": "kept"})

    assert reports.ids == ["client's", "call's"]
    assert api.requests[1].headers["x-own"] == "kept"
    assert not any("stubble-conversation" in request.headers for request in api.requests)


def test_the_callers_extra_body_wins(wire, api, stubble):
    extra_body = {"prompt_cache_key": "own", "tools": openai.omit}

    create(wire, connect(api, stubble), **wire.request(stubble, [OPENING]), extra_body=extra_body)

    assert api.requests[0].body["prompt_cache_key"] == "own"
    assert "tools" not in api.requests[0].body


def test_a_timestamp_in_the_system_message_makes_no_new_conversation(chat_api, stubble, reports):
    chat_api.script = reads_back
    client = connect(chat_api, stubble)

    def send(messages, **request):
        now = {"role": "system", "content": f"It is 12:0{len(messages)}."}
        return client.chat.completions.create(messages=[now, *messages], **request)

    loop(Chat(), send, stubble)

    assert reports.ids[1] == reports.ids[2]


def test_a_strict_call_and_a_structured_answer_are_parsed(chat_api, stubble):
    class Finding(BaseModel):
        line: str

    def script(request):
        if len(request.results) != 1:
            return json.dumps({"line": request.results[-1]}) if request.results else reads_back(request)
        nulls = dict.fromkeys(request.body["tools"][-1]["function"]["parameters"]["required"])
        return Reply(calls=[Call("read_output", nulls | {"ref": ref_in(request.results[0]), "lines": "1234"})])

    chat_api.script = script
    send = partial(connect(chat_api, stubble).chat.completions.parse, response_format=Finding)

    assert HIDDEN in Finding.model_validate_json(loop(Chat(), send, stubble).answer).line


@pytest.mark.parametrize("held_by", ["previous_response_id", "conversation"])
@pytest.mark.parametrize("send", [create, stream])
def test_history_on_the_server_is_offloaded_across_restarts(responses_api, config, reports, held_by, send):
    responses_api.script = reads_back
    wire, new, held = Responses(), "Run the tests.", {"conversation": "conv_1"} if held_by == "conversation" else {}
    while new:
        stubble = StubbleWrapper(config, on_report=reports)
        response = send(wire, connect(responses_api, stubble), **wire.request(stubble, new), **held)
        _, new, answer = wire.turn(response, partial(answer_call, StubbleWrapper(config), response))
        held = held if held_by == "conversation" else {held_by: response.id}

    assert HIDDEN in answer
    assert len(set(reports.ids)) == 1
    assert not responses_api.rejections


def test_users_who_open_alike_cannot_read_each_others_outputs(responses_api, stubble):
    responses_api.script = reads_back
    wire, client = Responses(), connect(responses_api, stubble)
    firsts = {user: create(wire, client, **wire.request(stubble, "Hello.")) for user in ("ann/", "bob/")}

    def second(user):
        _, results, _ = wire.turn(firsts[user], lambda call: log(user))
        return create(wire, client, **wire.request(stubble, results), previous_response_id=firsts[user].id)

    ann, bob = second("ann/"), second("bob/")

    assert f"ann/{HIDDEN}" in asyncio.run(stubble.aread_output(ann, ann.output[-1].arguments))
    assert "No output has ref=" in stubble.read_output(bob, ann.output[-1].arguments)


def test_other_endpoints_and_the_original_client_are_left_alone(responses_api, stubble, reports):
    responses_api.route = "/v1/responses(?:/input_tokens)?"
    original = openai.OpenAI(base_url=responses_api.base_url, api_key="unused")
    request = {"model": responses_api.model, "input": "Hello."}

    stubble.wrap(original).responses.input_tokens.count(**request)
    original.responses.create(**request)

    assert [each.body for each in responses_api.requests] == [request, request]
    assert not reports


def test_a_client_cannot_be_wrapped_twice(chat_api, stubble):
    with pytest.raises(ConfigError, match="already wrapped"):
        stubble.wrap(connect(chat_api, stubble))
