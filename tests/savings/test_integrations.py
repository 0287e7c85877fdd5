"""The SDK integrations, the decorator and the hook in the modes "shadow" and "off"."""

import pytest
from anthropic import Anthropic

from stubble import Conversation
from stubble.integrations.anthropic import StubbleMiddleware
from stubble.integrations.claude_code import OffloadHook
from stubble.integrations.tools import offloaded
from stubble.ledger.stored import stored_conversations
from tests.fakes import Call, Reply
from tests.loop import SYSTEM, lines_of, refs_in

OUTPUT = lines_of(30_000)
standing_back = pytest.mark.parametrize("mode", ["shadow", "off"])


def through_anthropic(config, api):
    stubble = StubbleMiddleware(config)
    client = Anthropic(api_key="unused", base_url=api.base_url, middleware=[stubble])
    return stubble, client.messages.create, {"max_tokens": 100, "system": SYSTEM}, "messages"


def through_openai(config, api):
    openai = pytest.importorskip("openai", reason="the openai extra is not installed")
    from stubble.integrations.openai import StubbleWrapper

    stubble = StubbleWrapper(config)
    client = stubble.wrap(openai.OpenAI(api_key="unused", base_url=api.base_url))
    if api.format == "openai-chat":
        return stubble, client.chat.completions.create, {}, "messages"
    return stubble, client.responses.create, {"instructions": SYSTEM}, "input"


@pytest.fixture(params=["anthropic_api", "chat_api", "responses_api"])
def api(request):
    return request.getfixturevalue(request.param)


def converse(config, api, history, calls):
    """Returns the integration, its last response, and the requests as the caller made them."""
    stubble, create, options, key = (through_anthropic if api.format == "anthropic" else through_openai)(config, api)
    given = []
    for number in range(calls):
        api.script = [Reply(calls=[Call("Bash", {"command": "make"})])]
        given.append({"model": api.model, **options, key: list(history)})
        response = create(**given[-1])
        history += api.turn(api.requests[-1].response, [OUTPUT if len(history) == 1 else f"Result {number}."])
    return stubble, response, given


@standing_back
def test_an_sdk_sends_what_the_caller_gave(config, api, mode):
    stubble, response, given = converse(config.replace(mode=mode), api, [{"role": "user", "content": "Build."}], 3)
    assert [request.body for request in api.requests] == given
    assert not list(config.directory.rglob("*.txt"))
    if mode == "shadow":
        assert stubble.conversation_of(response).savings().would_save_usd > 0
        # The first call has an id of its own, and a store of links is no conversation.
        assert sorted(len(each.calls()) for each in stored_conversations(config)) == [1, 2]


def test_an_sdk_stores_nothing_in_mode_off(config, api):
    converse(config.replace(mode="off"), api, [{"role": "user", "content": "Build."}], 2)
    assert not config.directory.exists()


@standing_back
def test_an_sdk_still_reads_back_what_was_stored_before(config, api, mode):
    history = [{"role": "user", "content": "Build."}]
    converse(config, api, history, 2)
    (ref,) = refs_in(api.requests[-1].results)
    stubble, response, _ = converse(config.replace(mode=mode), api, history, 1)
    assert "file line 7 " in stubble.read_output(response, {"ref": ref, "lines": "7"})


@standing_back
def test_the_decorator_and_the_hook_leave_a_result_whole(config, mode):
    config = config.replace(mode=mode)
    assert offloaded(Conversation("one", config))(lambda: OUTPUT)() == OUTPUT
    event = {"hook_event_name": "PostToolUse", "session_id": "one", "tool_name": "Bash", "tool_input": {}}
    event["tool_response"] = {"stdout": OUTPUT, "stderr": ""}
    assert OffloadHook(config).reply(event) == {}
    assert not config.directory.exists()
    assert OffloadHook(config.replace(mode="on")).reply(event)
