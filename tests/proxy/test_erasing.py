"""Ids that last, and erasing a conversation through the proxy."""

import json
import weakref

import httpx2
import pytest

from offload import pdf, recall
from stubble import Conversation
from stubble.integrations.pool import Pool
from stubble.integrations.proxy import app
from stubble.integrations.proxy.app import Proxy
from stubble.integrations.proxy.routes import Upstream
from stubble.integrations.proxy.server import serving
from stubble.integrations.proxy.sockets import listen, origin_of
from stubble.ledger.stored import stored_conversations
from stubble.notes import fresh_start_note
from tests.erasing import holding, store  # noqa: F401
from tests.installing.home import until
from tests.loop import refs_in
from tests.media import pdf_of
from tests.proxy.wire import BASH, messages_request, upstream
from tests.redis_server import redis_url  # noqa: F401

# ruff: noqa: F811

HEADER = "stubble-conversation"
TOOLS = [BASH, {"name": "read_output", "input_schema": {"type": "object"}}]


def headers(name, key="key-1"):
    return {field: value for field, value in ((HEADER, name), ("x-api-key", key)) if value}


def post(client, name, key="key-1", body=None):
    """Gives the reply's header."""
    return client.post("/v1/messages", json=body or messages_request(), headers=headers(name, key)).headers[HEADER]


def delete(client, name, key="key-1"):
    return client.delete("/stubble/conversation", headers=headers(name, key)).status_code


def reading(arguments, opening="Fix the build."):
    """A request that leaves a call to `read_output` for the proxy to answer."""
    call = {"type": "tool_use", "id": "read", "name": "read_output", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "read", "content": ""}
    turns = [("user", opening), ("assistant", [call]), ("user", [result])]
    return messages_request(0, tools=TOOLS, messages=[{"role": role, "content": each} for role, each in turns])


@pytest.mark.parametrize("key", ["key-1", None])
@pytest.mark.parametrize("name", ["ticket-1", "0123456789abcdef/a b", "ann@example.com", "50%25 off", "a%20b", None])
def test_the_header_of_a_reply_continues_its_conversation(start, config, name, key):
    with upstream() as server:
        client = start(server.origin)
        given = post(client, name, key, messages_request(0))
        assert post(client, given, key, messages_request(0)) == given
    assert len(list(stored_conversations(config))) == 1


def test_another_key_cannot_use_that_header(start):
    with upstream() as server:
        client = start(server.origin)
        given = post(client, "ticket-1")
        assert (delete(client, given, "key-2"), delete(client, "ticket-1", "key-2")) == (404, 404)
        assert (delete(client, given, None), delete(client, None)) == (404, 400)
        assert post(client, given, "key-2") != given
        assert delete(client, given) == 204
    assert {each.method for each in server.received} == {"POST"}


@pytest.mark.parametrize("key", ["key-1", "key-2", None])
@pytest.mark.parametrize("way", ["header", "thread", "sub-agent", "parent", "fresh start"])
def test_only_its_owner_can_read_a_conversation_by_naming_it(start, way, key):
    with upstream() as server:
        client = start(server.origin)
        given = post(client, "ticket-1", body=messages_request(tools=TOOLS))
        (ref,) = refs_in(server.received[-1].body)
        # A client's own ids never hold the hash of its key.
        name = "ticket-1" if key == "key-1" else given
        session, _, agent = name.partition("/")
        naming = {
            "header": {HEADER: given},
            "thread": {"thread-id": name},
            "sub-agent": {"x-claude-code-session-id": session, "x-claude-code-agent-id": agent},
            "parent": {"thread-id": "child", "x-codex-parent-thread-id": name},
            "fresh start": {HEADER: "ticket-2"},
        }[way]
        body = reading({"ref": ref}, fresh_start_note(given, f"ref={ref}", "") if way == "fresh start" else "Go on.")
        for messages in (body["messages"][:1], body["messages"]):
            client.post("/v1/messages", json=body | {"messages": messages}, headers=headers(None, key) | naming)
    assert ("log0 line" in json.dumps(server.received[-1].body)) == (key == "key-1")


@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
def test_a_caller_with_no_key_cannot_continue_a_history_that_the_provider_holds_for_another(start, field):
    with upstream(lambda handler: handler.reply(body={"id": "resp_1", "object": "response", "output": []})) as server:
        client, body = start(server.origin), {"model": "gpt-5.5", "input": "Hello."}
        given = client.post("/v1/responses", json=body, headers=headers(None)).headers[HEADER]
        body[field] = given if field == "conversation" else "resp_1"
        assert client.post("/v1/responses", json=body).headers[HEADER].startswith("no-key/")


def test_a_login_whose_account_is_not_known_cannot_erase(start):
    with upstream() as server:
        client, login = start(server.origin), {"authorization": "Bearer sk-ant-oat01-one", HEADER: "ticket-1"}
        client.post("/v1/messages", json=messages_request(), headers=login)
        login["authorization"] = "Bearer sk-ant-oat01-other"
        assert client.delete("/stubble/conversation", headers=login).status_code == 403


def test_the_header_of_a_reply_continues_its_conversation_while_the_store_is_down(start, config):
    config.directory.write_text("not a folder")
    with upstream() as server:
        client = start(server.origin)
        given = post(client, "ann@example.com", None)
        assert post(client, given, None) == given


def test_an_idle_proxy_drops_the_search_index_of_what_another_process_has_erased(start, store, monkeypatch):
    indexes = weakref.WeakSet()

    class Watched(recall.LineIndex):
        def __init__(self):
            super().__init__()
            indexes.add(self)

    monkeypatch.setattr(recall, "LineIndex", Watched)
    monkeypatch.setattr(app, "_LOOK_FOR_ERASURES_SECONDS", 0.02)
    with upstream() as server:
        client = start(server.origin, redis_url=store.redis_url)
        given = post(client, "ticket-1", body=messages_request(tools=TOOLS))
        post(client, given, body=reading({"search": "log0"}))
    assert indexes
    Conversation(given, store).erase()
    until(lambda: not indexes)


def test_an_erasure_forgets_the_text_that_was_extracted_from_a_pdf(config):
    conversation = Conversation("ticket-1", config)
    conversation.on_tool_result("fetch", {}, pdf_of(300))
    assert pdf._extracted_texts.cache_info().currsize
    conversation.erase()
    assert not pdf._extracted_texts.cache_info().currsize


def test_a_conversation_that_a_release_began_under_a_doubled_id_goes_on(start, config):
    with upstream() as server:
        client = start(server.origin)
        given = post(client, "ticket-1")
        doubled = given.replace("ticket-1", given)
        Conversation(doubled, config).prepare(messages_request(0))
        assert post(client, given) == post(client, doubled) == doubled


def test_shared_ids_outlast_a_key(config):
    with upstream() as server, listen() as listener:
        proxy = Proxy(Pool(config), Upstream(server.origin).choose, shared_ids=True)
        with serving({listener: proxy}), httpx2.Client(base_url=origin_of(listener), trust_env=False) as client:
            assert post(client, "ticket-1") == post(client, "ticket-1", "key-2") == "ticket-1"
            assert delete(client, "ticket-1", "key-3") == 204


def test_one_replica_erases_what_another_holds(start, store):
    with upstream() as server:
        one, other = (start(server.origin, redis_url=store.redis_url, retrieval="tool") for _ in range(2))
        post(one, "ann@example.com")
        assert holding(store, "log0 line")
        assert (delete(other, "ann@example.com"), delete(other, "ann@example.com")) == (204, 404)
        assert holding(store, "ann@example.com", "log0 line", "Fix the build") == []
        post(one, "ann@example.com", body=messages_request(0))
    assert holding(store, "log0 line") == []


@pytest.mark.parametrize("status", [200, 400])
def test_a_reply_that_arrives_afterwards_leaves_nothing(start, store, status):
    def erase_and_reply(handler):
        if ids:  # This is the request that goes in place of the refused one.
            return handler.reply()
        (conversation,) = stored_conversations(store)
        ids.append(conversation.id)
        delete(client, conversation.id)
        return handler.reply(status)

    ids = []
    with upstream(erase_and_reply) as server:
        client = start(server.origin, redis_url=store.redis_url)
        assert [post(client, None)] == ids
    assert holding(store, *ids, "log0 line", "Fix the build") == []


def test_the_ids_that_a_chat_had_before_go_with_it(start, store, clock):
    def chat(*answers):
        messages = [{"role": "user", "content": "Hello."}]
        for answer in (*answers, None):
            clock.advance(1)
            given = post(client, None, body=messages_request(messages=messages))
            messages += [{"role": "assistant", "content": "Go on."}, {"role": "user", "content": answer}]
        return given

    with upstream() as server:
        client = start(server.origin, redis_url=store.redis_url)
        chat("The weather is fine.")
        others = {each.id for each in stored_conversations(store)}
        assert delete(client, chat("My salary is low.", "Is that fair?")) == 204
    assert {each.id for each in stored_conversations(store)} == others
    assert holding(store, "salary") == []
