"""Logs of requests, in each wire format and as each kind of logger writes them."""

import json
from dataclasses import replace

import pytest

from stubble import Config
from stubble.formats import FORMATS
from stubble.formats.logged import Head
from stubble.replay import ReplayError, Stubble, compare, wire
from tests.replay.recordings import agent_run, message, messages_of, read, script_of, stamp, text, write_lines

SQL = {"name": "run_sql", "description": "Run a query.", "input_schema": {"type": "object"}}
HOUR = {"type": "ephemeral", "ttl": "1h"}


def episode(format="anthropic", owner="ann", sizes=(3, 900, 5, 900)):
    """An agent that runs a query for each size. One of 900 rows is offloaded."""
    uses = [
        ("run_sql", {"page": page}, "\n".join(f"{owner}-{page}-{row}, paid, {row * 37 % 991}" for row in range(size)))
        for page, size in enumerate(sizes)
    ]
    run = agent_run(uses, format)
    run.calls[-1].reply = [FORMATS[format].text_message("assistant", "Done.")]
    return replace(run, head=wire.head(format, Head(["Be brief."], [SQL])))


def traffic(transcript):
    """Each call's request and response."""
    history = []
    for call in transcript.calls:
        history += call.added
        yield (
            wire.request(transcript, call.model, history),
            wire.response(transcript.format, call.reply, prompt=0, output=0),
        )
        history += call.reply


def requests(transcript):
    return [request for request, _ in traffic(transcript)]


FORMS = {
    "messages": lambda run: [messages_of(run)],
    "one request with the last reply": lambda run: [wire.request(run, run.calls[0].model, messages_of(run))],
    "the last request and its response": lambda run: FORMS["pairs"](run)[-1:],
    "requests": requests,
    "newest first": lambda run: requests(run)[::-1],
    "a list of requests": lambda run: [requests(run)],
    "pairs": lambda run: [{"request": request, "response": response} for request, response in traffic(run)],
    "responses within": lambda run: [{**request, "response": response} for request, response in traffic(run)],
    "responses between": lambda run: [each for pair in traffic(run) for each in pair],
    "bodies as text": lambda run: [
        {"request": {"url": "/", "body": json.dumps(request)}, "response": {"body": json.dumps(response)}}
        for request, response in traffic(run)
    ],
    "invocation log": lambda run: [
        {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}}
        for request, response in traffic(run)
    ],
    "retries": lambda run: [*requests(run)[:3], {"error": {"message": "Overloaded"}}, *requests(run)[2:]],
    "a gap": lambda run: [*requests(run)[:2], *requests(run)[3:]],
}


@pytest.fixture
def read_log(tmp_path):
    def read_log(lines):
        transcripts, warnings = read(write_lines(tmp_path / "log.jsonl", lines))
        assert warnings == []
        return transcripts

    return read_log


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("format", FORMATS)
def test_every_form_gives_the_same_calls(read_log, format, form):
    run = episode(format)
    (transcript,) = read_log(FORMS[form](run))
    assert transcript.format == format
    assert [call.added for call in transcript.calls] == [call.added for call in run.calls]
    assert [call.reply for call in transcript.calls[:-1]] == [call.reply for call in run.calls[:-1]]
    if form != "messages":
        assert (transcript.head, transcript.calls[0].model) == (run.head, run.calls[0].model)


@pytest.mark.parametrize("form", ["messages", "requests"])
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_offloads(read_log, format, form):
    config = Config(offload_over=2000)
    (transcript,) = read_log(FORMS[form](episode(format)))
    result = compare(script_of(transcript, config), Stubble(transcript, config))
    assert (result.with_stubble.calls, result.with_stubble.offloaded) == (5, 2)
    assert result.with_stubble.input_cost_usd < result.without_stubble.input_cost_usd / 2


def test_bedrock_is_billed_as_anthropic_is(read_log):
    def bills(format):
        run = episode(format, sizes=[80] * 6)
        sized = replace(run, calls=[replace(c, recorded_prompt=9000 + 3000 * n) for n, c in enumerate(run.calls)])
        result = compare(script_of(sized), Stubble(sized, Config()))
        assert result.with_stubble.cache_read_tokens
        return result.without_stubble.input_cost_usd, result.with_stubble.input_cost_usd

    assert bills("bedrock") == pytest.approx(bills("anthropic"), rel=0.02)


def test_users_who_open_alike_and_take_turns_are_told_apart(read_log):
    runs = [episode(owner=owner) for owner in ("ann", "bob", "cy")]
    lines = [request for turn in zip(*map(requests, runs), strict=True) for request in turn]
    assert [messages_of(each)[:-1] for each in read_log(lines)] == [messages_of(run)[:-1] for run in runs]


def test_whole_conversations_that_make_the_same_calls_stay_apart(read_log):
    thanks = message("anthropic", "user", "Thanks.")
    lines = [{"messages": [*messages_of(episode(owner=owner)), thanks]} for owner in ("ann", "bob", "cy")]
    assert [len(each.calls) for each in read_log(lines)] == [5, 5, 5]


def sliding(messages, number):
    return [messages[0], *messages[1:][-4:]]


def with_the_time(messages, number):
    return [{"role": "system", "content": f"It is 10:0{number}."}, *messages]


def masking_by_itself(messages, number):
    return [{**each, "content": "(gone)"} if each["role"] == "tool" else each for each in messages[:-1]] + messages[-1:]


@pytest.mark.parametrize("host", [sliding, with_the_time, masking_by_itself])
def test_a_host_that_rewrites_its_history_is_billed_once_for_what_it_sent(read_log, host):
    sent = [host(each["messages"], number) for number, each in enumerate(requests(episode("openai-chat")))]
    (transcript,) = read_log([{"messages": messages} for messages in sent])
    assert (len(transcript.calls), transcript.calls[-1].restarts, transcript.calls[-1].added) == (5, True, sent[-1])


def test_a_rewind_stays_in_its_conversation(read_log):
    lines = requests(episode())
    other_way = {**lines[2], "messages": [*lines[2]["messages"][:-2], *messages_of(episode(owner="bob"))[5:7]]}
    (transcript,) = read_log([*lines, other_way])
    assert [call.restarts for call in transcript.calls] == [False] * 5 + [True]


def test_worked_examples_in_a_log_are_not_calls(read_log):
    shown = [message("anthropic", role, "An example.") for role in ("user", "assistant")]
    (transcript,) = read_log([{"messages": [*shown, *each["messages"]]} for each in requests(episode())])
    assert len(transcript.calls) == 5


def test_a_marker_that_moves_does_not_break_the_conversation(read_log):
    lines = requests(episode())
    lines[0]["messages"] = [{"role": "user", "content": [text("Tidy the project.")]}]
    for line in lines:
        *earlier, last = line["messages"]
        line["messages"] = [*earlier, {**last, "content": [{**last["content"][0], "cache_control": HOUR}]}]
    (transcript,) = read_log(lines)
    assert (transcript.marked_ttl, any(call.restarts for call in transcript.calls)) == ("1h", False)
    assert "cache_control" not in json.dumps(messages_of(transcript))


@pytest.mark.parametrize("format", FORMATS)
def test_times_and_usage_are_kept_whatever_the_order_of_the_lines(read_log, format):
    run = episode(format, sizes=[3, 3])
    lines = [
        {
            "timestamp": stamp(400 * n),
            "request": request,
            "response": wire.response(format, run.calls[n].reply, prompt=5000 + n, output=7, read=4000),
        }
        for n, request in enumerate(requests(run))
    ]
    first, second, third = read_log([lines[1], lines[2], lines[0]])[0].calls
    assert (second.at - first.at, third.at - first.at) == (400, 800)
    assert (third.recorded_prompt, third.recorded_output, third.recorded_cache.read) == (5002, 7, 4000)


def test_malformed_usage_is_named_and_its_call_still_counts(tmp_path):
    lines = FORMS["pairs"](episode("openai-chat"))
    lines[1]["response"]["usage"]["prompt_tokens"] = "n/a"
    (transcript,), (warning,) = read(write_lines(tmp_path / "log.jsonl", lines))
    assert (len(transcript.calls), "log.jsonl:2: prompt_tokens" in warning) == (5, True)


def test_one_time_for_a_whole_conversation_is_no_pace(read_log):
    (transcript,) = read_log([{"timestamp": stamp(0), "messages": messages_of(episode())}])
    assert [call.at for call in transcript.calls] == [0, 10, 20, 30, 40]


def test_a_history_that_the_provider_held_is_put_together_again(tmp_path):
    run = episode("openai-responses")
    lines = [
        {
            "request": {"model": call.model, "input": call.added, "previous_response_id": n and f"resp_{n - 1}"},
            "response": {"id": f"resp_{n}", "output": call.reply},
        }
        for n, call in enumerate(run.calls)
    ]
    (transcript,), (warning,) = read(write_lines(tmp_path / "log.jsonl", lines))
    assert (messages_of(transcript), "the provider held the history" in warning) == (messages_of(run), True)
    with pytest.raises(ReplayError, match="'resp_0', which was not logged"):
        read(write_lines(tmp_path / "log.jsonl", [line["request"] for line in lines]))


@pytest.mark.parametrize("format", FORMATS)
def test_a_log_with_a_file_for_each_request_is_joined_whatever_their_names(tmp_path, format):
    runs = [episode(format, owner) for owner in ("ann", "bob")]
    for number, (request, response) in enumerate(each for run in runs for each in traffic(run)):
        (tmp_path / f"{number * 7 % 11}.json").write_text(json.dumps({"request": request, "response": response}))
    write_lines(tmp_path / "whole.json", [messages_of(episode(format, "cy", sizes=(3,)))])
    transcripts, warnings = read(tmp_path)
    assert (sorted(len(each.calls) for each in transcripts), warnings) == ([2, 5, 5], [])
    assert all(messages_of(run) in map(messages_of, transcripts) for run in runs)


@pytest.mark.parametrize(
    ("format", "model", "usage", "terms"),
    [
        ("anthropic", "claude-opus-5-6", {"inference_geo": "us"}, {}),
        ("openai-chat", "gpt-6.2-sol", {}, {"service_tier": "flex"}),
        ("openai-responses", "gpt-6.2-sol", {}, {"service_tier": "flex"}),
    ],
)
def test_what_was_really_paid_goes_by_the_terms_of_the_response(tmp_path, format, model, usage, terms):
    request, _ = next(traffic(episode(format)))
    response = wire.response(format, episode(format).calls[-1].reply, prompt=5000, output=10)

    def paid(response):
        line = {"request": request | {"model": model}, "response": response}
        (transcript,), _ = read(write_lines(tmp_path / "log.jsonl", [line]))
        return script_of(transcript).paid[0].dollars

    on_terms = response | terms | {"usage": response["usage"] | usage}
    assert paid(on_terms) / paid(response) == pytest.approx(1.1 if usage else 0.5)


USER, DONE = ({"role": role, "content": "Hello."} for role in ("user", "assistant"))
CHAT_CALL, CHAT_RESULT = wire.exchange("openai-chat", "a", "run_sql", {}, "3 rows")
NOT_UNDERSTOOD = {
    "the AI SDK's messages": (
        [
            {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "a", "toolName": "run_sql"}]},
            {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "a", "output": {"value": "3 rows"}}]},
        ],
        "message 2: 'tool-call' is not a call",
    ),
    "the AI SDK's UI messages": (
        [{"role": "assistant", "parts": [{"type": "tool-run_sql", "toolCallId": "a", "output": "3 rows"}]}],
        "'toolCallId' is not a call",
    ),
    "OpenTelemetry": ([{"role": "assistant", "parts": [{"type": "tool_call", "id": "a"}]}], "'tool_call' is not"),
    "pydantic-ai": ([{"kind": "response", "parts": [{"part_kind": "tool-call", "tool_call_id": "a"}]}], "tool_call_id"),
    "LangChain": ([{"type": "ai", "content": "", "tool_calls": [{"name": "run_sql", "id": "a"}]}], "'tool_calls'"),
    "a field in another case": ([{**DONE, "toolCalls": [{"id": "a"}]}, USER], "'toolCalls' is not a call"),
    "a result of an unknown part": (
        [CHAT_CALL, {**CHAT_RESULT, "content": [{"type": "json", "value": [1]}]}],
        "message 3: a tool's result holds no text",
    ),
    "results as a user's words": ([CHAT_CALL, USER], "only 0 of its 1 tool calls have a result"),
    "results of other calls": ([CHAT_CALL, {**CHAT_RESULT, "tool_call_id": "b"}], "1 of its 1 tool results answer no"),
}


@pytest.mark.parametrize("is_one_a_line", [False, True])
@pytest.mark.parametrize("kind", NOT_UNDERSTOOD)
def test_calls_or_results_that_are_not_understood_are_refused(tmp_path, kind, is_one_a_line):
    middle, cause = NOT_UNDERSTOOD[kind]
    messages = [USER, *middle, DONE]
    with pytest.raises(ReplayError, match=rf"log\.jsonl.*{cause}.*record = true"):
        read(write_lines(tmp_path / "log.jsonl", messages if is_one_a_line else [messages]))


def test_the_providers_own_tools_are_understood(read_log):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    failure = {"type": "web_search_tool_result", "tool_use_id": "s", "content": {"error_code": "unavailable"}}
    asking, found = wire.exchange("anthropic", "a", "find", {}, [{"type": "tool_reference", "tool_name": "run_sql"}])
    messages = [USER, {"role": "assistant", "content": [search, failure]}, USER, asking, found, DONE]
    assert len(read_log([messages])[0].calls) == 3
