import pytest

from tests.fakes import Call, FakeGemini, Rejected, Reply

ASK = {"role": "user", "parts": [{"text": "a" * 15_000}]}
SAID = {"role": "model", "parts": [{"text": "Hello."}]}


def ask(*contents, **fields):
    return {"model": FakeGemini.model, "contents": list(contents), **fields}


def exchange():
    fake = FakeGemini([Reply(calls=[Call("ls"), Call("cat")])])
    return fake.turn(fake.send(ask(ASK)), ["README.md", "Hello."])


CALLS, RESULTS = exchange()
SIGNED, SECOND = CALLS["parts"]
UNSIGNED = {"role": "model", "parts": [{"functionCall": SIGNED["functionCall"]}, SECOND]}
MOVED = {"role": "model", "parts": [SIGNED, SECOND | {"thoughtSignature": SIGNED["thoughtSignature"]}]}
ONE_BY_ONE = [{"role": "user", "parts": [part]} for part in RESULTS["parts"]]
BARE_TEXT = {"role": "user", "parts": [{"functionResponse": {"name": "ls", "response": "README.md"}}]}


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (ask(), "contents is not specified"),
        (ask(ASK, prompt_cache_key="a"), "Unknown name"),
        (ask({"role": "assistant", "parts": ASK["parts"]}), "valid role"),
        (ask({"role": "user", "parts": []}), "must not be empty"),
        (ask(CALLS, RESULTS), "call turn comes immediately after a user turn"),
        (ask(ASK, SAID, CALLS, RESULTS), "call turn comes immediately after a user turn"),
        (ask(ASK, RESULTS), "response turn comes immediately after a function call"),
        (ask(ASK, CALLS), "number of function response parts"),
        (ask(ASK, CALLS, *ONE_BY_ONE), "number of function response parts"),
        (ask(ASK, CALLS, BARE_TEXT), "Invalid value"),
        (ask(ASK, UNSIGNED, RESULTS), "missing a thought_signature"),
        (ask(ASK, MOVED, RESULTS), "Corrupted thought signature"),
        (ask(ASK, cachedContent="cachedContents/a", systemInstruction=ASK), "CachedContent can not be used"),
    ],
)
def test_bad_requests_are_rejected(body, complaint):
    with pytest.raises(Rejected, match=complaint):
        FakeGemini().send(body)


def test_only_the_current_turn_needs_its_signatures():
    assert FakeGemini().send(ask(ASK, UNSIGNED, RESULTS, SAID, ASK))["candidates"]


def test_a_prefix_is_cached_unasked_up_to_an_edit():
    fake = FakeGemini()
    for contents in ([ASK, SAID, ASK], [ASK, SAID, ASK, SAID, ASK], [ASK, CALLS, RESULTS]):
        fake.send(ask(*contents))
    assert [request.cache_read for request in fake.requests] == [0, fake.requests[0].tokens, 5000]
