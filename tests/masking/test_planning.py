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


@pytest.mark.parametrize(("limit", "masked"), [(95_000, {0}), (75_000, {0, 1, 2}), (10_000, {0})])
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
