"""Requests as the real SDKs' users write them, sent on through the real clients."""

import anthropic
import openai
import pytest

from stubble import Conversation, InvalidRequest
from tests.fakes import Call, Reply
from tests.loop import Loop, lines_of, refs_in

RESULTS = [lines_of(12_000, "huge"), *(lines_of(2500, f"file{number}") for number in range(14))]
SCRIPT = [Reply("Reading.", "Hmm.", [Call("Read", {"file_path": f"{n}.py"})]) for n in range(len(RESULTS))]
ASK = {"role": "user", "content": "Fix the build."}


def assert_offloaded_then_masked(conversation, fake):
    assert "offloaded" in fake.requests[1].results[0]
    assert "masked" in fake.requests[-1].results[1]
    assert conversation.original(refs_in(fake.requests[-1].results[1])[0]) == RESULTS[1]
    assert fake.requests[3].cache_read >= fake.requests[2].tokens
    assert not fake.rejections


def ask(conversation, create, format, **request):
    prepared = conversation.prepare({"tools": [conversation.retrieval_tool(format)], **request}, format)
    assert not prepared.report.warnings
    response = create(**prepared.request)
    conversation.observe(response)
    return response


@pytest.mark.parametrize("beta", [False, True])
def test_a_history_of_anthropic_s_own_blocks(small, anthropic_api, beta):
    anthropic_api.script = SCRIPT
    conversation, history = Conversation("sdk", small), [ASK]
    with anthropic.Anthropic(base_url=anthropic_api.base_url, api_key="unused") as client:
        create = (client.beta if beta else client).messages.create
        for result in RESULTS:
            reply = ask(conversation, create, "anthropic", model=anthropic_api.model, max_tokens=99, messages=history)
            answer = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": result}
            history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": (answer,)}]
    assert_offloaded_then_masked(conversation, anthropic_api)
    assert anthropic_api.requests[-1].dropped_thinking


@pytest.mark.parametrize("model", ["gpt-5.6-sol", "anthropic/claude-opus-5.6"])
def test_a_history_of_chat_completions_own_messages(small, chat_api, model):
    chat_api.script = SCRIPT
    conversation, history = Conversation("sdk", small), [ASK]
    with openai.OpenAI(base_url=chat_api.base_url, api_key="unused") as client:
        for result in RESULTS:
            completion = ask(conversation, client.chat.completions.create, "openai-chat", model=model, messages=history)
            message = completion.choices[0].message
            history += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": result}]
    assert_offloaded_then_masked(conversation, chat_api)


@pytest.mark.parametrize("method", ["create", "parse"])
def test_a_history_of_responses_own_items(small, responses_api, method):
    responses_api.script = SCRIPT
    conversation, history = Conversation("sdk", small), [ASK]
    with openai.OpenAI(base_url=responses_api.base_url, api_key="unused") as client:
        create = getattr(client.responses, method)
        for result in RESULTS:
            output = ask(conversation, create, "openai-responses", model=responses_api.model, input=history).output
            history += [*output, {"type": "function_call_output", "call_id": output[-1].call_id, "output": result}]
    assert_offloaded_then_masked(conversation, responses_api)
    assert "parsed" not in str(responses_api.requests[-1].body)


OPTIONAL = {
    "anthropic": "system tools tool_choice thinking cache_control betas context_management compaction output_config",
    "openai-chat": "tools max_tokens max_completion_tokens prompt_cache_key prompt_cache_options",
    "openai-responses": "tools instructions max_output_tokens previous_response_id conversation context_management "
    "prompt_cache_key prompt_cache_options",
}


@pytest.mark.parametrize("format", OPTIONAL)
@pytest.mark.parametrize("absent", ["omit", "NOT_GIVEN", None])
def test_an_argument_that_is_not_given_is_as_good_as_absent(config, format, absent):
    value = absent and getattr(anthropic if format == "anthropic" else openai, absent)
    loop = Loop(config.replace(budget=17_000), format, thinks=True)
    arguments = {**dict.fromkeys(OPTIONAL[format].split(), value), "extra_body": None, "extra_headers": None}
    if value is None:
        arguments.pop("betas", None)  # The SDK takes no None there.

    def prepare(request, format):
        return loop.conversation.prepare(request | arguments, format)

    for reply, result in zip(SCRIPT[:9], RESULTS[1:], strict=False):
        loop.ask(reply, [result], prepare=prepare)
    assert "masked" in loop.seen[0]
    assert loop.prepared.request["tools"] is value


@pytest.mark.parametrize("format", ["anthropic", "openai-chat", "openai-responses"])
def test_tools_may_be_any_collection_but_are_never_lost_to_an_iterator(config, format):
    loop = Loop(config, format)
    request = loop.request()
    registry = dict(enumerate(request["tools"]))
    prepared = loop.conversation.prepare(request | {"tools": registry.values()}, format)
    assert len(prepared.request["tools"]) == len(registry)
    with pytest.raises(InvalidRequest, match="tools must be a list"):
        loop.conversation.prepare(request | {"tools": iter(request["tools"])}, format)


@pytest.mark.parametrize("message", ["Hello.", None, {"role": "user", "content": 7}, {"role": "user", "content": [7]}])
def test_a_message_of_the_wrong_shape_is_named(config, format, message):
    if (format, message) == ("gemini", "Hello."):
        message = {"role": "user", "parts": ["Hello."]}  # Gemini's SDK takes a string as a message, but not as a part.
    loop = Loop(config, format)
    loop.history.append(message)
    with pytest.raises(InvalidRequest, match=r"Message \d does not fit its format"):
        loop.conversation.prepare(loop.request(), format)
