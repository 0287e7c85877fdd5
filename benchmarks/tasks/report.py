"""What came of a run, as tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from inspect_ai.log import EvalSampleSummary
from inspect_ai.scorer import CORRECT

from . import intervals
from .arms import WHOLE
from .intervals import Difference


@dataclass(frozen=True)
class Episode:
    """`calls` and `dollars` include those for summaries. One that ended in an `error` is not solved."""

    task: str
    seed: int
    arm: str
    solved: bool
    calls: int
    dollars: float
    was_capped: bool = False
    error: str | None = None


def episode_of(sample: EvalSampleSummary) -> Episode:
    return Episode(
        **sample.metadata,
        solved=any(score.value == CORRECT for score in (sample.scores or {}).values()),
        calls=sample.turn_count or 0,
        dollars=sum(usage.total_cost or 0 for usage in sample.model_usage.values()),
        was_capped=sample.limit == "cost",
        error=sample.error,
    )


def report(episodes: Sequence[Episode], arms: Sequence[str]) -> str:
    by_arm = _paired(episodes, arms)
    parts = []
    if pairs := len(by_arm[WHOLE]):
        parts.append(f"Pairs: {pairs}. In brackets, the difference from {WHOLE} and its 95% interval.")
        parts += [_totals(by_arm), _by_task(by_arm)]
    if any(episode.was_capped for episode in episodes):
        parts.append("The run stopped at its cap. A task that some arm did not finish is left out of every arm.")
    if failed := [episode for episode in episodes if episode.error]:
        first = failed[0]
        parts.append(f"Errors, counted as not solved: {len(failed)}. The first, in {first.arm}: {first.error}")
    parts.append(f"Spent in all: ${sum(episode.dollars for episode in episodes):.2f}")
    return "\n\n".join(parts)


def _paired(episodes: Sequence[Episode], arms: Sequence[str]) -> dict[str, list[Episode]]:
    """Each arm's episodes in the same order, of the tasks and seeds that every arm played to an end."""
    played: dict[tuple[str, int], dict[str, Episode]] = defaultdict(dict)
    for episode in episodes:
        if not episode.was_capped:
            played[episode.task, episode.seed][episode.arm] = episode
    complete = [each for each in played.values() if len(each) == len(arms)]
    return {arm: [each[arm] for each in complete] for arm in arms}


def _totals(by_arm: dict[str, list[Episode]]) -> str:
    rows = [["Arm", "Solved", "Calls a task", "Dollars a task"]]
    base_solved, base_calls, base_dollars = _measures(by_arm[WHOLE])
    for arm, episodes in by_arm.items():
        solved, calls, dollars = _measures(episodes)
        row = [arm, f"{fmean(solved):.0%}", f"{fmean(calls):.1f}", f"{fmean(dollars):.3f}"]
        if arm != WHOLE and len(episodes) > 1:  # One pair says nothing of the spread.
            row[1] += _bracket(intervals.of_shares(solved, base_solved), "+.0%")
            row[2] += _bracket(intervals.of_means(calls, base_calls), "+.1f")
            row[3] += _bracket(intervals.of_means(dollars, base_dollars), "+.3f")
        rows.append(row)
    return _table(rows)


def _by_task(by_arm: dict[str, list[Episode]]) -> str:
    tasks = list(dict.fromkeys(episode.task for episode in by_arm[WHOLE]))
    rows = [["Solved", *tasks]]
    for arm, episodes in by_arm.items():
        outcomes = [[episode.solved for episode in episodes if episode.task == task] for task in tasks]
        rows.append([arm, *(f"{sum(each)}/{len(each)}" for each in outcomes)])
    return _table(rows)


def _measures(episodes: Sequence[Episode]) -> tuple[list[bool], list[int], list[float]]:
    return [each.solved for each in episodes], [each.calls for each in episodes], [each.dollars for each in episodes]


def _bracket(difference: Difference, spec: str) -> str:
    return f" ({difference.mean:{spec}}, {difference.low:{spec}} to {difference.high:{spec}})"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
