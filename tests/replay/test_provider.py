"""Bills worked out by hand from the providers' cache rules. The model here costs a dollar a token."""

import pytest

from stubble.formats.neutral import Block
from stubble.models import ModelFacts
from stubble.replay.meter import Segment, TokenCounter
from stubble.replay.provider import Provider

PRICES = {"tokens_per_o200k": 1, "input_price": 1e6, "cache_read": 0.1, "min_cacheable": 1000}
CLAUDE = ModelFacts(family="claude", cache_write=1.25, cache_write_1h=2, **PRICES)
OLDER_GPT = ModelFacts(family="gpt", cache_write=1, cache_seconds=600, **PRICES)
NEWER_GPT = ModelFacts(family="gpt", cache_write=1.25, cache_seconds=1800, takes_breakpoints=True, **PRICES)


def segment(name, marker=None, tokens=1000, kinds=("text",)):
    return Segment(hash(name), tokens, [Block(kind) for kind in kinds], "", marker)


@pytest.fixture
def bill():
    provider = Provider()

    def send(*segments, at=0, facts=CLAUDE, automatic=None, model="one"):
        charged = provider.bill(segments, model, facts, at, automatic)
        return charged.read, charged.written, round(charged.dollars)

    return send


def test_claude_writes_up_to_the_last_marker_and_reads_it_back(bill):
    assert bill(segment("a")) == (0, 0, 1000)
    assert bill(segment("a", "5m"), segment("b")) == (0, 1000, 1250 + 1000)
    assert bill(segment("a"), segment("b"), automatic="5m") == (1000, 1000, 100 + 1250)


def test_a_short_prefix_is_not_cached(bill):
    assert [bill(segment("a", "5m", tokens=999)) for _ in range(2)] == [(0, 0, 999)] * 2


def test_an_entry_lasts_from_its_last_read(bill):
    assert [bill(segment("a", "5m"), at=at)[0] for at in (0, 290, 580, 881)] == [0, 1000, 1000, 0]


def test_an_hour_costs_double_and_outlasts_a_pause(bill):
    assert bill(segment("a", "1h"), segment("b", "5m")) == (0, 2000, 2000 + 1250)
    assert bill(segment("a", "1h"), segment("b", "5m"), at=3000) == (1000, 1000, 100 + 1250)


def test_extending_a_prefix_to_an_hour_is_charged_once(bill):
    bill(segment("a", "5m"))
    assert bill(segment("a"), segment("b", "1h")) == (1000, 1000, 100 + 750 + 2000)
    assert bill(segment("a"), segment("b"), segment("c", "1h")) == (2000, 1000, 200 + 2000)


def test_an_edit_keeps_only_an_entry_that_was_written_ahead_of_it(bill):
    bill(segment("a", "5m"), segment("b"), segment("c", "5m"))
    bill(segment("a"), segment("b", "5m"), segment("c", "5m"))
    assert bill(segment("a"), segment("b", "5m"), segment("edited", "5m"))[0] == 1000


def test_another_model_has_another_cache(bill):
    bill(segment("a", "5m"))
    assert bill(segment("a", "5m"), model="two")[0] == 0


@pytest.mark.parametrize(
    ("kinds", "read"), [(["text"] * 19, 1000), (["text"] * 20, 0), (["call"] * 30 + ["result"] * 30, 1000)]
)
def test_a_marker_looks_back_twenty_positions(bill, kinds, read):
    bill(segment("a", "5m"))
    assert bill(segment("a"), segment("b", "5m", kinds=kinds))[0] == read


def test_older_openai_models_cache_every_prefix_free_in_steps_of_128(bill):
    assert bill(segment("a"), segment("b"), facts=OLDER_GPT) == (0, 0, 2000)
    assert bill(segment("a"), segment("edited"), facts=OLDER_GPT) == (896, 0, 90 + 1104)
    assert bill(segment("a"), facts=OLDER_GPT, at=601)[0] == 0


def test_newer_openai_models_cache_at_the_end_and_at_breakpoints(bill):
    assert bill(segment("a", "5m"), segment("b"), segment("c"), facts=NEWER_GPT) == (0, 3000, 3750)
    assert bill(segment("a"), segment("b"), segment("c"), facts=NEWER_GPT, at=1700)[0] == 3000
    assert bill(segment("a", "5m"), segment("b"), segment("edited"), facts=NEWER_GPT, at=1700)[0] == 1000


def test_a_long_prompt_is_billed_whole_at_the_higher_rate(bill):
    tiered = CLAUDE.model_copy(update={"long_prompt_over": 1000, "long_prompt_factor": 5})
    assert [bill(segment("a", tokens=tokens), facts=tiered)[2] for tokens in (1000, 1001)] == [1000, 5005]


def test_a_marker_does_not_change_a_message_but_its_text_does():
    marked = [{"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
    counter = TokenCounter("anthropic")
    bare, same, other = (counter.message({"role": "user", "content": each}) for each in ("Hello", marked, "Hullo"))
    assert (bare.key == same.key, bare.key == other.key, bare.marker, same.marker) == (True, False, None, "1h")
