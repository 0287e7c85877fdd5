"""A stream is counted once, with whatever it had reported when it ended."""

import asyncio
import json
from contextlib import suppress

import anthropic
import httpx2
import openai
import pytest

from stubble.formats import FORMATS
from stubble.formats.streams import JsonReader
from stubble.integrations.anthropic import StubbleMiddleware
from stubble.integrations.openai import StubbleWrapper, named
from stubble.ledger.feedback import usage_of
from tests.proxy.wire import upstream

HELLO = [{"role": "user", "content": "Hello."}]


def sse(*events):
    return "".join(f"event: {each.get('type', '')}\ndata: {json.dumps(each)}\n\n" for each in events).encode()


def counted(reader, body):
    """Each usage that the reader gives, as its whole input and the part that was read from the cache."""
    snapshots = [each for at in range(0, len(body), 7) for each in reader.feed(body[at : at + 7])]
    usages = filter(None, map(usage_of, [*snapshots, *reader.finish(), *reader.finish()]))
    return [(usage.billed_tokens, usage.cache_read) for usage in usages]


def message_start(**usage):
    message = {"id": "msg", "type": "message", "role": "assistant", "content": [], "usage": usage}
    return {"type": "message_start", "message": message}


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ({"input_tokens": 900}, {"cache_read_input_tokens": 900}, (900, 900)),
        ({"input_tokens": 900}, {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 200}, (900, 600)),
        ({"input_tokens": 900}, {"input_tokens": 300, "cache_read_input_tokens": 600}, (900, 600)),
        ({"input_tokens": 900}, {"input_tokens": 0, "cache_read_input_tokens": 900}, (900, 900)),
        ({"input_tokens": 100}, {"cache_read_input_tokens": 800}, (900, 800)),
        ({"input_tokens": 600, "cache_read_input_tokens": 300}, {"cache_read_input_tokens": 300}, (900, 300)),
        ({"input_tokens": 900}, {"input_tokens": 0, "cache_read_input_tokens": 0}, (900, 0)),
        ({"input_tokens": 0}, {"input_tokens": 900}, (900, 0)),
    ],
)
def test_a_claude_prompt_is_counted_once_however_a_gateway_splits_it(first, last, expected):
    delta = {"type": "message_delta", "usage": last}
    body = sse(message_start(**first), delta, delta, {"type": "message_stop"})
    assert counted(FORMATS["anthropic"].stream_reader(), body) == [expected]


def response_event(kind, tokens):
    usage = tokens and {"input_tokens": tokens, "output_tokens": 1}
    return {"type": f"response.{kind}", "response": {"id": "resp", "output": [], "usage": usage}}


@pytest.mark.parametrize(
    "events",
    [
        [("created", 800), ("in_progress", 800), ("completed", 900)],
        [("created", None), ("completed", 900), ("done", 900)],
        [("created", 900), ("failed", None)],
        [("created", None), ("in_progress", 900)],
    ],
)
def test_a_responses_stream_is_counted_once_with_its_last_usage(events):
    body = sse(*(response_event(*each) for each in events))
    assert counted(FORMATS["openai-responses"].stream_reader(), body) == [(900, 0)]


def chat_chunk(tokens=None):
    usage = tokens and {"prompt_tokens": tokens, "completion_tokens": 1}
    return {"id": "chat", "choices": [{"index": 0, "delta": {"content": "Hi"}}], "usage": usage}


def test_a_last_line_with_no_end_is_read():
    assert counted(FORMATS["openai-chat"].stream_reader(), sse(chat_chunk(), chat_chunk(900)).rstrip()) == [(900, 0)]


@pytest.mark.parametrize(("cut_off", "tokens"), [(0, 900), (1, 900), (70, 800)])
def test_gemini_s_array_is_counted_as_far_as_it_came(cut_off, tokens):
    usages = [{"promptTokenCount": 800}, {"promptTokenCount": 900}, {"trafficType": "ON_DEMAND"}]
    chunks = ",\r\n".join(json.dumps({"usageMetadata": usage}, indent=1) for usage in usages)
    body = f"[{chunks}\n]".encode()
    assert counted(JsonReader(), body[: len(body) - cut_off]) == [(tokens, 0)]


def streaming(*events, breaks=False):
    def answer(handler):
        handler.begin_stream()
        with suppress(OSError):
            for event in events:
                handler.chunk(sse(event))
            if not breaks:
                handler.chunk(b"")
        handler.close_connection = True

    return upstream(answer)


def opened(api, config, origin, *, is_async=False):
    """The integration, and a stream from the SDK."""
    options = {"stream": True, "extra_headers": named("ticket")}
    if api == "anthropic":
        stubble, kind = StubbleMiddleware(config), anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        client = kind(base_url=origin, api_key="unused").with_middleware(stubble)
        return stubble, client.messages.create(model="claude-opus-5-6", max_tokens=9, messages=HELLO, **options)
    stubble, kind = StubbleWrapper(config), openai.AsyncOpenAI if is_async else openai.OpenAI
    client = stubble.wrap(kind(base_url=origin, api_key="unused"))
    if api == "chat":
        return stubble, client.chat.completions.create(model="gpt-5.5", messages=HELLO, **options)
    return stubble, client.responses.create(model="gpt-5.5", input=HELLO, **options)


FIRST_EVENTS = {
    "anthropic": message_start(input_tokens=900, output_tokens=1),
    "chat": chat_chunk(900),
    "responses": response_event("created", 900),
}


@pytest.mark.parametrize("api", FIRST_EVENTS)
def test_a_stream_that_breaks_off_counts_what_it_reported(config, api):
    with streaming(FIRST_EVENTS[api], breaks=True) as server:
        stubble, stream = opened(api, config, server.origin)
        with pytest.raises((httpx2.RemoteProtocolError, anthropic.APIConnectionError, openai.APIConnectionError)):
            list(stream)
    assert stubble.pool.conversation("ticket").savings().spent_tokens == 900


@pytest.mark.parametrize("api", FIRST_EVENTS)
def test_a_stream_that_its_owner_closes_early_counts_what_it_reported(config, api):
    async def read_one_event(origin):
        _, opening = opened(api, config, origin, is_async=True)
        async with await opening as stream:
            async for _ in stream:
                break

    with streaming(FIRST_EVENTS[api]) as server:
        stubble, stream = opened(api, config, server.origin)
        with stream:
            for _ in stream:
                break
        assert stubble.pool.conversation("ticket").savings().spent_tokens == 900
        asyncio.run(read_one_event(server.origin))
    assert stubble.pool.conversation("ticket").savings().spent_tokens == 1800


@pytest.mark.parametrize(("tokens", "warnings"), [(None, 1), (900, 0)])
def test_a_chat_stream_with_no_usage_names_the_option_once(config, caplog, tokens, warnings):
    with streaming(chat_chunk(tokens)) as server:
        client = StubbleWrapper(config).wrap(openai.OpenAI(base_url=server.origin, api_key="unused"))
        for _ in range(2):
            list(client.chat.completions.create(model="gpt-5.5", messages=HELLO, stream=True, extra_headers=named("a")))
    assert caplog.text.count("include_usage") == warnings
