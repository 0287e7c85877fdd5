import openai
import pytest

from tests.fakes import Call, FakeChat, FakeResponses, Rejected, Reply

LOOK = Reply("Looking.", thinking="The files first.", calls=[Call("ls", {"path": "."})])
HELLO = {"role": "user", "content": "Hello"}
CALL = {"id": "a", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}


def marked(marker, words="a" * 6_000):
    return {"role": "user", "content": [{"type": "text", "text": words, **marker}]}


@pytest.fixture
def completions(chat_api):
    with openai.OpenAI(base_url=chat_api.base_url, api_key="unused") as client:
        yield client.chat.completions


@pytest.fixture
def responses(responses_api):
    with openai.OpenAI(base_url=responses_api.base_url, api_key="unused") as client:
        yield client.responses


def test_a_streamed_chat_reply_can_be_answered(chat_api, completions):
    chat_api.script = [LOOK, "One file."]
    with completions.stream(model=chat_api.model, messages=[HELLO]) as stream:
        message = stream.get_final_completion().choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "README.md"}
    response = completions.create(model=chat_api.model, messages=[HELLO, message, result])
    assert response.choices[0].message.content == "One file."
    assert chat_api.requests[-1].results == ["README.md"]


@pytest.mark.parametrize(
    ("model", "messages", "complaint"),
    [
        ("gpt-5.6-sol", [HELLO, {"role": "assistant", "tool_calls": [CALL]}, HELLO], "did not have response"),
        ("gpt-5.6-sol", [HELLO, {"role": "tool", "tool_call_id": "a", "content": "ok"}], "must be a response"),
        ("gpt-5.6-sol", [marked(CACHE_CONTROL)], "Unknown parameter"),
        ("gpt-5.5", [marked(BREAKPOINT)], "Unsupported parameter"),
        ("anthropic/claude-opus-5.6", [marked(BREAKPOINT)], "Unknown parameter"),
        ("anthropic/claude-opus-5.6", [marked(CACHE_CONTROL)] * 5, "maximum of 4"),
    ],
)
def test_bad_chat_requests_are_rejected(completions, model, messages, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint):
        completions.create(model=model, messages=messages)


def test_both_apis_name_an_overflow_by_its_code(chat_api, completions, responses_api, responses):
    chat_api.window = responses_api.window = 1_000
    with pytest.raises(openai.BadRequestError) as from_chat:
        completions.create(model=chat_api.model, messages=[marked({})])
    with pytest.raises(openai.BadRequestError) as from_responses:
        responses.create(model=responses_api.model, input="a" * 6_000)
    assert from_chat.value.code == from_responses.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("model", "marker", "cached"),
    [("gpt-5.5", {}, 1_920), ("gpt-5.6-sol", BREAKPOINT, 2_000), ("anthropic/claude-opus-5.6", CACHE_CONTROL, 2_000)],
)
def test_each_kind_of_model_reports_cached_tokens(completions, model, marker, cached):
    completions.create(model=model, messages=[marked(marker), HELLO])
    response = completions.create(model=model, messages=[marked(marker), marked({}, "Goodbye")])
    assert response.usage.prompt_tokens_details.cached_tokens == cached


def test_only_the_latest_four_breakpoints_are_written():
    fake, messages = FakeChat(), [marked(BREAKPOINT)] * 5
    for count in (5, 1, 2):
        fake.send({"model": fake.model, "messages": messages[:count]})
    assert [request.cache_read for request in fake.requests] == [0, 0, 4_000]


def test_a_streamed_response_can_be_continued_by_id_or_in_full(responses_api, responses):
    responses_api.script = [LOOK]
    with responses.stream(model=responses_api.model, input=[HELLO]) as stream:
        first = stream.get_final_response()
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "README.md"}
    by_id = responses.create(model=responses_api.model, previous_response_id=first.id, input=[result])
    in_full = responses.create(model=responses_api.model, input=[HELLO, *first.output, result])
    assert by_id.usage.input_tokens == in_full.usage.input_tokens
    assert by_id.input_transformations == in_full.input_transformations == []


@pytest.mark.parametrize(
    ("kept", "complaint"),
    [
        ((1, 2, 3), "without its required 'reasoning' item"),
        ((0,), "without its required following item"),
        ((0, 1, 2), "No tool output found"),
        ((3,), "No tool call found"),
    ],
)
def test_items_that_belong_together_cannot_be_parted(kept, complaint):
    fake = FakeResponses([LOOK])
    items = fake.turn(fake.send({"model": fake.model, "input": "Hello"}), ["README.md"])
    with pytest.raises(Rejected, match=complaint):
        fake.send({"model": fake.model, "input": [HELLO, *(items[index] for index in kept)]})


@pytest.mark.parametrize(("model", "dropped"), [("gpt-6.1-sol", 0), ("gpt-6.2-sol", 1)])
def test_newer_models_drop_the_reasoning_after_an_edit(model, dropped):
    fake, history = FakeResponses([LOOK, LOOK]), [HELLO]
    for _ in range(2):
        history += fake.turn(fake.send({"model": model, "input": history}), ["README.md"])
    history[4]["output"] = "masked"
    assert len(fake.send({"model": model, "input": history})["input_transformations"]) == dropped
