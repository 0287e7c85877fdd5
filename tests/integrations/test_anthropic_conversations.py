"""One middleware, many conversations."""

import itertools

import anthropic
import pytest

from stubble import ConfigError, Conversation, InvalidRequest
from stubble.integrations.anthropic import StubbleMiddleware, named
from tests.fakes import Call, Reply
from tests.integrations.sdk_scripts import HIDDEN, Reports, log, reads_back, ref_in

OPENING = [{"role": "user", "content": "Run the tests."}]


@pytest.fixture
def reports():
    return Reports()


@pytest.fixture
def start(anthropic_api, config, reports):
    """Starts a process anew: gives its middleware, and a function that sends a history."""

    def start(config=config):
        stubble = StubbleMiddleware(config, on_report=reports)
        client = anthropic.Anthropic(base_url=anthropic_api.base_url, api_key="unused", middleware=[stubble])
        request = {"model": anthropic_api.model, "max_tokens": 1000, "tools": [stubble.retrieval_tool()]}
        return stubble, lambda history, **more: client.beta.messages.create(**request | more, messages=history)

    anthropic_api.script = reads_back
    return start


def answered(history, response, text):
    result = {"type": "tool_result", "tool_use_id": response.content[-1].id, "content": text}
    return [*history, {"role": "assistant", "content": response.content}, {"role": "user", "content": [result]}]


@pytest.mark.parametrize(
    "greeting", [[], [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hi!"}]]
)
def test_users_who_open_alike_cannot_read_each_others_outputs(start, greeting):
    stubble, send = start()
    opening = [*greeting, *OPENING]
    firsts = {user: send(opening) for user in ("ann/", "bob/")}
    ann, bob = (send(answered(opening, first, log(user))) for user, first in firsts.items())

    assert f"ann/{HIDDEN}" in stubble.read_output(ann, ann.content[-1].input)
    assert f"bob/{HIDDEN}" in stubble.read_output(bob, bob.content[-1].input)
    assert "No output has ref=" in stubble.read_output(bob, ann.content[-1].input)


def test_a_conversation_outlives_a_restart_and_a_changing_system_prompt(start, anthropic_api, reports):
    anthropic_api.script = lambda request: Reply(calls=[Call("run_tests")])
    history, minutes = OPENING, itertools.count()
    for owner in "abcd":
        _, send = start()
        response = send(history, system=f"It is 12:0{next(minutes)}.")
        history = answered(history, response, log(owner))

    stubble, _ = start()
    assert len(set(reports.ids[1:])) == 1
    assert [len(report.offloaded) for _, report in reports] == [0, 1, 1, 1]
    assert stubble.conversation_of(response).original(ref_in(anthropic_api.requests[-1].results[0])) == log("a")


def chat(send, *words):
    history = []
    for said in words:
        history.append({"role": "user", "content": said})
        history.append({"role": "assistant", "content": send(history).content})


def test_chats_that_start_alike_share_no_id_once_they_differ(start, anthropic_api, reports):
    anthropic_api.script = ()
    _, send = start()
    for user in ("Ann", "Bob"):
        chat(send, "Hi.", "Help me.", *(f"{user} says {number}." for number in range(4)))

    ann, bob = reports.ids[:6], reports.ids[6:]
    assert not set(ann[2:]) & set(bob)
    assert ann[4] == ann[5]


@pytest.mark.parametrize("thinking", ["drop", "strip"])
def test_a_chat_that_is_trimmed_early_keeps_its_id_across_restarts(start, anthropic_api, config, reports, thinking):
    anthropic_api.script = lambda request: Reply("Noted.", thinking="Read it.")
    small = config.replace(budget=12_000, thinking=thinking)

    chat(lambda history: start(small)[1](history), "Hi.", log("a/", 800), log("b/", 800), *["Go on."] * 4)

    assert [report.edited for _, report in reports] == [False, False, True, False, False, False, False]
    assert len(set(reports.ids[2:])) == 1
    assert not anthropic_api.rejections


def test_a_call_late_in_a_chat_does_not_change_its_id(start, anthropic_api, reports):
    _, send = start()
    history = [{"role": ("user", "assistant")[number % 2], "content": f"Message {number}."} for number in range(9)]

    send(answered(history, send(history), log()))

    assert reports.ids[0] == reports.ids[1]


def test_a_thread_is_continued_after_a_restart(start, anthropic_api, reports):
    betas = ["message-threads-2026-08-12"]
    first = start()[1](OPENING, betas=betas, extra_body={"thread": {"type": "create"}})

    stubble, send = start()
    thread = {"type": "continue", "previous_message_id": first.id}
    second = send(answered([], first, log())[1:], betas=betas, tools=anthropic.omit, extra_body={"thread": thread})

    assert reports.ids[0] == reports.ids[1]
    assert anthropic_api.requests[1].results[0].startswith("[run_tests")
    assert HIDDEN in stubble.read_output(second, second.content[-1].input)


def test_a_name_is_the_id_and_is_not_sent_on(start, anthropic_api, config, reports):
    _, send = start()
    first = send(OPENING, extra_headers=named("ticket"))
    send(answered(OPENING, first, log()), extra_headers={"Stubble-Conversation": "ticket"})

    assert reports.ids == ["ticket", "ticket"]
    assert Conversation("ticket", config).original(reports.last.offloaded[0]) == log()
    assert not any("stubble-conversation" in request.headers for request in anthropic_api.requests)


def test_a_client_can_carry_the_name(anthropic_api, config, reports):
    middleware = [StubbleMiddleware(config, on_report=reports)]
    client = anthropic.Anthropic(base_url=anthropic_api.base_url, api_key="unused", middleware=middleware)

    client.with_options(default_headers=named("ticket")).messages.create(
        model=anthropic_api.model, max_tokens=10, messages=OPENING
    )

    assert reports.ids == ["ticket"]
    assert "stubble-conversation" not in anthropic_api.requests[0].headers


def test_mistakes_are_named_before_anything_is_sent(start, anthropic_api):
    _, send = start()

    with pytest.raises(ConfigError, match="not empty"):
        send(OPENING, extra_headers=named(""))
    with pytest.raises(InvalidRequest, match="'role' is missing"):
        send([{"content": "Hello."}])
    assert not anthropic_api.requests
