import tomllib
from importlib.resources import files

import pytest

from stubble import Conversation
from stubble.models import model_facts

LISTED = tomllib.loads(files("stubble").joinpath("models.toml").read_text(encoding="utf-8"))["models"]


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5"),
        ("claude-opus-5-20260601", "claude-opus-5"),
        ("claude-opus-5-6[1m]", "claude-opus-5-6"),
        ("claude-sonnet-5-latest", "claude-sonnet-5"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/eu.anthropic.claude-fable-5-2", "claude-fable-5-2"),
        ("claude-haiku-4-5@20251001", "claude-haiku-4-5"),
        ("publishers/anthropic/models/claude-opus-5-6@default", "claude-opus-5-6"),
        ("openrouter/anthropic/claude-opus-5.6:thinking", "claude-opus-5-6"),
        ("anthropic:Claude-Opus-5-6", "claude-opus-5-6"),
        ("claude-proxy/claude-sonnet-5-6", "claude-sonnet-5-6"),
        ("azure/gpt-5.4-mini-2026-03-17", "gpt-5.4-mini"),
        ("ft:gpt-4o-mini-2024-07-18:shop::a1b2", "gpt-4o-mini"),
    ],
)
def test_an_id_resolves_to_the_model_that_it_names(model, name):
    assert model_facts(model).known
    assert model_facts(model) == model_facts(name)


def test_every_listed_model_is_known_and_priced():
    assert [name for name in LISTED if not (model_facts(name).known and model_facts(name).input_price)] == []


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("claude-opus-5-7", "claude"),
        ("gpt-7", "gpt"),
        ("openai/o3", "gpt"),
        ("openai/gpt-oss-120b", "other"),
        ("amazon.nova-pro-v1:0", "other"),
        ("", "other"),
    ],
)
def test_an_unknown_model_gets_safe_defaults(model, family):
    facts = model_facts(model)
    assert (facts.known, facts.family) == (False, family)
    assert (facts.binds_thinking, facts.takes_breakpoints, facts.cache_write_1h) == (True, False, None)
    assert facts.window <= 200_000


def test_an_override_changes_only_its_facts_under_any_id_of_the_model():
    facts = model_facts("us.anthropic.claude-opus-5-6-v1:0", {"claude-opus-5-6": {"input_price": 3}})
    assert facts == model_facts("claude-opus-5-6").model_copy(update={"input_price": 3})


def test_the_override_of_the_exact_id_wins():
    overrides = {"gpt-5.4": {"window": 1000}, "azure/gpt-5.4": {"window": 2000}}
    assert [model_facts(model, overrides).window for model in overrides] == [1000, 2000]


def test_a_listed_model_can_be_moved_out_of_its_family():
    facts = model_facts("gpt-5.4", {"gpt-5.4": {"family": "other"}})
    assert (facts.family, facts.window) == ("other", model_facts("gpt-5.4").window)


def test_a_model_of_one_s_own_takes_its_window_from_the_settings(config):
    conversation = Conversation("own", config.replace(models={"llama": {"window": 32_000}}))
    request = {"model": "llama", "max_tokens": 2000, "messages": [{"role": "user", "content": "Hello."}]}
    prepared = conversation.prepare(request, "openai-chat")
    assert prepared.report.budget == 30_000
    assert prepared.request == request
