"""Paired 95% intervals for the difference between an arm and the baseline."""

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
    """The share of pairs that only the arm solved, less the share that only the baseline solved.

    Student's interval and the bootstrap both shrink to nothing when a few pairs all agree, which would pass for proof
    that nothing is lost. So each share gets an exact interval of 97.5%, and both hold at least 95% of the time.
    """
    pairs = list(zip(arm, baseline, strict=True))
    won, lost = (stats.binomtest(pairs.count(pair), len(pairs)) for pair in ((True, False), (False, True)))
    wins, losses = won.proportion_ci(0.975), lost.proportion_ci(0.975)
    return Difference(won.statistic - lost.statistic, wins.low - losses.high, wins.high - losses.low)
