import pytest
import tiktoken

from stubble import ConfigError, Conversation
from stubble.ledger.calibration import Calibration
from stubble.prompt.measure import counter, exact_counter
from tests.loop import Loop

# One token to a byte. The pattern's look-ahead is o200k_base's, and is what overflows on a long run of spaces.
BYTES = tiktoken.Encoding(
    "bytes",
    pat_str=r"\s+(?!\S)|\s+|\S{1,8}",
    mergeable_ranks={bytes([byte]): byte for byte in range(256)},
    special_tokens={"<|endoftext|>": 256},
)
AWKWARD = {"spaces": " " * 1_000_000 + "x", "special token": "<|endoftext|>", "NUL": "\0" * 100}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_text_is_counted_by_either_tokenizer(name):
    text = AWKWARD[name]
    assert exact_counter(BYTES)(text) == len(text)
    assert 0 < counter("estimate")(text) <= len(text)


@pytest.mark.parametrize("count", [exact_counter(BYTES), counter("estimate")], ids=["exact", "estimate"])
def test_nothing_is_no_tokens_and_a_lone_surrogate_is_some(count):
    assert count("") == 0
    assert count("\ud83d") > 0


def test_the_tokenizer_setting_selects_tiktoken(config, monkeypatch):
    monkeypatch.setattr(tiktoken, "get_encoding", {"o200k_base": BYTES}.get)
    request = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "word " * 1000}]}
    report = Conversation("exact", config.replace(tokenizer="o200k_base")).prepare(request, "openai-chat").report
    assert report.tokens == pytest.approx(5000, abs=10)


def test_a_vocabulary_that_cannot_be_fetched_names_the_setting_and_the_way_out(monkeypatch):
    def offline(name):
        raise ConnectionError(name)

    monkeypatch.setattr(tiktoken, "get_encoding", offline)
    with pytest.raises(ConfigError, match=r"'tokenizer'.*TIKTOKEN_CACHE_DIR"):
        counter("o200k_base")


@pytest.mark.parametrize("characters_per_token", [2, 3, 5])
def test_usage_corrects_the_estimate(config, format, characters_per_token):
    loop = Loop(config, format)
    loop.fake.characters_per_token = characters_per_token
    for _ in range(8):
        report = loop.read()
    assert report.tokens == pytest.approx(loop.fake.requests[-1].tokens, rel=0.05)


def test_only_the_change_since_the_last_usage_is_estimated():
    calibration = Calibration(ratio=1).observed(100_000, 200_000)
    assert calibration.tokens(100_000) == 200_000
    assert calibration.tokens(101_000) == pytest.approx(202_000, abs=50)
    assert calibration.tokens(101_000) < calibration.at_most(101_000) < 204_000


def test_an_odd_usage_figure_is_believed_only_when_the_next_agrees_and_never_moves_the_scale():
    doubted = Calibration(ratio=1.5).observed(100, 50_000)
    assert doubted.tokens(200) == 300
    assert doubted.observed(200, 300).tokens(200) == 300
    believed = doubted.observed(200, 50_150)
    assert (believed.scale, believed.tokens(300)) == (1.5, 50_300)


def test_removing_content_never_estimates_below_its_share():
    assert Calibration(ratio=1.5).anchored(10_000, 1000).tokens(5000) == 500


def test_a_refusal_replaces_what_was_learned():
    calibration = Calibration(ratio=1).observed(100_000, 100_000).corrected(110_000, 220_000)
    assert (calibration.scale, calibration.tokens(110_000)) == (2, 220_000)


def test_what_a_refusal_taught_lasts_only_if_the_next_usage_agrees():
    refused = Calibration(ratio=1).corrected(10_000, 30_000)
    assert refused.observed(5000, 5000).scale == 1
    assert refused.observed(5000, 15_000).scale == pytest.approx(3, rel=0.05)


def test_new_content_is_uncertain_even_where_an_edit_took_out_as_much():
    calibration = Calibration().observed(10_000, 15_000)
    assert calibration.at_most(10_000) < 15_100
    assert calibration.at_most(10_000, new_units=4000) > 16_000
