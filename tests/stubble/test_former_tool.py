"""A conversation that began before the retrieval tool could search keeps the definition that it began with."""

import json
import shutil

import anthropic
import pytest

from offload import tool_definition
from offload.former_tool import with_former_tool
from stubble import Conversation
from stubble.formats import format_named
from stubble.integrations.anthropic import StubbleMiddleware
from stubble.integrations.openai import StubbleWrapper, _strict
from stubble.stores import store_of
from tests.fakes import Clock
from tests.stubble.store_samples import STORES, config_for

RELEASED = json.loads((STORES / "former_tool.json").read_text())


def test_the_former_definition_is_the_released_one_byte_for_byte(format):
    spelled = format_named(format).tool
    assert json.dumps(with_former_tool(spelled(tool_definition()))) == json.dumps(spelled(RELEASED))


def test_so_is_its_strict_form():
    former = with_former_tool(StubbleWrapper().chat_tool(strict=True))["function"]["parameters"]
    assert json.dumps(former) == json.dumps(_strict(RELEASED["input_schema"]))


@pytest.fixture
def released(format, tmp_path):
    """A conversation of version 0.2, and its last request as it was given and as it was sent."""
    expected = json.loads((STORES / "v2" / format / "expected.json").read_text())
    config = config_for(shutil.copytree(STORES / "v2" / format / "store", tmp_path / "old"))
    return config, expected


@pytest.mark.parametrize("mode", ["on", "off", "shadow"])
def test_a_host_that_now_sends_todays_definition_does_not_edit_it(released, format, mode):
    config, expected = released
    request, today = json.loads(json.dumps(expected["request"])), format_named(format).tool(tool_definition())
    request.get("toolConfig", request)["tools"][1] = today
    for _ in range(2):
        conversation = Conversation("loop", config.replace(mode=mode), clock=Clock(expected["at"]))
        prepared = conversation.prepare(request, format)
        assert prepared.request.get("toolConfig", prepared.request)["tools"][1] == format_named(format).tool(RELEASED)
        assert not [warning for warning in prepared.report.warnings if "broken" in warning]


def test_it_and_its_forks_give_the_former_definition_and_a_new_one_todays(released, format):
    config, _ = released
    assert Conversation("loop", config).retrieval_tool() == RELEASED
    assert Conversation("fork", config, parent="loop").retrieval_tool() == RELEASED
    assert Conversation("new", config).retrieval_tool() == tool_definition()


def test_a_chat_whose_derived_id_is_still_changing_keeps_its_tool(config, anthropic_api):
    def send(tool):
        stubble = StubbleMiddleware(config, on_report=lambda conversation_id, _: ids.append(conversation_id))
        with anthropic.Anthropic(base_url=anthropic_api.base_url, api_key="unused", middleware=[stubble]) as client:
            client.messages.create(model=anthropic_api.model, max_tokens=100, tools=[tool], messages=history)
        history.extend([{"role": "assistant", "content": "Done."}, {"role": "user", "content": "More."}])

    history, ids = [{"role": "user", "content": "Hello."}], []
    send(RELEASED)
    send(RELEASED)
    store_of(config, ids[-1]).transact(lambda shelf, epoch: shelf.set("state", b"{}"))  # As version 0.2 left it.
    for _ in range(3):
        send(tool_definition())
    assert all(request.body["tools"] == [RELEASED] for request in anthropic_api.requests)


def test_what_it_stored_can_be_searched(released):
    config, expected = released
    page = Conversation("loop", config).retrieve(search="file0 line 20 holds")
    assert "20: file0 line 20 holds" in page
    assert f"the {len(expected['originals'])} stored outputs" in page
