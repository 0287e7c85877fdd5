import pytest

from stubble import ContextOverflow
from tests.loop import Loop, dumped

CLAUDE_FORMATS = ["anthropic", "bedrock"]
ADAPTIVE = {"type": "adaptive"}


def binding(behaviour):
    thinking = {**ADAPTIVE, "block_binding": {"prefix_mismatch_behavior": behaviour}}
    return {"thinking": thinking, "betas": ["thinking-binding-controls-2026-08-01"]}


@pytest.mark.parametrize("format", CLAUDE_FORMATS)
@pytest.mark.parametrize("feed_back", [False, True])
def test_drop_block_is_sent_from_the_first_edit_on_and_not_before(small, format, feed_back):
    loop = Loop(small, format, thinks=True, feed_back=feed_back)
    loop.read_until_edit()
    loop.restart()
    report = loop.read()
    dropping = ["drop_block" in dumped(request.body) for request in loop.fake.requests]
    assert dropping == [False] * (len(dropping) - 2) + [True, True]
    assert loop.fake.requests[-1].dropped_thinking
    assert format == "bedrock" or report.thinking_dropped == len(loop.fake.requests[-2].dropped_thinking)


def test_the_caller_s_betas_travel_with_the_new_one(small):
    loop = Loop(small, thinks=True, betas=["one-2026-01-01"], extra_headers={"X-Trace": "7"}, thinking=ADAPTIVE)
    loop.read_until_edit()
    assert loop.fake.requests[-1].betas == {"one-2026-01-01", "thinking-binding-controls-2026-08-01"}
    assert loop.fake.requests[-1].headers["x-trace"] == "7"


@pytest.mark.parametrize(("thinks", "model"), [(False, "claude-opus-5-6"), (True, "claude-opus-5")])
def test_thinking_is_never_switched_on(small, thinks, model):
    loop = Loop(small, thinks=thinks, model=model)
    loop.read_until_edit()
    assert "thinking" not in loop.prepared.request
    assert "extra_headers" not in loop.prepared.request


@pytest.mark.parametrize("feed_back", [False, True])
@pytest.mark.parametrize(
    ("format", "model"), [("anthropic", None), ("bedrock", None), ("openai-chat", "claude-opus-5-6")]
)
def test_stripped_thinking_is_gone_for_good(small, format, model, feed_back):
    extra = {"model": model} if model else {}
    loop = Loop(small.replace(thinking="strip"), format, thinks=True, feed_back=feed_back, **extra)
    for _ in range(2):
        loop.read_until_edit()
        loop.restart()
        loop.read()
    assert "drop_block" not in dumped(loop.prepared.request)
    assert dumped(loop.prepared.request).count("Step ") <= 3


def test_a_strip_waits_for_the_end_of_a_tool_round(small):
    loop = Loop(small.replace(thinking="strip"), thinks=True)
    while loop.read().pressure < 0.8:
        pass
    loop.ask(loop.reply(text="Done."))
    assert not loop.edits
    loop.say("Thanks. Now the docs.")
    assert loop.read().edited


def test_thinking_is_stripped_once_the_caller_turns_it_off(small):
    loop = Loop(small, thinks=True, thinking=ADAPTIVE, model="claude-sonnet-5-5")
    loop.read_until_edit()
    loop.extra["thinking"], loop.thinks = {"type": "disabled"}, False
    assert [edit.kind for edit in loop.read(10).edits] == ["thinking"]
    assert not loop.read(10).edited


@pytest.mark.parametrize("format", [*CLAUDE_FORMATS, "openai-responses"])
def test_preserve_offloads_and_stakes_but_never_edits(small, format):
    loop = Loop(small.replace(thinking="preserve"), format, thinks=True)
    loop.read(20_000)
    assert loop.read().offloaded
    with pytest.raises(ContextOverflow, match="preserve"):
        loop.read_until_edit()
    assert not any(request.dropped_thinking for request in loop.fake.requests)
    assert loop.fake.requests[-1].cache_read > 20_000


def test_preserve_masks_what_follows_the_last_thinking(small):
    loop = Loop(small.replace(thinking="preserve"), thinks=True)
    loop.read()
    loop.read()
    loop.thinks = False
    loop.read_until_edit()
    assert ["masked" in seen for seen in loop.seen[:3]] == [False, True, True]
    assert "drop_block" not in dumped(loop.prepared.request)


@pytest.mark.parametrize("behaviour", ["drop_block", "error"])
def test_the_caller_s_own_binding_wins(small, behaviour):
    loop = Loop(small, thinks=True, **binding(behaviour))
    loop.read_until_edit()
    assert loop.prepared.request["thinking"] == binding(behaviour)["thinking"]
    assert (loop.reports[-2].pressure > 0.9) == (behaviour == "error")


def test_a_history_that_stubble_joins_late_is_accepted(config):
    loop = Loop(config.replace(offload_over=100_000, parallel_budget=100_000), thinks=True)
    loop.read(20_000)
    loop.read()
    loop.config = config.replace(directory=config.directory / "other")
    loop.restart()
    assert [edit.kind for edit in loop.read().edits] == ["offload"]
