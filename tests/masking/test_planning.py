from dataclasses import replace

import pytest

from masking import Bands, Cache, Item, Policy, Prompt, is_due, plan_batch, plan_forced_batch, settled_prefix
from masking.planning import worth_sparing

WARM = Cache(read_price=0.05, write_price=2, entries=[0])
EXPIRED = Cache(read_price=0.05, write_price=2, cold=True, expired=True)
NO_KEEP = Policy(keep=0)


def prompt(tokens, items, cache=WARM, unseen=0):
    """Items a hundred exchanges apart, so that only the last is in use, against a budget of 100,000."""
    placed = [
        replace(item, exchange=item.exchange or 100 * n, start=item.start or 1000 * n) for n, item in enumerate(items)
    ]
    return Prompt(placed, tokens, 100_000, unseen, cache)


def item(kind="read", saving=10_000, exchange=0, start=0, **fields):
    return Item(kind, exchange, start, saving, **fields)


@pytest.mark.parametrize(
    ("tokens", "masked"), [(59_000, None), (60_000, {0}), (80_000, {0, 1, 2}), (85_000, {0, 1, 2, 3, 4})]
)
def test_each_band_opens_its_own_kinds(tokens, masked):
    items = [item(kind) for kind in ("search", "shell", "other", "edit", "agent")]
    batch = plan_batch(prompt(tokens, items), Policy(keep=0, clear_at_least=0))
    assert (batch and batch.results) == masked


def test_a_batch_must_repay_its_rewrite_at_the_model_s_prices():
    items = [item(saving=18_000)]
    assert plan_batch(prompt(60_000, items), NO_KEEP) is None
    assert plan_batch(prompt(60_000, items, Cache(0.1, 1.25, [0])), NO_KEEP).freed == 18_000
    assert plan_batch(prompt(60_000, items * 2), NO_KEEP).freed == 36_000


@pytest.mark.parametrize(("least", "fires"), [(0.1, True), (0.2, False), (10_000, True), (10_001, False)])
def test_clear_at_least_is_a_share_or_tokens(least, fires):
    assert bool(plan_batch(prompt(60_000, [item()]), Policy(keep=0, clear_at_least=least))) == fires


def test_recent_and_unseen_results_stay():
    policy = Policy(keep=2, clear_at_least=0)
    assert plan_batch(prompt(70_000, [item()] * 6), policy).results == {0, 1, 2, 3}
    assert plan_batch(prompt(70_000, [item()] * 6, unseen=5), policy).results == {0}


def test_an_expired_cache_opens_the_bands_early_but_not_at_any_pressure():
    items = [item(), item("shell"), item("edit", 0, arguments_saving=5000, path="old.py"), item(saving=0)]
    assert not is_due(4000, 100_000, EXPIRED, NO_KEEP)
    assert plan_batch(prompt(20_000, items, EXPIRED), NO_KEEP).results == {0}
    late = plan_batch(prompt(58_000, items, EXPIRED), NO_KEEP)
    assert (late.results, late.arguments) == ({0, 1}, set())
    assert plan_batch(prompt(40_000, items), NO_KEEP) is None


def test_a_batch_takes_every_idle_result_wherever_the_cache_entries_are():
    items = [item(saving=200, start=1), item(saving=30_000, start=31_000)]
    batch = plan_batch(prompt(62_000, items, Cache(0.05, 2, [0, 30_000])), NO_KEEP)
    assert (batch.results, batch.freed) == ({0, 1}, 30_200)


def test_the_settled_prefix_ends_at_the_first_result_worth_masking():
    items = [item(saving=0, start=1), item(saving=100, start=10_000), item(start=20_000), item(start=31_000)]
    assert settled_prefix(prompt(50_000, items)) == 20_000


def test_a_forced_batch_gives_up_the_least_useful_first():
    items = [
        item(fragments_saving=1000),
        item("edit", 0, replaced_text_saving=2000, arguments_saving=4000, path="old.py"),
        item(exchange=300, path="main.py"),
        item("edit", 0, exchange=301, replaced_text_saving=500, arguments_saving=3000, path="main.py"),
    ]

    def freed(**levels):
        return plan_forced_batch(prompt(100_000, items), NO_KEEP, **levels).freed

    assert [freed(target=t) for t in (95_000, 89_500, 88_000, 0)] == [10_000, 11_000, 13_500, 13_500]
    assert [freed(target=0, enough=e) for e in (80_000, 0)] == [20_500, 30_500]


@pytest.mark.parametrize(("limit", "masked"), [(90_000, {0}), (89_999, {0, 1, 2}), (70_000, {0, 1, 2}), (69_999, {0})])
def test_kept_results_go_only_if_that_makes_the_prompt_fit(limit, masked):
    assert plan_forced_batch(prompt(100_000, [item()] * 3), Policy(keep=2), target=0, limit=limit).results == masked


def test_what_is_in_use_or_was_fetched_again_is_spared_but_not_what_was_superseded():
    items = [
        item(exchange=1, path="main.py", call="read main"),
        item(exchange=2, path="other.py", call="read other"),
        item(exchange=3, path="main.py", call="read main"),
        item("lookup", exchange=4, retrieved=True),
        item("edit", exchange=5, path="main.py"),
    ]
    assert worth_sparing(items) == [2, 3]


def test_bands_are_configurable():
    policy = Policy(Bands(shell=0.3), keep=0, clear_at_least=0)
    assert plan_batch(prompt(35_000, [item(), item("shell")]), policy).results == {1}


@pytest.mark.parametrize(
    ("saving", "start", "fires"), [(16_000, 4000, True), (15_999, 4000, False), (16_000, 3999, False)]
)
def test_a_batch_must_break_even_in_fifty_calls_on_what_follows_the_last_entry_ahead_of_it(saving, start, fires):
    # It saves 16,000 x 0.125 x 50 = 100,000, and rewrites 70,000 - 16,000 - 4,000 tokens at 2 more than a read.
    cache = Cache(read_price=0.125, write_price=2.125, entries=[0, 4000, 50_000])
    assert bool(plan_batch(prompt(70_000, [item(saving=saving, start=start)], cache), NO_KEEP)) == fires


@pytest.mark.parametrize("cache", [replace(WARM, cold=True), EXPIRED])
@pytest.mark.parametrize(("saving", "fires"), [(9000, True), (8999, False)])
def test_a_batch_whose_rewrite_is_free_must_still_free_fifteen_percent(cache, saving, fires):
    assert bool(plan_batch(prompt(60_000, [item(saving=saving)], cache), NO_KEEP)) == fires


@pytest.mark.parametrize(("least", "saving"), [(0.5, 9000), (0.1, 6000), (20_000, 20_000), (1, 1), (0, 1)])
def test_an_expired_cache_lowers_a_share_to_fifteen_percent_but_not_a_number_of_tokens(least, saving):
    policy = Policy(keep=0, clear_at_least=least)
    assert plan_batch(prompt(60_000, [item(saving=saving)], EXPIRED), policy).freed == saving
    assert plan_batch(prompt(60_000, [item(saving=saving - 1)], EXPIRED), policy) is None


@pytest.mark.parametrize(("tokens", "masked"), [(24_999, {0}), (25_000, {0, 1})])
def test_an_expired_cache_opens_each_band_55_points_early(tokens, masked):
    assert plan_batch(prompt(tokens, [item(), item("shell")], EXPIRED), NO_KEEP).results == masked


def test_a_batch_says_why_it_came_and_leaves_out_what_saves_nothing():
    items = [item(saving=40_000), item("shell"), item("edit", 0)]
    batch = plan_batch(prompt(90_000, items), NO_KEEP)
    assert (batch.reason, batch.results) == ("pressure 90% is past the 80% band", {0, 1})
    assert plan_forced_batch(prompt(90_000, items), NO_KEEP, target=0).reason == "pressure 90% leaves no room"


def test_the_last_three_results_stay_by_default():
    assert plan_batch(prompt(70_000, [item()] * 5), Policy(clear_at_least=0)).results == {0, 1}


def test_with_keep_files_a_read_waits_for_the_edit_band_but_a_search_does_not():
    policy = Policy(keep=0, clear_at_least=0, keep_files=True)
    items = [item("read"), item("search")]
    assert plan_batch(prompt(84_999, items), policy).results == {1}
    assert plan_batch(prompt(85_000, items), policy).results == {0, 1}


@pytest.mark.parametrize(("older", "masked"), [(5000, {0}), (5001, {0, 1})])
def test_fifteen_percent_of_the_budget_is_spared_and_kept_results_use_none_of_it(older, masked):
    fetched_again = [
        item(saving=saving, exchange=n, retrieved=True) for n, saving in enumerate([older, 10_000, 9000], 1)
    ]
    assert plan_batch(prompt(70_000, [item(), *fetched_again]), Policy(keep=1, clear_at_least=0)).results == masked


@pytest.mark.parametrize(("saving", "settled"), [(799, 20_000), (800, 10_000)])
def test_a_result_is_settled_if_200_reads_of_it_cost_less_than_the_rewrite_that_it_saves(saving, settled):
    # 800 x 0.125 x 200 = 20,000, as is the cost of rewriting 10,000 tokens at 2 more than a read.
    items = [item(saving=saving, start=10_000), item(start=20_000)]
    assert settled_prefix(prompt(50_000, items, Cache(0.125, 2.125))) == settled


def test_there_is_no_forced_batch_if_nothing_can_be_freed():
    assert plan_forced_batch(prompt(100_000, [item(saving=0)]), NO_KEEP, target=0) is None
    assert plan_forced_batch(prompt(100_000, []), NO_KEEP, target=0) is None


@pytest.mark.parametrize(("target", "freed"), [(90_000, 10_000), (89_999, 11_000)])
def test_a_forced_batch_stops_exactly_at_its_target(target, freed):
    assert plan_forced_batch(prompt(100_000, [item(fragments_saving=1000)]), NO_KEEP, target=target).freed == freed


@pytest.mark.parametrize(("gap", "first_to_go"), [(50, 1), (51, 0)])
def test_what_was_written_to_a_file_named_in_the_last_50_exchanges_goes_last(gap, first_to_go):
    edits = [item("edit", 0, exchange=n, arguments_saving=1000, path=path) for n, path in [(1, "a.py"), (2, "b.py")]]
    later = [item(saving=0, exchange=100, path="a.py"), item(saving=0, exchange=100 + gap)]
    batch = plan_forced_batch(prompt(100_000, edits + later), NO_KEEP, target=0, enough=99_000)
    assert batch.arguments == {first_to_go}
