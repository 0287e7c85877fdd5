import anthropic
import pytest

from tests.fakes import Call, FakeAnthropic, Rejected, Reply

LOOK = Reply("Looking.", thinking="The files first.", calls=[Call("ls", {"path": "."})])
MARKER = {"cache_control": {"type": "ephemeral"}}
HOUR_MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
DROP = {
    "thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
    "betas": ["thinking-binding-controls-2026-08-01"],
}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "ls", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "README.md"}
SYSTEM = {"role": "system", "content": "Be brief."}


def text(words="Hello", **fields):
    return {"type": "text", "text": words, **fields}


def user(*blocks):
    return {"role": "user", "content": list(blocks or [text()])}


def ask(*messages, **fields):
    return {"model": "claude-opus-5-6", "max_tokens": 100, "messages": list(messages or [user()]), **fields}


def explore(fake, exchanges):
    fake.script = lambda _: LOOK
    history = [user()]
    for _ in range(exchanges):
        history += fake.turn(fake.send(ask(*history)), ["README.md " * 30])
    return history


@pytest.fixture
def client(anthropic_api):
    with anthropic.Anthropic(base_url=anthropic_api.base_url, api_key="unused") as client:
        yield client


def test_a_streamed_reply_can_be_sent_back_as_sdk_objects(anthropic_api, client):
    anthropic_api.script = [LOOK, "One file."]
    with client.messages.stream(**ask()) as stream:
        reply = stream.get_final_message()
    assert reply.content[-1].input == {"path": "."}
    answer = user(RESULT | {"tool_use_id": reply.content[-1].id})
    request = ask(user(), {"role": "assistant", "content": reply.content}, answer, SYSTEM)

    assert client.messages.create(**request).content[0].text == "One file."
    anthropic_api.send(request)
    over_http, in_process = anthropic_api.requests[1:]
    assert over_http.body == in_process.body
    assert over_http.results == ["README.md"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (ask(user(), CALL, user()), "without `tool_result`"),
        (ask(user(), CALL, user(text(), RESULT)), "without `tool_result`"),
        (ask(user(RESULT)), "unexpected `tool_use_id`"),
        (ask(user(), CALL, user(RESULT), CALL, user(RESULT)), "must be unique"),
        (ask(user(text(""))), "non-empty"),
        (ask(user(), SYSTEM, user()), "must follow"),
        (ask(user(), SYSTEM, model="claude-sonnet-5"), "not supported"),
        (ask(user(*[text(**MARKER)] * 4), **MARKER), "Found 5"),
        (ask(user(text(**MARKER), text(**HOUR_MARKER))), "must not come after"),
        (ask(user(), CALL, user(RESULT | {"content": [text(**MARKER)]})), "within `tool_result"),
        (ask(user(text(prompt_cache_breakpoint={"mode": "explicit"}))), "Extra inputs"),
        (ask(extra_body={"prompt_cache_key": "a"}), "Extra inputs"),
        (ask(thinking=DROP["thinking"]), "block_binding"),
        (ask(context_management={"edits": [{"type": "clear_tool_uses_20250919"}]}), "needs the beta"),
        (ask(user(text("a" * 3_003))), "prompt is too long: 1001 tokens > 1000 maximum"),
    ],
)
def test_bad_requests_are_rejected(anthropic_api, client, arguments, complaint):
    anthropic_api.window = 1_000
    with pytest.raises(anthropic.BadRequestError, match=complaint):
        client.beta.messages.create(**arguments)
    assert (len(anthropic_api.requests), len(anthropic_api.rejections)) == (0, 1)


def test_the_sdk_retries_planned_failures(anthropic_api, client):
    anthropic_api.fail_next(529, times=2)
    assert client.messages.create(**ask()).stop_reason == "end_turn"
    assert [failure.status for failure in anthropic_api.failures] == [529, 529]


@pytest.mark.parametrize(("added", "seconds", "read"), [(19, 299, 1_000), (20, 0, 0), (1, 300, 0)])
def test_a_cache_entry_is_found_only_nearby_and_in_time(clock, added, seconds, read):
    fake, opening = FakeAnthropic(clock=clock), text("a" * 3_000)
    assert fake.send(ask(user(opening), **MARKER))["usage"]["cache_creation_input_tokens"] == 1_000
    clock.advance(seconds)
    assert fake.send(ask(user(opening, *[text()] * added), **MARKER))["usage"]["cache_read_input_tokens"] == read


def test_an_edit_invalidates_later_thinking_but_not_what_is_thought_afterwards():
    fake = FakeAnthropic()
    history = explore(fake, 3)
    history[4]["content"][0]["content"] = "masked"
    with pytest.raises(Rejected, match=r"messages\.5\.content\.0: .* bound to a different conversation"):
        fake.send(ask(*history))

    for _ in range(2):
        response = fake.send(ask(*history, **DROP))
        assert [dropped["path"] for dropped in response["input_transformations"]] == ["messages.5.content.0"]
        history += fake.turn(response, ["more"])


def test_thinking_may_be_stripped_from_either_end_but_not_from_the_middle():
    fake = FakeAnthropic()
    history = explore(fake, 3)

    def stripped(index):
        return ask(*history[:index], history[index] | {"content": history[index]["content"][1:]}, *history[index + 1 :])

    fake.send(stripped(1))
    fake.send(stripped(5))
    with pytest.raises(Rejected, match="bound to a different conversation"):
        fake.send(stripped(3))


def test_the_server_clears_old_results_and_keeps_thinking(anthropic_api, client):
    edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 100}}
    request = ask(*explore(anthropic_api, 5), context_management={"edits": [edit]})
    response = client.beta.messages.create(**request, betas=["context-management-2025-06-27"])
    assert response.context_management.applied_edits[0].cleared_tool_uses == 2


def test_a_signed_summary_stands_in_for_its_messages_only_if_first_and_unchanged(anthropic_api, client):
    history, betas = explore(anthropic_api, 3), ["compact-2026-09-04"]
    with client.beta.messages.stream(**ask(*history[:3]), compaction={"type": "summarize"}, betas=betas) as stream:
        response = stream.get_final_message()
    assert (response.stop_reason, response.usage.iterations[0].type) == ("compaction", "compaction")
    summary = {"role": "assistant", "content": [response.content[0].to_dict()]}

    anthropic_api.send(ask(summary, *history[3:], betas=betas))
    with pytest.raises(Rejected, match="must come first"):
        anthropic_api.send(ask(user(), summary, *history[3:], betas=betas))
    summary["content"][0]["content"] += " And more."
    with pytest.raises(Rejected, match="Invalid `signature`"):
        anthropic_api.send(ask(summary, *history[3:], betas=betas))


def test_compaction_at_a_trigger_hides_what_came_before():
    fake = FakeAnthropic([LOOK])
    edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 50_000}}
    settings = {"context_management": {"edits": [edit]}, "betas": ["compact-2026-01-12"]}
    opening = user(text("a" * 200_000))
    response = fake.send(ask(opening, **settings))
    assert response["content"][0]["type"] == "compaction"
    assert fake.send(ask(opening, *fake.turn(response, ["ok"]), **settings))["usage"]["input_tokens"] < 100


def test_the_tool_runner_continues_a_thread(anthropic_api, client):
    @anthropic.beta_tool
    def ls(path: str) -> str:
        """List a folder."""
        return "README.md"

    anthropic_api.script = [LOOK, LOOK, "Two looks."]
    assert client.beta.messages.tool_runner(**ask(), tools=[ls]).until_done().content[0].text == "Two looks."
    last = anthropic_api.requests[-1]
    assert (len(last.body["messages"]), last.tools, last.results) == (1, ["ls"], ["README.md"] * 2)
