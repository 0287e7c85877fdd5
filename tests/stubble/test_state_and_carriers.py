"""A cut may take talk but never state, and whatever carries text or bytes is counted and can be made to fit."""

import base64
import json
import random

import pytest

from offload import MemoryBackend
from stubble import Config, Conversation
from stubble.formats import FORMATS
from tests.fakes import Call
from tests.host import Host, Summarizer
from tests.loop import comparable, content_key, dumped, image_part, lines_of, reachable_text, text_part, user_message

TEXT = lines_of(3000, "carried")


def prepared(format, messages, config=None, **fields):
    """The conversation, and what it makes of a request that no fake could check."""
    host = Host(config or Config(), format, **fields)
    host.rewrite_history([*host.history, *messages])
    return host.conversation, host.conversation.prepare(host.request(), format)


@pytest.mark.parametrize("side", ["reply", "input"])
@pytest.mark.parametrize("habit", [{"thinks": True}, {"feed_back": True}, {"timestamp": "task"}], ids=str)
def test_an_unknown_item_outlasts_every_cut(format, side, habit):
    host = Host(Config(budget=6000), format, summarizer=Summarizer(), **habit)
    host.chat(1200)
    host.read(100)
    names = [host.add_state(side)]
    host.chat(100)
    names.append(host.add_state(side))
    while host.summarizer.calls < 2:
        host.chat(1500)
    sent = dumped(host.prepared.request)
    assert all(name in sent for name in names)
    assert "said0 " not in sent


def test_a_loaded_tool_does_not_make_a_changing_system_prompt_repeat_the_summary():
    summarizer = Summarizer()
    conversation = Conversation("search", Config(budget=6000), summarizer=summarizer, backend=MemoryBackend())
    items = [
        user_message("openai-responses", "Find a tool."),
        {"type": "tool_search_call", "call_id": "search", "arguments": {}},
        {"type": "tool_search_output", "call_id": "search", "tools": [{"type": "function", "name": "weigh"}]},
    ]
    for n in range(12):
        items += [
            {"role": "assistant", "content": lines_of(700 if n < 9 else 10, n)},
            {"role": "user", "content": "And?"},
        ]
        request = {"model": "gpt-6.2-sol", "input": [{"role": "developer", "content": f"Minute {n}."}, *items]}
        request["tools"] = [conversation.retrieval_tool("openai-responses")]
        assert '"weigh"' in dumped(conversation.prepare(request, "openai-responses").request)
    assert summarizer.calls == 1


def test_an_unknown_part_of_a_responses_message_is_state():
    message = {"role": "user", "content": [{"type": "input_hologram"}]}
    assert FORMATS["openai-responses"].read(message).holds_state


def assistant(**fields):
    return {"role": "assistant", "content": "Done.", **fields}


CARRIERS = {
    "plain reasoning": ("openai-chat", assistant(reasoning_content=TEXT)),
    "a vendor's field": ("openai-chat", assistant(provider_specific_fields={"notes": [TEXT]})),
    "a refusal": ("openai-chat", assistant(content=None, refusal=TEXT)),
    "an old-style call": ("openai-chat", assistant(function_call={"name": "note", "arguments": json.dumps([TEXT])})),
    "open reasoning": (
        "openai-responses",
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": TEXT}]},
    ),
    "a server's search": ("openai-responses", {"type": "file_search_call", "id": "fs", "results": [{"text": TEXT}]}),
    "a server's program": ("openai-responses", {"type": "code_interpreter_call", "id": "ci", "code": TEXT}),
    "cited text": ("bedrock", {"role": "assistant", "content": [{"citationsContent": {"content": [{"text": TEXT}]}}]}),
    "a program's output": ("gemini", {"role": "model", "parts": [{"codeExecutionResult": {"output": TEXT}}]}),
    "a fetched page": (
        "anthropic",
        assistant(
            content=[
                {"type": "server_tool_use", "id": "fetch", "name": "web_fetch", "input": {}},
                {"type": "web_fetch_tool_result", "tool_use_id": "fetch", "content": {"content": TEXT}},
            ]
        ),
    ),
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_text_in_any_carrier_is_counted_and_can_be_read_back_once_it_has_gone(carrier):
    format, message = CARRIERS[carrier]
    later = [
        user_message(format, "And?"),
        FORMATS[format].text_message("assistant", "No."),
        user_message(format, "So?"),
    ]
    assert prepared(format, [message, *later])[1].report.tokens > 2000
    conversation, small = prepared(format, [message, *later], Config(budget=2000))
    assert "carried line 70 " not in dumped(small.request)
    assert "carried line 70 " in reachable_text(conversation, small.request)


def test_old_style_functions_are_counted():
    functions = [{"name": "note", "description": TEXT, "parameters": {}}]
    assert prepared("openai-chat", [], functions=functions)[1].report.tokens > 2000


def picture(format, seed, size=30_000):
    return image_part(format, random.Random(seed).randbytes(size))


def size_in_bytes(request):
    return len(json.dumps(request, default=lambda data: base64.b64encode(data).decode()))


def test_pictures_in_the_user_s_messages_are_kept_within_the_limit_on_bytes(format, monkeypatch):
    monkeypatch.setattr(FORMATS[format], "max_request_bytes", 250_000)
    host = Host(Config(), format)
    for n in range(10):
        host.chat(20)
        parts = [text_part(format, f"Picture {n}."), picture(format, n)]
        host.history[-1] = user_message(format, parts)
        if n:
            sent = host.prepared.request
            assert size_in_bytes(sent) <= 250_000
            assert picture(format, n - 1) in comparable(sent[host.key][-1][content_key(format)])
    assert 0 < len(host.edits) <= 2


def add_to_last_result(host, part):
    message = host.history[-1]
    if host.format == "gemini":
        message["parts"][0]["functionResponse"]["parts"] = [part]
    elif host.format == "bedrock":
        message["content"][0]["toolResult"]["content"].append(part)
    else:
        holder, key = (message, "output") if "output" in message else (message["content"][0], "content")
        holder[key] = [text_part(host.format, holder[key]), part]


with_pictures_in_results = pytest.mark.parametrize("format", ["anthropic", "openai-responses", "bedrock", "gemini"])


@with_pictures_in_results
def test_screenshots_are_masked_to_keep_within_the_limit_on_bytes(format, monkeypatch):
    monkeypatch.setattr(FORMATS[format], "max_request_bytes", 350_000)
    host = Host(Config(), format)
    for n in range(12):
        host.use("screenshot", {"display": n}, "Taken.")
        assert size_in_bytes(host.prepared.request) <= 350_000
        add_to_last_result(host, picture(format, n))
    assert [edit.kind for edit in host.edits] == ["mask"]
    first = base64.b64encode(random.Random(0).randbytes(30_000)).decode()
    assert first in host.conversation.original(host.edits[0].refs[0])


@with_pictures_in_results
def test_what_the_provider_counts_for_a_picture_leaves_the_estimate_with_it(format):
    host = Host(Config(budget=20_000), format)
    host.read(300)
    add_to_last_result(host, picture(format, 0, 600))
    host.misreports = [12]
    host.read(300)
    assert host.read(300).edited
    host.restart()
    report = host.read(300)
    assert not report.edited
    assert report.tokens == pytest.approx(host.tokens, rel=0.25)


def test_pictures_in_a_chat_result_make_way_when_the_latest_exchange_cannot_fit():
    call = {"id": "shots", "type": "function", "function": {"name": "screenshots", "arguments": "{}"}}
    pictures = [picture("openai-chat", n, 600) for n in range(8)]
    result = {"role": "tool", "tool_call_id": "shots", "content": pictures}
    conversation, small = prepared("openai-chat", [assistant(tool_calls=[call]), result], Config(budget=5000))
    assert small.report.tokens < 5000
    assert all(each["image_url"]["url"] in reachable_text(conversation, small.request) for each in pictures)


@pytest.mark.parametrize("format", ["anthropic", "openai-responses"])
def test_a_result_that_only_a_program_sees_is_neither_counted_nor_changed(format):
    if format == "anthropic":
        caller = {"type": "code_execution_20260120", "tool_id": "run"}
        program = {"type": "server_tool_use", "id": "run", "name": "code_execution", "input": {"code": "weigh()"}}
        call = {"type": "tool_use", "id": "rows", "name": "weigh", "input": {}, "caller": caller}
        result = {"type": "tool_result", "tool_use_id": "rows", "content": TEXT}
        messages = [assistant(content=[program, call]), user_message(format, [result])]
    else:
        ids = {"call_id": "rows", "caller": {"type": "program", "caller_id": "run"}}
        call = {"type": "function_call", "name": "weigh", "arguments": "{}", **ids}
        messages = [call, {"type": "function_call_output", "output": TEXT, **ids}]
    _, small = prepared(format, messages, Config(budget=2000, offload_over=500))
    assert small.request["messages" if format == "anthropic" else "input"][1:] == messages


@pytest.mark.parametrize("repeats", [False, True])
def test_more_results_at_once_than_the_store_has_files_can_all_be_read_back(format, repeats):
    host = Host(Config(offload_over=500, max_files=3), format)
    host.read(300, "shared")
    results = [f"{lines_of(300, 'shared')}\nPart {n}." if repeats else lines_of(900, n) for n in range(8)]
    host.parallel([Call("Read", {"file_path": f"part{n}"}) for n in range(8)], results)
    refs = host.ask().offloaded
    host.restart()
    assert sorted(map(host.conversation.original, refs)) == sorted(results)
