from itertools import product

import pytest
from scipy import stats

from benchmarks.tasks import intervals
from benchmarks.tasks.report import Episode, report

ARMS = ["whole", "summary"]


def test_the_interval_of_means_is_that_of_a_paired_test():
    arm, baseline = [12, 55, 31, 104, 9], [10, 50, 30, 100, 9]
    assert intervals.of_means(arm, baseline) == pytest.approx(
        (2.4, *stats.ttest_rel(arm, baseline).confidence_interval())
    )


def test_a_few_pairs_that_all_agree_do_not_pass_for_proof():
    mean, low, high = intervals.of_shares([True] * 18, [True] * 18)
    assert (mean, low, high) == pytest.approx((0, -0.176, 0.176), abs=0.001)


def test_pairs_that_agree_narrow_the_interval_of_shares():
    half = [True] * 20 + [False] * 20
    assert intervals.of_shares(half, half).high < intervals.of_shares(half, half[::-1]).high / 2


@pytest.mark.parametrize("chances", [(0.7, 0.05, 0.2, 0.05), (0.4, 0.1, 0.1, 0.4), (0.1, 0.02, 0.8, 0.08)])
def test_the_interval_of_shares_holds_the_truth_about_95_times_in_100(chances):
    kinds, pairs, covered = [(True, True), (True, False), (False, True), (False, False)], 12, 0
    for counts in product(range(pairs + 1), repeat=4):
        if sum(counts) == pairs:
            outcomes = [kind for kind, count in zip(kinds, counts, strict=True) for _ in range(count)]
            _, low, high = intervals.of_shares(*zip(*outcomes, strict=True))
            covered += (low <= chances[1] - chances[2] <= high) * stats.multinomial.pmf(counts, pairs, chances)
    assert 0.93 < covered < 0.995


def test_episodes_are_paired_by_task_and_seed_in_whatever_order_they_ended():
    whole = [Episode("fact", seed, "whole", True, 10 * seed, seed) for seed in range(1, 4)]
    summary = [Episode("fact", seed, "summary", True, 10 * seed + 2, seed + 0.5) for seed in range(3, 0, -1)]
    text = report([*whole, *summary], ARMS)
    assert "22.0 (+2.0, +2.0 to +2.0)" in text
    assert "2.500 (+0.500, +0.500 to +0.500)" in text


def test_a_task_that_the_cap_cut_short_is_left_out_of_every_arm_but_not_of_the_total():
    episodes = [Episode("fact", 0, arm, True, 5, 1) for arm in ARMS]
    episodes += [Episode("todo", 0, "whole", True, 5, 1), Episode("todo", 0, "summary", False, 1, 1, was_capped=True)]
    text = report(episodes, ARMS)
    assert "Pairs: 1." in text
    assert "todo" not in text
    assert "Spent in all: $4.00" in text
