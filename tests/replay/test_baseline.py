from dataclasses import replace

import pytest

from stubble import Config
from stubble.replay import CacheUse, WholeHistory, compare, write_script
from tests.replay.recordings import agent_run, messages_of, read, reads, script_of, write_lines

HOUR, FIVE_MINUTES, UNTOLD = CacheUse(0, 100, 100), CacheUse(0, 100, 0), CacheUse(0, 100)


@pytest.mark.parametrize(
    ("gap", "use", "choice", "expected"),
    [
        (10, HOUR, "recorded", ("1h", "recorded")),
        (400, FIVE_MINUTES, "recorded", ("5m", "recorded")),
        (10, None, "recorded", ("5m", "cheaper")),
        (400, UNTOLD, "recorded", ("1h", "cheaper")),
        (10, HOUR, "cheaper", ("5m", "cheaper")),
        (10, FIVE_MINUTES, "1h", ("1h", "asked")),
    ],
)
def test_the_baseline_is_what_was_asked_or_else_recorded_or_else_cheaper(gap, use, choice, expected):
    run = agent_run(reads(6), gap=gap)
    for call in run.calls:
        call.recorded_cache = use
    comparison = compare(write_script(run, Config(), print, baseline=choice), WholeHistory(expected[0]))
    assert (comparison.baseline.caching, comparison.baseline.reason) == expected
    assert comparison.without_stubble == comparison.with_stubble
    assert (comparison.without_stubble == comparison.without_stubble_5m) == (expected[0] == "5m")


def test_a_requests_own_marker_is_its_recorded_caching(tmp_path):
    request = {"messages": messages_of(agent_run(reads(2))), "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    (transcript,), _ = read(write_lines(tmp_path / "t.json", [request]))
    baseline = compare(script_of(transcript), WholeHistory()).baseline
    assert (baseline.caching, baseline.reason) == ("1h", "recorded")


def test_a_provider_that_caches_by_itself_has_no_lifetime_to_choose():
    assert compare(script_of(agent_run(reads(1), "openai-chat")), WholeHistory()).baseline.caching == "automatic"


def test_the_real_bill_is_at_the_recorded_models_price_and_only_where_that_is_known():
    run = agent_run(reads(2))
    usage = {"recorded_prompt": 10_000, "recorded_cache": CacheUse(read=6000, written=3000, written_1h=1000)}
    calls = [replace(run.calls[0], **usage), replace(run.calls[1], model="claude-unheard-of", **usage), run.calls[2]]
    paid = compare(script_of(replace(run, calls=calls), model="claude-haiku-4-5"), WholeHistory()).paid
    assert paid.calls == 1
    assert paid.input_cost_usd == pytest.approx((1000 + 6000 * 0.05 + 2000 * 1.25 + 1000 * 2) * 4 / 1e6)
