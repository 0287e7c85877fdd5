"""Comparing the conversations that stubble edited with those that `holdout` kept in shadow mode.

Both sides are measured, so this also catches what no estimate can, such as a model that needs more calls.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import NamedTuple

from offload.text import counted
from stubble.ledger.calls import CallRecord
from stubble.savings.totals import Savings, in_dollars

FEWEST_IN_A_GROUP = 20
# Student's t for a 95% interval at the smallest group. For a larger one it errs on the wide side.
_T_95 = 2.093


class PricedCall(NamedTuple):
    conversation_key: str
    record: CallRecord
    savings: Savings


@dataclass(frozen=True)
class Difference:
    """The mean for a conversation in each group. `change`, `low` and `high` are shares of the held-out mean."""

    measure: str
    on: float
    held_out: float
    change: float
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"  {self.measure.capitalize()}: {self._shown(self.on)} against {self._shown(self.held_out)}, "
            f"{self.change:+.0%} ({self.low:+.0%} to {self.high:+.0%}): {self._verdict()}"
        )

    def _shown(self, mean: float) -> str:
        if self.measure == "input cost":
            return in_dollars(mean)
        return f"{mean:,.1f}"

    def _verdict(self) -> str:
        if self.high < 0:
            return "lower"
        if self.low > 0:
            return "higher"
        return "no clear difference"


@dataclass(frozen=True)
class Holdout:
    """`on` and `held_out` count conversations. There are no `differences` while either group is too small."""

    share: float
    on: int
    held_out: int
    differences: tuple[Difference, ...] = ()

    def __str__(self) -> str:
        groups = f"Holdout: {counted(self.on, 'conversation')} with stubble, and {self.held_out} held out."
        if not self.differences:
            return f"{groups} That is too few to compare: each group needs {FEWEST_IN_A_GROUP}."
        heading = "The measured mean for a conversation, with stubble against without, and its 95% interval:"
        return "\n".join([groups, heading, *map(str, self.differences)])


def compare_groups(calls: Iterable[PricedCall]) -> Holdout | None:
    """None if no call was made with a holdout. Only the latest share counts, since each share draws other groups."""
    drawn = [call for call in calls if call.record.holdout]
    if not drawn:
        return None
    share = max(drawn, key=lambda call: call.record.at).record.holdout
    current = [call for call in drawn if call.record.holdout == share]
    on = _by_conversation(call for call in current if not call.record.held_out)
    held_out = _by_conversation(call for call in current if call.record.held_out)
    if min(len(on), len(held_out)) < FEWEST_IN_A_GROUP:
        return Holdout(share, len(on), len(held_out))

    is_priced = not any(call.savings.unpriced_models for call in drawn)
    on_values = _measures(on, is_priced)
    held_out_values = _measures(held_out, is_priced)
    differences = []
    for measure in on_values:
        if found := difference(measure, on_values[measure], held_out_values[measure]):
            differences.append(found)
    return Holdout(share, len(on), len(held_out), tuple(differences))


def difference(measure: str, on: Sequence[float], held_out: Sequence[float]) -> Difference | None:
    """The interval is worked out on the logarithm of the ratio of means, since a few long runs hold most of a bill."""
    if not (fmean(on) and fmean(held_out)):
        return None
    ratio = fmean(on) / fmean(held_out)
    error = math.sqrt(sum(variance(group) / len(group) / fmean(group) ** 2 for group in (on, held_out)))
    margin = math.exp(_T_95 * error)
    return Difference(measure, fmean(on), fmean(held_out), ratio - 1, ratio / margin - 1, ratio * margin - 1)


def _by_conversation(calls: Iterable[PricedCall]) -> list[list[PricedCall]]:
    """A sub-agent is held out with its parent, so the two count as one conversation."""
    conversations = defaultdict(list)
    for call in calls:
        conversations[call.record.parent_key or call.conversation_key].append(call)
    return list(conversations.values())


def _measures(conversations: Iterable[Sequence[PricedCall]], is_priced: bool) -> dict[str, list[float]]:
    """For each measure, its value in each conversation."""
    values: dict[str, list[float]] = defaultdict(list)
    for calls in conversations:
        total = sum((call.savings for call in calls), Savings())
        if is_priced:
            values["input cost"].append(total.spent_usd or 0)
        else:
            values["input tokens"].append(total.spent_tokens)
        values["calls"].append(total.calls)
        values["output tokens"].append(sum(call.record.output_tokens for call in calls))
    return values
