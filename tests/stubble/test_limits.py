import pytest

from stubble.formats.neutral import Envelope
from stubble.formats.refusals import refusal
from stubble.models import model_facts
from stubble.prompt.room import limits


@pytest.mark.parametrize(
    ("model", "budget", "max_output", "learned", "expected"),
    [
        ("claude-opus-5-6", None, 4000, None, (200_000, 996_000)),
        ("claude-opus-5-6", 50_000, 4000, None, (50_000, 50_000)),
        ("claude-haiku-4-5", None, 64_000, None, (136_000, 136_000)),
        ("claude-haiku-4-5", 500_000, 4000, None, (196_000, 196_000)),
        ("gpt-5", None, 4000, None, (200_000, 272_000)),
        ("unlisted", 500_000, 4000, None, (500_000, 500_000)),
        ("unlisted", 500_000, 4000, 32_000, (28_000, 28_000)),
        ("gpt-7", None, 128_000, None, (64_000, 64_000)),
    ],
)
def test_the_budget_and_the_hard_limit(config, model, budget, max_output, learned, expected):
    envelope = Envelope(model, [], max_output=max_output)
    assert (
        limits(config.replace(budget=budget), model_facts(model).with_limits(learned), envelope, in_loop=False)[:2]
        == expected
    )


@pytest.mark.parametrize(("window", "reserves"), [(1_000_000, [8000, 32_000]), (8000, [500, 2000])])
def test_an_unstated_reserve_follows_the_phase_and_the_window(config, window, reserves):
    facts, envelope = model_facts("own", {"own": {"window": window}}), Envelope("own", [])
    assert [limits(config, facts, envelope, in_loop=in_loop).reserve for in_loop in (True, False)] == reserves


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Error code: 400 - prompt is too long: 213456 tokens > 200000 maximum", (213_456, 200_000)),
        ("Prompt is too long: 1,213,456 tokens > 1,000,000 maximum", (1_213_456, 1_000_000)),
        ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", (188_240, 200_000)),
        ("An error occurred (ValidationException): Input is too long for requested model.", (None, None)),
        ("maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.", (9000, 8192)),
        ("maximum context length is 8192 tokens. You requested 9000 tokens (8500 in the messages, 500", (8500, 8192)),
        ("Your input exceeds the context window of this model.", (None, None)),
        ("{'code': 'context_length_exceeded'}", (None, None)),
        ("tokens exceed the configured limit of 272000 tokens. Messages resulted in 300000 tokens", (300_000, 272_000)),
        ("The input token count (40000) exceeds the maximum number of tokens allowed (32768).", (40_000, 32_768)),
        ("maximum prompt length is 131072 but the request contains 150000 tokens.", (150_000, 131_072)),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", (40_000, 32_768)),
        ("the request exceeds the available context size, try increasing it", (None, None)),
        ("max_tokens: 200000 > 128000, which is the maximum allowed number of output tokens", None),
        ("This request would exceed your rate limit of 30,000 input tokens per minute.", None),
        ("Request too large for gpt-5 on tokens per min (TPM): Limit 30000, Requested 45000.", None),
    ],
)
def test_a_refusal_is_read_in_each_provider_s_words(message, expected):
    assert refusal(message) == expected
