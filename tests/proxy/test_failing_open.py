"""What the proxy sends once a conversation has changes to keep, and stubble or the provider then fails."""

from itertools import pairwise

import pytest

from offload import FolderBackend, StorageError
from stubble import Conversation
from stubble.notes import FILES_NOTICE
from tests.fakes import Call, FakeAnthropic, Reply, serve
from tests.loop import comparable, dumped, lines_of, refs_in
from tests.proxy.wire import BASH, messages_request, upstream
from tests.steering import texts_in

SESSION = {"x-claude-code-session-id": "session"}
READ_OUTPUT = {"name": "read_output", "input_schema": {"type": "object"}}


class Agent:
    """Its model thinks before each call, so the fake refuses any request that has lost something already sent."""

    def __init__(self, fake, proxy, headers=SESSION, **fields):
        self.fake, self.proxy, self.headers = fake, proxy, headers
        self.request = messages_request(0, thinking={"type": "adaptive"}, **fields)

    def post(self):
        return self.proxy.post("/v1/messages", json=self.request, headers=self.headers)

    def turn(self, result="Fine.", call=None):
        self.fake.script = [Reply(thinking="On.", calls=[call or Call("Bash")])]
        reply = self.post()
        assert reply.is_success, reply.text
        self.request["messages"] += self.fake.turn(reply.json(), [result])

    def offload(self, label="log"):
        self.turn(lines_of(12_000, label))
        self.turn()

    def assert_that_the_prompt_only_grew(self):
        bodies = [comparable(request.body) for request in self.fake.requests]
        for earlier, later in pairwise(bodies):
            assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
            assert later.get("system") == earlier.get("system")
        assert not self.fake.rejections
        assert not any(request.dropped_thinking for request in self.fake.requests)


def break_a_step(monkeypatch):
    monkeypatch.setattr(Conversation, "_STEPS", (*Conversation._STEPS, lambda draft: 1 / 0))


@pytest.mark.parametrize("is_fork", [False, True], ids=["itself", "a fork"])
@pytest.mark.parametrize("trouble", ["paste", "fault"])
def test_the_fallback_keeps_the_edits_and_the_notice(start, anthropic_api, config, monkeypatch, trouble, is_fork):
    agent = Agent(anthropic_api, start(anthropic_api, budget=20_000))
    agent.offload()
    if is_fork:
        agent.headers = SESSION | {"x-claude-code-agent-id": "fork"}
    if trouble == "paste":
        agent.request["messages"].append({"role": "user", "content": lines_of(30_000, "paste")})
    else:
        break_a_step(monkeypatch)
    agent.turn()

    agent.assert_that_the_prompt_only_grew()
    sent = anthropic_api.requests[-1]
    assert FILES_NOTICE in "".join(texts_in(sent.body))
    assert sent.cache_read
    conversation = Conversation("session/fork" if is_fork else "session", config)
    assert conversation.original(*refs_in(sent.body)) == lines_of(12_000, "log")
    assert conversation.savings().calls == (1 if is_fork else 3)


def test_the_fallback_keeps_answers_that_were_filled_in_and_fills_in_a_new_one(start, anthropic_api, monkeypatch):
    agent = Agent(anthropic_api, start(anthropic_api), tools=[BASH, READ_OUTPUT])
    agent.offload()
    (ref,) = refs_in(anthropic_api.requests[-1].results[0])
    agent.turn("", Call("read_output", {"ref": ref, "lines": "300-301"}))
    agent.turn("", Call("read_output", {"ref": ref, "lines": "400-401"}))
    with monkeypatch.context() as patch:
        break_a_step(patch)
        agent.turn()
    agent.turn()

    agent.assert_that_the_prompt_only_grew()
    assert "log line 400 " in anthropic_api.requests[-2].results[-1]


def test_a_400_for_a_request_with_nothing_new_reaches_the_client_and_the_log(start, anthropic_api, caplog):
    agent = Agent(anthropic_api, start(anthropic_api))
    agent.offload()
    anthropic_api.fail_next(400, message="Blocked by a filter.")
    reply = agent.post()
    assert (reply.status_code, reply.json()) == (400, anthropic_api.failures[0].body)
    assert "Blocked by a filter." in caplog.text
    agent.turn()
    agent.assert_that_the_prompt_only_grew()


@pytest.mark.parametrize("thinking", ["drop", "strip", "preserve"])
def test_a_new_decision_that_is_refused_is_withdrawn_for_every_worker(start, anthropic_api, config, thinking):
    agent = Agent(anthropic_api, start(anthropic_api, thinking=thinking))
    agent.offload("first")
    agent.turn(lines_of(12_000, "second"))
    anthropic_api.fail_next(400)
    agent.turn()
    assert len(refs_in(anthropic_api.failures[0].request.body)) == 2
    assert anthropic_api.requests[-1].results[-1] == lines_of(12_000, "second")

    agent.proxy = start(anthropic_api, thinking=thinking)
    agent.turn()
    agent.assert_that_the_prompt_only_grew()
    assert [event.kind for event in Conversation("session", config).log()] == ["offload", "provider", "provider"]


@pytest.mark.parametrize("headers", [SESSION, {}], ids=["named", "derived"])
def test_a_notice_that_was_refused_with_the_first_request_is_never_added(start, anthropic_api, headers):
    agent = Agent(anthropic_api, start(anthropic_api), headers)
    anthropic_api.fail_next(400)
    for _ in range(3):
        agent.turn()
    assert "system" in anthropic_api.failures[0].request.body
    assert "system" not in anthropic_api.requests[-1].body
    agent.assert_that_the_prompt_only_grew()


def test_a_conversation_goes_on_past_a_decision_that_is_refused_every_time(start):
    def answer(handler):
        is_refused = len(refs_in(handler.received.body)) > 1
        handler.reply(400, b"No.") if is_refused else handler.reply()

    with upstream(answer) as server:
        proxy = start(server.origin)
        for results in (1, 2, 3):
            assert proxy.post("/v1/messages", json=messages_request(results), headers=SESSION).is_success
    assert [len(refs_in(each.body)) for each in server.received] == [1, 2, 1, 2, 1]


def test_a_decision_is_withdrawn_even_if_its_first_try_met_a_passing_error(start, anthropic_api):
    agent = Agent(anthropic_api, start(anthropic_api))
    agent.offload("first")
    agent.turn(lines_of(12_000, "second"))
    anthropic_api.fail_next(529)
    assert agent.post().status_code == 529
    anthropic_api.fail_next(400)
    agent.turn()
    assert anthropic_api.requests[-1].results[-1] == lines_of(12_000, "second")
    agent.turn()
    agent.assert_that_the_prompt_only_grew()


def test_a_proxy_that_starts_while_the_store_is_down_fits_a_history_that_is_too_long(start, config, monkeypatch):
    def fail(*arguments):
        raise StorageError("It is down.")

    with serve(FakeAnthropic(window=30_000)) as fake:
        agent = Agent(fake, start(fake), tools=[BASH, READ_OUTPUT])
        for label in ("one", "two", "three"):
            agent.offload(label)
        agent.turn(lines_of(40_000, "four"))
        with monkeypatch.context() as patch:
            patch.setattr(FolderBackend, "transact", fail)
            agent.proxy = start(fake)
            agent.turn()
            ref = refs_in(fake.requests[-1].body)[-1]
            agent.turn("", Call("read_output", {"ref": ref, "lines": "300-301"}))
            agent.turn()
            assert "four line 300 " in fake.requests[-1].results[-1]
        agent.turn()
        assert len(fake.rejections) == 1
    assert Conversation("session", config).original(ref) == lines_of(40_000, "four")


@pytest.mark.parametrize("is_window_known", [False, True])
def test_the_client_is_not_told_too_long_when_something_else_went_wrong(start, is_window_known):
    models = {FakeAnthropic.model: {"window": 30_000}} if is_window_known else {}
    with serve(FakeAnthropic(window=30_000)) as fake:
        agent = Agent(fake, start(fake, models=models))
        agent.turn(lines_of(50_000))
        fake.fail_next(400, message="Blocked by a filter.")
        assert agent.post().json() == fake.failures[0].body
        assert len(fake.rejections) == (0 if is_window_known else 1)
        agent.turn()


@pytest.mark.parametrize(("has_seen_it_all", "requests"), [(True, 1), (False, 2)])
def test_the_clients_own_invalid_thinking_is_tried_again_only_if_stubble_may_be_at_fault(
    start, has_seen_it_all, requests
):
    error = {"error": {"message": "Invalid `signature`. The block is bound to a different conversation."}}
    request = messages_request(1, thinking={"type": "adaptive"})
    request["messages"][1]["content"].insert(0, {"type": "thinking", "thinking": "On.", "signature": "another's"})

    def answer(handler):
        handler.reply(400, error) if "signature" in dumped(handler.received.body) else handler.reply()

    with upstream(answer) as server:
        proxy = start(server.origin)
        if has_seen_it_all:
            proxy.post("/v1/messages", json=request | {"messages": request["messages"][:1]}, headers=SESSION)
            server.received.clear()
        reply = proxy.post("/v1/messages", json=request, headers=SESSION)
    assert (reply.json(), len(server.received)) == (error, requests)
