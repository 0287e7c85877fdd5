import subprocess
import sys
import tomllib
from importlib.resources import files

import pytest

from stubble import Config, ConfigError, Conversation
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
        ("openai/o9", "gpt"),
        ("openai/gpt-oss-999b", "other"),
        ("amazon.nova-9-pro-v1:0", "nova"),
        ("models/gemini-9-pro", "gemini"),
        ("", "other"),
    ],
)
def test_an_unknown_model_gets_safe_defaults(model, family):
    facts = model_facts(model)
    assert (facts.known, facts.family) == (False, family)
    assert (facts.binds_thinking, facts.takes_breakpoints, facts.cache_write_1h) == (family == "claude", False, None)
    assert facts.takes_cache_key == (family == "gpt")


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


@pytest.mark.parametrize(
    ("model", "from_5"),
    [
        ("claude-haiku-5-5", True),
        ("claude-sonnet-5", True),
        ("us.anthropic.claude-opus-6-v1:0", True),
        ("claude-haiku-4-5", False),
        ("claude-3-5-sonnet-20241022", False),
    ],
)
def test_claude_from_version_5_always_thinks_and_has_a_long_window(model, from_5):
    facts = model_facts(model)
    assert (facts.always_thinks, facts.window == 1_000_000) == (from_5, from_5)


@pytest.mark.parametrize(
    ("model", "takes"),
    [
        ("azure/gpt-5.5", True),
        ("bedrock/us.openai.gpt-5.6-sol", True),
        ("bedrock_mantle/openai.gpt-5.5", True),
        ("bedrock/converse/us.openai.gpt-5.6-sol", False),
        ("bedrock/openai.gpt-5.5", False),
    ],
)
def test_the_route_decides_whether_a_cache_key_is_taken(model, takes):
    assert model_facts(model).takes_cache_key == takes


def test_a_cache_key_is_no_gain_from_gpt_5_6_on():
    older = ["gpt-5.5", "azure/gpt-35-turbo", "o3", "gpt-4o"]
    newer = ["gpt-5.6", "azure/gpt-5.6-luna", "gpt-5.10", "gpt-6-astra-healthcare", "gpt-9"]
    assert [model for model in older + newer if model_facts(model).gains_from_cache_key] == older


ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/k3j9x"


@pytest.mark.parametrize("alias", [ARN, "team-default", "ollama/fast", "supernova-prod"])
def test_an_alias_is_not_recognised_until_the_user_says_what_it_is(alias):
    assert not model_facts(alias).recognised
    assert model_facts(alias, {alias: {"window": 9000}}).recognised
    config = Config(models={alias: {"same_as": "claude-opus-5-6"}})
    assert model_facts(alias, config.models) == model_facts("claude-opus-5-6")
    assert model_facts(f"bedrock/converse/{alias}", config.models) == model_facts("claude-opus-5-6")


@pytest.mark.parametrize("model", ["deepseek-v9", "Qwen/Qwen9-1B", "kimi-k9", "claude-opus-9", "gpt-9"])
def test_a_vendor_s_new_model_is_recognised(model):
    assert model_facts(model).recognised


def test_aliases_chain_and_the_nearest_fact_wins():
    models = {"a": {"same_as": "b", "window": 1000}, "b": {"same_as": "gpt-5.4", "window": 2000, "input_price": 9}}
    facts = model_facts("a", Config(models=models).models)
    assert (facts.family, facts.window, facts.input_price) == ("gpt", 1000, 9)


def test_a_deployment_with_a_misleading_name_does_not_rename_the_model_itself():
    models = Config(models={"azure/gpt-4o": {"same_as": "gpt-5.4"}}).models
    assert model_facts("azure/gpt-4o", models) == model_facts("gpt-5.4")
    assert model_facts("gpt-4o", models) == model_facts("gpt-4o")


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ({"a": {"same_as": "claude-opsu-5-6"}}, "a.same_as.*did you mean 'claude-opus-5-6'"),
        ({"a": {"same_as": "b"}, "b": {"same_as": "a"}}, "loop, a -> b -> a"),
        ({"a": {"same_as": 5}}, "a.same_as"),
    ],
)
def test_a_wrong_alias_is_refused(models, cause):
    with pytest.raises(ConfigError, match=cause):
        Config(models=models)


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("o3", 200_000),
        ("azure/o3-2025-04-16", 200_000),
        ("us.amazon.nova-pro-v1:0", 300_000),
        ("bedrock/converse/us.amazon.nova-pro-v1:0", 300_000),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", 200_000),
        ("kimi-k2.5", 262_144),
    ],
)
def test_an_unlisted_model_gets_its_published_window_and_price(model, window):
    facts = model_facts(model)
    assert (facts.known, facts.recognised, facts.window) == (True, True, window)
    assert facts.input_price > 0
    assert facts.cache_read < 1


def test_the_table_adds_what_is_not_published():
    assert model_facts("gpt-5.6") == model_facts("gpt-5.6-sol")
    assert model_facts("gpt-5-nano").max_input == 272_000


@pytest.mark.parametrize("model", ["ollama/deepseek-chat", "deepseek-r1:8b", "gpt-oss:120b", "house-model", "gpt-7"])
def test_a_local_or_unknown_model_gets_no_price(model):
    facts = model_facts(model)
    assert (facts.input_price, facts.known) == (0, False)


def test_a_listed_model_does_not_load_the_published_prices():
    program = "import sys, stubble.models as m; m.model_facts('gpt-5.5'); assert 'genai_prices' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
