"""Ids that last, and erasing a conversation through the proxy."""

import httpx2
import pytest

from stubble import Conversation
from stubble.integrations.pool import Pool
from stubble.integrations.proxy.app import Proxy
from stubble.integrations.proxy.routes import Upstream
from stubble.integrations.proxy.server import serving
from stubble.integrations.proxy.sockets import listen, origin_of
from stubble.ledger.stored import stored_conversations
from tests.erasing import holding, store  # noqa: F401
from tests.proxy.wire import messages_request, upstream
from tests.redis_server import redis_url  # noqa: F401

# ruff: noqa: F811

HEADER = "stubble-conversation"


def headers(name, key="key-1"):
    return {field: value for field, value in ((HEADER, name), ("x-api-key", key)) if value}


def post(client, name, key="key-1", body=None):
    """Gives the reply's header."""
    return client.post("/v1/messages", json=body or messages_request(), headers=headers(name, key)).headers[HEADER]


def delete(client, name, key="key-1"):
    return client.delete("/stubble/conversation", headers=headers(name, key)).status_code


@pytest.mark.parametrize("key", ["key-1", None])
@pytest.mark.parametrize("name", ["ticket-1", "ann@example.com", "50%25 off", "a%20b", None])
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
        assert (delete(client, given, None), delete(client, None)) == (403, 400)
        assert post(client, given, "key-2") != given
        assert delete(client, given) == 204
    assert {each.method for each in server.received} == {"POST"}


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
