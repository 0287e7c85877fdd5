"""Ids and keys that version 0.1.0 derived. These values must never change.

A new conversation id or link key would cut a running conversation off from its ledger, and a new `prompt_cache_key`
would lose what the provider has cached for it.
"""

from types import SimpleNamespace

import anthropic
import openai
import pytest

from offload import Directory, FolderBackend, Store
from stubble import Conversation
from stubble.integrations.anthropic import StubbleMiddleware
from stubble.integrations.openai import StubbleWrapper, named
from tests.fakes import Call, Reply
from tests.integrations.sdk_scripts import Reports
from tests.loop import lines_of

OPENING = {"role": "user", "content": "Run the tests, s'il vous plaît."}
OPENING_ID = "754b18c9179c670d5301d721"
OPENING_CACHE_KEY = "stubble-5c01bf31e513e69283a48381"


@pytest.fixture
def reports():
    return Reports()


@pytest.fixture(params=["anthropic_api", "chat_api", "responses_api"])
def api(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def send(api, config, clock, reports):
    """Sends a history through the SDK of the fake's provider."""
    settings = {"config": config.replace(budget=6000), "clock": clock, "on_report": reports}
    address = {"base_url": api.base_url, "api_key": "unused"}
    if api.format == "anthropic":
        create = anthropic.Anthropic(**address, middleware=[StubbleMiddleware(**settings)]).messages.create
        return lambda history, **more: create(model=api.model, max_tokens=100, messages=history, **more)
    client = StubbleWrapper(**settings).wrap(openai.OpenAI(**address))
    if api.format == "openai-chat":
        return lambda history, **more: client.chat.completions.create(model=api.model, messages=history, **more)
    return lambda history, **more: client.responses.create(model=api.model, input=history, **more)


def only(*apis):
    return pytest.mark.parametrize("api", apis, indirect=True)


def chat(*answers):
    exchanges = [[{"role": "assistant", "content": "Why?"}, {"role": "user", "content": each}] for each in answers]
    return [OPENING, *(message for exchange in exchanges for message in exchange)]


def stored_link(config, store_name, key):
    directory = Directory(config.directory)
    store = Store(FolderBackend(directory, directory.folder_of(store_name)))
    return store.transact(lambda shelf, epoch: shelf.get(key))


def test_the_id_of_a_conversation_with_a_call(api, send, reports):
    api.script = [Reply(calls=[Call("run_tests", {"path": "tests/é", "fast": True}, "call_1")])]
    send([OPENING])
    send([OPENING, *api.turn(api.requests[0].response, ["All passed."])])

    assert reports.ids[0].startswith(f"{OPENING_ID}~")
    assert reports.ids[1] == f"{OPENING_ID}~d17929cb8f79a30b9daf5bf4"


def test_the_ids_of_a_chat_until_they_settle(send, reports):
    for turns in range(1, 6):
        send(chat(*["Because."] * turns))

    sequels = [
        "aa8b5c90737cc1c32efca0dd",
        "5c01f4bb9efa4772d7e9c088",
        "2e8b46e1c83e5c524d82eee1",
        "5d21b570a759477e77510bc3",
        "5d21b570a759477e77510bc3",
    ]
    assert reports.ids == [f"{OPENING_ID}~{sequel}" for sequel in sequels]


def test_the_id_for_a_response_that_was_never_seen(config):
    assert StubbleWrapper(config).conversation_of(SimpleNamespace(id="resp_unseen")).id == "25c0a7d9427df8864d3b2150"


@only("responses_api")
def test_where_the_link_from_a_response_is_stored(send, config, clock):
    response = send([OPENING], extra_headers=named("ticket"))

    assert response.id == "resp_000002"
    assert stored_link(config, "stubble-links-2976-7", "7b6186d3962681fb678bce90") == b"ticket"
    assert StubbleWrapper(config, clock=clock).conversation_of(response).id == "ticket"


@only("anthropic_api")
def test_where_the_pin_of_an_edited_conversation_is_stored(send, config, reports):
    send(chat(lines_of(3500, "first"), lines_of(3500, "second")), extra_headers=named("ticket"))

    assert reports.last.edited
    assert stored_link(config, "stubble-links-2976-6", "6c966b2d124c4e9fdc4b432a") == b"ticket"


@only("chat_api", "responses_api")
def test_the_cache_keys_that_the_openai_wrapper_sends(api, send):
    api.model = "gpt-5.5"
    send([OPENING])
    send(chat("Because."))
    send([OPENING], extra_headers=named("ticket"))

    keys = [request.body["prompt_cache_key"] for request in api.requests]
    assert keys == [OPENING_CACHE_KEY, OPENING_CACHE_KEY, "stubble-b550c46f159a911dbff27870"]


@pytest.mark.parametrize(("format", "field"), [("openai-chat", "messages"), ("openai-responses", "input")])
def test_the_cache_key_that_a_conversation_sends(config, format, field):
    prepared = Conversation("ticket", config).prepare({"model": "gpt-5.5", field: [OPENING]}, format)
    assert prepared.request["prompt_cache_key"] == "stubble-14069429150abcbf244c"
