"""The savings inside a host that compacts by itself, beside the bill of the same host alone."""

import pytest

from stubble.savings import Savings, savings_by_call
from tests.loop import Loop, lines_of, user_message
from tests.savings.test_estimate import FIRST, LONG_PAUSE, billed, call, last, shadow
from tests.savings.test_savings import Unedited, caching

SUMMARY_USD = 6000 * 20 / 1e6
COMPACTS = {"compacts_at": 100_000, "opening_tokens": 10_000, "latest_tokens": 5000}


def hosted(at, whole, edited=None, **fields):
    return call(at, whole, edited, **COMPACTS | fields)


def summary_request(at, tokens, **fields):
    usage = {"input_tokens": tokens, "cache_read": tokens, "cache_write": 0, "output_tokens": 1000}
    return call(at, (0, 0), is_host_compaction=True, **usage | fields)


def total(*calls):
    return sum(savings_by_call(calls, {}), Savings())


START = hosted(0, (10_000, 0))
NEARLY_FULL = hosted(5, (96_000, 10_000), (40_000, 10_000))
PAST_IT = hosted(10, (101_000, 96_000), (45_000, 40_000))
# The host has compacted alone, and behind stubble it is about to.
FULL_BEHIND = hosted(15, (150_000, 101_000), (94_000, 45_000))
ANEW = hosted(25, (30_000, 0), opening="summary", cache_read=10_000)


def test_the_baseline_compacts_where_the_host_would_have_and_pays_for_the_summary():
    assert last("baseline", START, NEARLY_FULL, PAST_IT) == billed(read=96_000 + 10_000, written=18_000 + 5000)
    savings = total(START, NEARLY_FULL, PAST_IT)
    assert (savings.compactions, savings.baseline_compactions) == (0, 1)
    assert savings.on.baseline.output_usd == pytest.approx(SUMMARY_USD)


def test_the_baseline_grows_from_its_summary_and_a_rewind_takes_it_back():
    calls = START, NEARLY_FULL, PAST_IT
    assert last("baseline", *calls, hosted(15, (106_000, 101_000), (50_000, 45_000))) == billed(33_000, 5000)
    assert last("baseline", *calls, hosted(15, (25_000, 20_000))) == billed(20_000, 5000)


def test_a_summary_after_a_pause_finds_nothing_cached():
    late = hosted(LONG_PAUSE, (101_000, 96_000), (45_000, 0))
    assert last("baseline", START, NEARLY_FULL, late) == billed(plain=96_000, written=33_000)


def test_a_host_that_went_past_the_size_did_not_compact_there():
    savings = total(START, hosted(5, (150_000, 10_000)))
    assert (savings.baseline_compactions, savings.saved_usd) == (0, 0)


@pytest.mark.parametrize("request_", [[], [summary_request(20, 94_000)]], ids=["unseen", "seen"])
def test_a_compaction_behind_stubble_is_spent_once_while_the_baseline_goes_on(request_):
    calls = START, NEARLY_FULL, PAST_IT, FULL_BEHIND
    before, after = total(*calls), total(*calls, *request_, ANEW)
    assert after.spent_tokens - before.spent_tokens == 94_000 + 30_000
    assert (after.calls - before.calls, after.compactions, after.baseline_compactions) == (1, 1, 1)
    assert last("baseline", *calls, *request_, ANEW) == billed(read=82_000, written=5000)


@pytest.mark.parametrize("request_", [[], [summary_request(20, 98_000)]], ids=["unseen", "seen"])
def test_a_compaction_that_stubble_did_not_delay_is_neither_a_saving_nor_a_loss(request_):
    savings = total(START, hosted(5, (98_000, 10_000)), *request_, ANEW)
    assert (savings.compactions, savings.baseline_compactions) == (1, 1)
    assert savings.saved_usd == pytest.approx(0)


def test_a_compaction_that_the_user_asked_for_is_in_the_baseline_at_the_whole_size():
    calls = START, hosted(5, (60_000, 10_000), (40_000, 10_000)), summary_request(20, 40_000)
    assert last("baseline", *calls) == billed(read=60_000)
    assert last("baseline", *calls, ANEW) == billed(read=10_000, written=20_000)


def test_a_history_that_the_user_cleared_costs_no_summary():
    savings = total(START, NEARLY_FULL, ANEW)
    assert (savings.compactions, savings.baseline_compactions) == (0, 0)


def test_in_shadow_mode_the_hosts_compaction_is_on_both_sides():
    before = total(shadow(0, (10_000, 0)))
    after = total(shadow(0, (10_000, 0)), summary_request(5, 10_000, mode="shadow"))
    assert (after.calls, after.spent_tokens) == (1, 20_000)
    assert after.would_save_usd == pytest.approx(before.would_save_usd)


def test_the_share_of_the_bill_counts_the_output():
    savings = total(FIRST, call(5, (30_000, 10_000), (20_000, 10_000), output_tokens=4900))
    assert (savings.baseline_usd, savings.output_usd) == pytest.approx((0.152, 0.098))
    assert (savings.saved_usd, savings.saved_share) == pytest.approx((0.05, 0.2))
    assert str(savings).startswith("stubble saved $0.0500 (about 20% of the bill, 33% of the input)")


def test_a_loss_to_the_hosts_own_compaction_is_printed_as_a_loss():
    later = (hosted(15 + n, (101_000, 101_000), (90_000, 90_000)) for n in range(40))
    text = str(total(START, NEARLY_FULL, hosted(10, (101_000, 96_000), (90_000, 40_000)), *later))
    assert text.startswith("stubble cost an extra $")
    assert "Compactions by the agent: 0, and 1 without stubble." in text


def run_in_host(loop, compacts_at):
    """Returns the dollars of input that the host's requests for a summary cost. They do not pass through stubble."""
    summaries_usd = 0
    for number in range(45):
        loop.read(3000, f"file{number}")
        if (tokens := loop.fake.requests[-1].tokens) + 3000 >= compacts_at:
            summaries_usd += tokens * 0.05 * 4 / 1e6
            summary = user_message(loop.format, lines_of(compacts_at // 4, f"summary{number}"))
            loop.rewrite_history([summary, *loop.history[-2:]])
    return summaries_usd


@pytest.mark.parametrize("budget", [30_000, 52_000])
def test_the_baseline_is_the_bill_of_the_host_alone(config, budget):
    config = config.replace(compacts_at=50_000, skip_repeats=False)
    behind, alone = (
        Loop(config.replace(budget=budget), **caching("1h")),
        Unedited(config.replace(keep_files=True), **caching("1h")),
    )
    for loop in (behind, alone):
        loop.system = [{"type": "text", "text": loop.system, **caching("1h")}]
    run_in_host(behind, 50_000)
    summaries_usd = run_in_host(alone, 50_000)
    assert summaries_usd > 0
    paid_alone = alone.conversation.savings().spent_usd + summaries_usd
    assert behind.conversation.savings().baseline_usd == pytest.approx(paid_alone, rel=0.08)
