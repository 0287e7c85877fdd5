"""The page's totals and the points of its charts, from the same estimates as `stubble savings`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from masking import Bands
from stubble.ledger.calls import CallRecord
from stubble.savings import Savings
from stubble.savings.estimate import Estimate
from stubble.savings.prices import Cost
from stubble.savings.totals import in_dollars


class Total(NamedTuple):
    label: str
    amount: str
    source: str


def totals_of(total: Savings) -> Iterator[Total]:
    def amount(value: float) -> str:
        return f"{value:,.0f} tokens" if total.unpriced_models else in_dollars(value)

    whole = "input" if total.unpriced_models else "bill"
    for tally in (total.on, total.shadow):
        if not tally.calls:
            continue
        spent, ours, theirs = (_amount(cost, total) for cost in (tally.spent, tally.with_stubble, tally.baseline))
        if tally is total.on:
            yield Total("Spent", amount(spent), f"the whole {whole}")
            yield Total("Without stubble", amount(theirs), "an estimate")
            verdict = "Saved" if ours <= theirs else "Cost an extra"
        else:
            yield Total("Spent in shadow mode", amount(spent), f"the whole {whole}")
            if theirs != spent:
                yield Total("With caching alone", amount(theirs), "an estimate")
            yield Total("With stubble", amount(ours), "an estimate")
            verdict = "Would have saved" if ours <= theirs else "Would have cost an extra"
        share = abs(1 - ours / theirs) if theirs else 0
        yield Total(verdict, amount(abs(theirs - ours)), f"about {share:.0%} of the {whole}")


@dataclass(frozen=True)
class Point:
    """One call. `prompt` and `cost` are pairs: with stubble, and without. So is `compacted`, about the client."""

    mode: str
    prompt: tuple[int, int]
    cost: tuple[float, float]
    compacted: tuple[bool, bool]
    only_reads_back: bool
    budget: int
    bands: Bands | None


def points_of(calls: Sequence[CallRecord], estimates: Sequence[Estimate], total: Savings) -> list[Point]:
    points: list[Point] = []
    savings = Savings()
    for call, estimate in zip(calls, estimates, strict=True):
        savings += estimate.savings
        if call.is_host_compaction:  # The client's request for a summary has no number, so it goes with the next call.
            continue
        prompt = call.input_tokens, estimate.prompt_alone
        if call.mode == "shadow":  # It was the whole history that the provider counted.
            prompt = estimate.savings.shadow.with_stubble.tokens, call.input_tokens
        tally = savings.on + savings.shadow
        cost = _amount(tally.with_stubble, total), _amount(tally.baseline, total)
        compacted = savings.compactions > 0, savings.baseline_compactions > 0
        only_reads_back = call.only_reads_back and not estimate.savings.baseline_tokens
        points.append(Point(call.mode, prompt, cost, compacted, only_reads_back, call.budget, call.bands))
        savings = Savings()
    return points


def _amount(cost: Cost, total: Savings) -> float:
    """If any model has no price, everything is in tokens, so that no call is left out."""
    return cost.tokens if total.unpriced_models else cost.bill_usd
