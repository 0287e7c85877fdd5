"""Paired 95% intervals for the difference between an arm and the baseline."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from scipy import stats


class Difference(NamedTuple):
    mean: float
    low: float
    high: float


def of_means(arm: Sequence[float], baseline: Sequence[float]) -> Difference:
    """Student's interval. It needs two pairs or more."""
    differences = [ours - theirs for ours, theirs in zip(arm, baseline, strict=True)]
    mean = fmean(differences)
    margin = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    return Difference(mean, mean - margin, mean + margin)


def of_shares(arm: Sequence[bool], baseline: Sequence[bool]) -> Difference:
    """Newcombe's interval, which joins Wilson's intervals for the two shares by how well the pairs agree.

    Student's interval and the bootstrap both shrink to nothing when a few pairs all agree, and that would pass for
    proof that nothing is lost.
    """
    ours, theirs = (stats.binomtest(sum(solved), len(solved)) for solved in (arm, baseline))
    our_range, their_range = ours.proportion_ci(method="wilson"), theirs.proportion_ci(method="wilson")
    correlation = _correlation(arm, baseline)

    def joined(one: float, other: float) -> float:
        return math.sqrt(one**2 - 2 * correlation * one * other + other**2)

    mean = ours.statistic - theirs.statistic
    below = joined(ours.statistic - our_range.low, their_range.high - theirs.statistic)
    above = joined(our_range.high - ours.statistic, theirs.statistic - their_range.low)
    return Difference(mean, mean - below, mean + above)


def _correlation(arm: Sequence[bool], baseline: Sequence[bool]) -> float:
    count, ours, theirs = len(arm), sum(arm), sum(baseline)
    spread = math.sqrt(ours * (count - ours) * theirs * (count - theirs))
    if not spread:  # One of the two solved every task, or none.
        return 0
    both = sum(one and other for one, other in zip(arm, baseline, strict=True))
    agreement: float = count * both - ours * theirs
    if agreement > 0:  # A few pairs that agree by chance must not narrow the interval.
        agreement = max(0, agreement - count / 2)
    return agreement / spread
