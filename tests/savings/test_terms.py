"""The price of a call follows what its response says of how it was served."""

import pytest

from stubble import Conversation
from tests.loop import lines_of

QUESTION = {"role": "user", "content": lines_of(6000, "question")}
TOKENS = 100_000


def savings_of(config, format, model, response, **options):
    histories = {
        "openai-responses": {"input": [QUESTION]},
        "gemini": {"contents": QUESTION["content"]},
        "bedrock": {"modelId": model, "messages": [{"role": "user", "content": [{"text": QUESTION["content"]}]}]},
    }
    conversation = Conversation("terms", config)
    conversation.prepare({"model": model, **histories.get(format, {"messages": [QUESTION]}), **options}, format)
    conversation.observe(response)
    return Conversation("terms", config).savings()  # It is read from the store.


def claude(**usage):
    return "anthropic", {"content": [], "usage": {"input_tokens": TOKENS, "output_tokens": 1000, **usage}}


def responses(**fields):
    return "openai-responses", {"output": [], "usage": {"input_tokens": TOKENS, "output_tokens": 1000}, **fields}


def chat(**fields):
    return "openai-chat", {"usage": {"prompt_tokens": TOKENS, "completion_tokens": 1000}, **fields}


def gemini(**usage):
    return "gemini", {"usageMetadata": {"promptTokenCount": TOKENS, "candidatesTokenCount": 1000, **usage}}


def bedrock(**fields):
    return "bedrock", {"usage": {"inputTokens": TOKENS, "outputTokens": 1000}, **fields}


@pytest.mark.parametrize("mode", ["on", "shadow"])
@pytest.mark.parametrize(
    ("model", "served", "per_million"),
    [
        ("claude-opus-5-6", claude(speed="standard", service_tier="standard", inference_geo="global"), 4),
        ("claude-opus-5-6", claude(speed="fast"), 8),
        ("claude-opus-5-6", claude(speed="fast", inference_geo="us"), 8.8),
        ("claude-opus-5-6", claude(service_tier="batch"), 2),
        ("claude-opus-5-6", claude(service_tier="priority"), 4),
        ("claude-opus-5-6", claude(speed=["fast"], service_tier="new\ud83d"), 4),
        ("gpt-6.2-sol", responses(service_tier="priority"), 4),
        ("gpt-6.2-sol", responses(service_tier="flex"), 1),
        ("gpt-5.5", chat(service_tier="priority"), 12.5),
        ("gemini-4-neon", gemini(trafficType="ON_DEMAND_PRIORITY"), 5.4),
        ("gemini-4-neon", gemini(serviceTier="flex"), 1.5),
        ("global.anthropic.claude-opus-5-6", bedrock(), 4),
        ("eu.anthropic.claude-opus-5-6", bedrock(), 4.4),
        ("us.openai.gpt-5.6-terra", bedrock(serviceTier={"type": "flex"}), 1.1),
    ],
)
def test_speed_tier_and_region_set_the_price(config, mode, model, served, per_million):
    format, response = served
    savings = savings_of(config.replace(mode=mode), format, model, response)
    assert savings.spent_usd == pytest.approx(per_million / 10)


def test_the_output_and_the_baseline_are_priced_on_the_same_terms(config):
    usual, fast = (
        savings_of(config.replace(directory=config.directory / speed), format, "claude-opus-5-6", response)
        for speed in ("standard", "fast")
        for format, response in [claude(speed=speed)]
    )
    assert (fast.output_usd, fast.baseline_usd) == pytest.approx((2 * usual.output_usd, 2 * usual.baseline_usd))


def test_a_price_of_one_s_own_takes_the_tier_but_not_the_region_of_its_id(config):
    model = "us.openai.gpt-5.6-terra"
    format, response = bedrock(serviceTier={"type": "flex"})
    savings = savings_of(config.replace(models={model: {"input_price": 3}}), format, model, response)
    assert savings.spent_usd == pytest.approx(0.15)


@pytest.mark.parametrize(
    ("ttl", "split", "multiple"),
    [
        ("12h", {"ttl_12h_tokens": TOKENS}, 2.5),
        ("12h", None, 2.5),
        ("12h", {"ttl_30m_tokens": TOKENS}, 1.25),
        ("30m", {"ttl_30m_tokens": 80_000, "ttl_12h_tokens": 20_000}, 1.5),
        ("30m", None, 1.25),
    ],
)
def test_twelve_hour_writes_cost_the_same_with_and_without_stubble(config, ttl, split, multiple):
    format, response = responses()
    response["usage"]["input_tokens_details"] = {"cache_write_tokens": TOKENS, "cache_write_tokens_details": split}
    savings = savings_of(config, format, "gpt-6.2-sol", response, prompt_cache_options={"ttl": ttl})
    assert (savings.spent_usd, savings.baseline_usd) == pytest.approx((0.2 * multiple, 0.2 * multiple))


def test_bedrock_says_which_writes_last_an_hour(config):
    by_lifetime = [{"ttl": "1h", "inputTokens": 20_000}, {"ttl": "5m", "inputTokens": 80_000}]
    format, response = bedrock(usage={"inputTokens": 0, "cacheWriteInputTokens": TOKENS, "cacheDetails": by_lifetime})
    assert savings_of(config, format, "global.anthropic.claude-opus-5-6", response).spent_usd == pytest.approx(0.56)


def round_of(kind, model=None, **usage):
    return {"type": kind, "model": model, "input_tokens": TOKENS, "output_tokens": 1000, **usage}


@pytest.mark.parametrize("mode", ["on", "shadow"])
def test_an_advisor_is_priced_as_its_own_model_and_is_no_saving(config, mode):
    advice = round_of("advisor_message", "claude-fable-5-2", input_tokens=0, cache_read_input_tokens=TOKENS)
    format, response = claude(iterations=[round_of("message"), advice])
    savings = savings_of(config.replace(mode=mode, ttl="off"), format, "claude-sonnet-5-6", response)
    assert (savings.calls, savings.spent_tokens, savings.baseline_tokens) == (1, 2 * TOKENS, 2 * TOKENS)
    assert (savings.spent_usd, savings.output_usd) == pytest.approx((0.2 + 0.02, 0.01 + 0.04))


def test_an_advisor_with_no_price_is_named(config):
    format, response = claude(iterations=[round_of("message"), round_of("advisor_message", "claude-sage-9")])
    savings = savings_of(config, format, "claude-sonnet-5-6", response)
    assert (savings.spent_usd, savings.unpriced_models) == (pytest.approx(0.2), {"claude-sage-9"})


@pytest.mark.parametrize(("declined", "dollars"), [([], 0.4), ([round_of("message")], 0.4 + 0.8)])
def test_a_fallback_is_priced_as_the_model_that_answered(config, declined, dollars):
    format, response = claude(iterations=[*declined, round_of("fallback_message", "claude-opus-5-6")])
    assert savings_of(config, format, "claude-fable-5-2", response).spent_usd == pytest.approx(dollars)
