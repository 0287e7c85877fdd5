"""Requests that hold a prompt: whose they are, what is sent for them, and what happens when that goes wrong."""

import base64
import json

import anthropic
import openai
import pytest

from stubble import Conversation
from stubble.formats.anthropic import Anthropic
from tests.fakes import Call, FakeAnthropic, FakeGemini, Reply, serve
from tests.loop import comparable, lines_of, refs_in
from tests.proxy.wire import BASH, messages_request, upstream

SESSION = {"x-claude-code-session-id": "session"}
NAMED = {"stubble-conversation": "mine"}


def jwt(**claims):
    return "Bearer e30." + base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=") + ".signature"


def files_in(config):
    return {path: path.read_bytes() for path in config.directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("stream", [False, True])
def test_a_loop_of_the_anthropic_sdk_stays_in_its_budget_and_keeps_its_betas(start, anthropic_api, stream):
    reports = []
    proxy = start(anthropic_api, budget=20_000, on_report=lambda _, report: reports.append(report))
    create = anthropic.Anthropic(base_url=str(proxy.base_url), api_key="key").beta.messages
    anthropic_api.script = lambda _: Reply(thinking="Read on.", calls=[Call("Bash", {"command": "cat log"})])
    request = messages_request(0, betas=["context-management-2025-06-27"], thinking={"type": "adaptive"})
    for number in range(16):
        if stream:
            with create.stream(**request) as events:
                events.until_done()
        else:
            create.create(**request)
        request["messages"] += anthropic_api.turn(anthropic_api.requests[-1].response, [lines_of(2000, f"log{number}")])

    last = anthropic_api.requests[-1]
    assert not anthropic_api.rejections
    assert max(request.tokens for request in anthropic_api.requests) <= 20_000
    assert "masked, ref=" in last.results[0]
    assert {"context-management-2025-06-27"} < last.betas
    assert reports[-1].cache_hit_rate > 0.3


def test_chat_completions_and_responses_are_prepared_and_observed(start, chat_api, responses_api):
    reports, log = [], lines_of(12_000)
    for fake in (chat_api, responses_api):
        fake.script = [Reply(calls=[Call("Bash")]), "Done."]
    chat, responses = (
        openai.OpenAI(base_url=f"{start(fake, on_report=lambda _, r: reports.append(r)).base_url}/v1", api_key="key")
        for fake in (chat_api, responses_api)
    )
    messages = [{"role": "user", "content": "Go."}]
    options = {"model": chat_api.model, "stream": True, "stream_options": {"include_usage": True}}
    list(chat.chat.completions.create(messages=messages, extra_headers=NAMED, **options))
    messages += chat_api.turn(chat_api.requests[0].response, [log])
    list(chat.chat.completions.create(messages=messages, extra_headers=NAMED, **options))

    first = responses.responses.create(model=responses_api.model, input="Go.")
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": log}
    responses.responses.create(model=responses_api.model, input=[result], previous_response_id=first.id)

    for fake, report in ((chat_api, reports[1]), (responses_api, reports[3])):
        assert fake.requests[-1].results[0].startswith("[Bash")
        assert report.cache_hit_rate is not None


def test_gemini_calls_are_prepared_counted_and_observed(start):
    reports, path = [], f"/v1beta/models/{FakeGemini.model}"
    body = {"contents": [{"role": "user", "parts": [{"text": "Go."}]}]}
    with serve(FakeGemini([Reply(thinking="Look.", calls=[Call("Bash")])])) as fake:
        client = start(fake, on_report=lambda _, report: reports.append(report))
        body["contents"] += fake.turn(client.post(f"{path}:generateContent", json=body).json(), [lines_of(12_000)])
        count = client.post(f"{path}:countTokens", json=body).json()["totalTokens"]
        wrapped = {"generateContentRequest": {"model": f"models/{fake.model}", **body}}
        assert client.post(f"{path}:countTokens", json=wrapped).json()["totalTokens"] == count
        assert "Done." in client.post(f"{path}:streamGenerateContent?alt=sse", json=body).text
        client.post(f"{path}:generateContent", json=body)
    assert not fake.rejections
    assert refs_in(fake.requests[1].results[0])
    assert count == fake.requests[1].tokens
    assert reports[2].cache_hit_rate is not None


def test_two_gemini_agents_that_open_alike_and_whose_calls_have_no_ids_stay_apart(start):
    ids, path = set(), f"/v1beta/models/{FakeGemini.model}:generateContent"
    with upstream() as server:
        client = start(server.origin)
        for signature in ("b25l", "dHdv", "b25l"):
            contents = [
                {"role": "user", "parts": [{"text": "Go."}]},
                {"role": "model", "parts": [{"functionCall": {"name": "ls"}, "thoughtSignature": signature}]},
                {"role": "user", "parts": [{"functionResponse": {"name": "ls", "response": {"output": "a"}}}]},
            ]
            ids.add(client.post(path, json={"contents": contents}).headers["stubble-conversation"])
    assert len(ids) == 2


@pytest.mark.parametrize(
    ("one", "other", "is_shared"),
    [
        (SESSION, {"x-claude-code-session-id": "another"}, False),
        (SESSION, SESSION | {"x-claude-code-agent-id": "agent"}, False),
        ({"thread-id": "a", "session-id": "a"}, {"thread-id": "b", "x-codex-parent-thread-id": "a"}, False),
        ({"x-opencode-session-id": "a"}, {"x-opencode-session-id": "b"}, False),
        (SESSION | NAMED, NAMED, True),
        ({"x-api-key": "secret-a"}, {"x-api-key": "secret-a"}, True),
        ({"x-api-key": "secret-a"}, {"x-api-key": "secret-b"}, False),
        (NAMED | {"authorization": "Bearer secret-a"}, NAMED | {"authorization": "Bearer secret-b"}, False),
        *(
            (
                SESSION | login | {"authorization": "Bearer secret-a"},
                SESSION | login | {"authorization": "Bearer b"},
                True,
            )
            for login in ({"anthropic-beta": "oauth-2025-04-20"}, {"chatgpt-account-id": "account"})
        ),
        (NAMED | {"authorization": jwt(sub="a", exp=1)}, NAMED | {"authorization": jwt(sub="a", exp=2)}, True),
        (NAMED | {"authorization": jwt(sub="a")}, NAMED | {"authorization": jwt(sub="b")}, False),
    ],
)
def test_who_shares_a_store(start, config, one, other, is_shared):
    with upstream() as server:
        client = start(server.origin)
        replies = [client.post("/v1/messages", json=messages_request(), headers=headers) for headers in (one, other)]
    ids = [reply.headers["stubble-conversation"] for reply in replies]
    assert (ids[0] == ids[1]) == is_shared
    for conversation_id, sent in zip(ids, server.received, strict=True):
        assert refs_in(sent.body)
        assert Conversation(conversation_id, config).log()
    assert "secret" not in str(ids) + str(files_in(config))


@pytest.mark.parametrize(
    ("headers", "tools"),
    [
        (SESSION | {"x-claude-code-request-class": "auxiliary"}, [BASH]),
        (SESSION, []),
        ({"x-opencode-session-id": "session"}, []),
        ({"thread-id": "title", "x-codex-turn-metadata": '{"thread_source": "thread_title"}'}, [BASH]),
    ],
)
def test_a_side_request_passes_through_and_leaves_no_trace(start, config, headers, tools):
    content = json.dumps(messages_request(0, tools=tools, system=lines_of(5000)), indent=3).encode()
    with upstream() as server:
        start(server.origin).post("/v1/messages", content=content, headers=headers)
    assert server.received[0].content == content
    assert not files_in(config)


def test_a_compaction_gets_the_decisions_so_far_and_a_count_is_of_what_would_be_sent(start, config):
    longer = messages_request(2)
    with upstream() as server:
        client = start(server.origin)
        client.post("/v1/messages", json=messages_request(1), headers=SESSION)
        client.post("/v1/messages", json=longer, headers=SESSION | {"x-claude-code-request-class": "compaction"})
        client.post("/v1/messages/count_tokens", json=longer, headers=SESSION)
        assert len(Conversation("session", config).log()) == 1
        client.post("/v1/messages", json=longer, headers=SESSION)

    first, compaction, count, second = (comparable(each.body["messages"]) for each in server.received)
    assert compaction == first + longer["messages"][len(first) :]
    assert count == second != compaction


def test_codexs_compaction_gets_the_decisions_so_far(start):
    def request(calls):
        items = [{"role": "user", "content": "Go."}]
        for call_id in calls:
            items.append({"type": "function_call", "call_id": call_id, "name": "shell", "arguments": "{}"})
            items.append({"type": "function_call_output", "call_id": call_id, "output": lines_of(12_000, call_id)})
        return {"model": "gpt-6.2-sol", "input": items}

    thread, compaction = {"thread-id": "thread"}, {"x-codex-turn-metadata": '{"request_kind": "compaction"}'}
    with upstream() as server:
        client = start(server.origin)
        client.post("/v1/responses", json=request("a"), headers=thread)
        client.post("/v1/responses", json=request("ab"), headers=thread | compaction)
        client.post("/v1/responses/compact", json=request("ab"), headers=thread)
    (ref,), *later = (refs_in(each.body) for each in server.received)
    assert later == [[ref], [ref]]


def test_a_fork_goes_on_from_its_parents_prompt_and_so_does_a_new_proxy(start):
    with upstream() as server:
        client, headers = start(server.origin), SESSION | {"x-api-key": "key"}
        client.post("/v1/messages", json=messages_request(1), headers=headers)
        client.post("/v1/messages", json=messages_request(2), headers=headers | {"x-claude-code-agent-id": "fork"})
        start(server.origin, offload_over=50_000).post("/v1/messages", json=messages_request(2), headers=headers)
    parent, fork, resumed = (comparable(each.body["messages"]) for each in server.received)
    assert refs_in(parent)
    assert fork[: len(parent)] == resumed[: len(parent)] == parent


def test_too_long_is_followed_by_one_request_that_fits(start):
    with serve(FakeAnthropic(window=20_000)) as fake:
        assert start(fake).post("/v1/messages", json=messages_request(15, 2000)).status_code == 200
    assert (len(fake.rejections), len(fake.requests)) == (1, 1)


def test_a_second_too_long_goes_to_the_client(start):
    error = {"error": {"message": "prompt is too long: 30000 tokens > 20000 maximum"}}
    with upstream(lambda handler: handler.reply(400, error)) as server:
        reply = start(server.origin).post("/v1/messages", json=messages_request(15, 2000))
    assert (reply.status_code, reply.json(), len(server.received)) == (400, error, 2)


def test_a_field_that_the_provider_refuses_is_dropped_but_the_masking_stays(start):
    def answer(handler):
        is_refused = b"prompt_cache_breakpoint" in handler.received.content
        error = {"detail": "Unsupported parameter: prompt_cache_breakpoint"}
        handler.reply(400, error) if is_refused else handler.reply(200, {})

    items = [
        {"role": "developer", "content": [{"type": "input_text", "text": lines_of(5000)}]},
        {"role": "user", "content": "Go."},
        {"type": "function_call", "call_id": "call", "name": "shell", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "call", "output": lines_of(12_000)},
    ]
    with upstream(answer) as server:
        client = start(server.origin)
        for _ in range(2):
            reply = client.post("/v1/responses", json={"model": "gpt-6.2-sol", "input": items}, headers=NAMED)
            assert reply.status_code == 200
    assert [b"prompt_cache_breakpoint" in each.content for each in server.received] == [True, False, False]
    assert all(refs_in(each.body) for each in server.received)


@pytest.mark.parametrize("is_ours", [True, False])
def test_after_any_other_refusal_the_clients_own_bytes_are_sent(start, caplog, is_ours):
    content = json.dumps(messages_request(), indent=1).encode()

    def answer(handler):
        handler.reply() if is_ours and handler.received.content == content else handler.reply(400, b"No.")

    with upstream(answer) as server:
        reply = start(server.origin).post("/v1/messages", content=content)
    assert reply.status_code == 200 if is_ours else (reply.status_code, reply.content) == (400, b"No.")
    assert [each.content == content for each in server.received] == [False, True]
    assert ("sent unchanged" in caplog.text) == is_ours


@pytest.mark.parametrize("status", [401, 429, 529])
def test_an_error_that_is_not_about_the_request_is_not_retried(start, status):
    with upstream(lambda handler: handler.reply(status, b"Later.")) as server:
        reply = start(server.origin).post("/v1/messages", json=messages_request())
    assert (reply.status_code, reply.content, len(server.received)) == (status, b"Later.", 1)


@pytest.mark.parametrize(
    ("content", "headers", "cause"),
    [
        (b'{"messages": [', {}, "JSONDecodeError"),
        (b"[" * 100_000, {}, "RecursionError"),
        (b'{"model": "claude-opus-5-6", "messages": [7]}', {}, "does not fit its format"),
        (b"\x8b", {"content-encoding": "br"}, "'br' is not supported"),
        (json.dumps(messages_request(system=lines_of(9000))).encode(), {}, "5,000"),
    ],
    ids=["cut off", "deep", "wrong shape", "unknown encoding", "cannot fit"],
)
def test_a_request_that_stubble_cannot_handle_goes_out_as_it_came(start, caplog, content, headers, cause):
    with upstream() as server:
        assert start(server.origin, budget=5000).post("/v1/messages", content=content, headers=headers).is_success
    assert [each.content for each in server.received] == [content]
    assert cause in caplog.text


def test_a_fault_in_reading_a_reply_does_not_cost_the_client_the_reply(start, anthropic_api, monkeypatch, caplog):
    monkeypatch.setattr(Anthropic, "usage", lambda self, response: 1 / 0)
    reply = start(anthropic_api).post("/v1/messages", json=messages_request(stream=True))
    assert "message_stop" in reply.text
    assert "ZeroDivisionError" in caplog.text


def test_fields_and_text_that_stubble_does_not_know_arrive_as_they_were(start):
    odd = {"extra_body": {"a": 1}, "extra_headers": {"x-smuggled": "1"}, "novel": ["é\ud83d", 10**30, 0.1]}
    with upstream() as server:
        start(server.origin).post("/v1/messages", content=json.dumps(messages_request(**odd)))
    (sent,) = server.received
    assert refs_in(sent.body)
    assert {name: sent.body[name] for name in odd} == odd
    assert "x-smuggled" not in sent.headers


def test_mode_off_sends_the_clients_bytes_and_stores_nothing(start, config):
    content = json.dumps(messages_request(), indent=1).encode()
    with upstream() as server:
        start(server.origin, mode="off").post("/v1/messages", content=content)
    assert server.received[0].content == content
    assert not files_in(config)
