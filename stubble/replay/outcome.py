"""What a replay measured: call by call, and in total."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

from stubble.replay.provider import Bill

Reason = Literal["recorded", "cheaper", "asked", "provider"]


@dataclass(frozen=True)
class Step:
    """One request. It is `edited` if it changed what had been sent, and a `reread` if its reply only read back.

    A `compaction` is the agent's own request for a summary, and its bill includes writing that.
    """

    bill: Bill
    offloaded: int = 0
    masked: int = 0
    edited: bool = False
    reread: bool = False
    overflowed: bool = False
    compaction: bool = False

    @property
    def is_recorded(self) -> bool:
        """Whether it is one of the transcript's own calls."""
        return not self.reread and not self.compaction


@dataclass(frozen=True)
class Totals:
    """`calls` are the transcripts' own. Every other figure takes in the round trips of re-reads and compactions."""

    calls: int = 0
    peak_prompt: int = 0
    over_budget: int = 0
    overflows: int = 0
    offloaded: int = 0
    masked: int = 0
    history_edits: int = 0
    rereads: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    uncached_tokens: int = 0
    input_cost_usd: float = 0
    compactions: int = 0

    @classmethod
    def of(cls, steps: Sequence[Step], budget: int) -> "Totals":
        bills = [step.bill for step in steps]
        return cls(
            calls=sum(step.is_recorded for step in steps),
            peak_prompt=max((bill.prompt for bill in bills), default=0),
            over_budget=sum(bill.prompt > budget for bill in bills),
            overflows=sum(step.overflowed for step in steps),
            offloaded=sum(step.offloaded for step in steps),
            masked=sum(step.masked for step in steps),
            history_edits=sum(step.edited for step in steps),
            rereads=sum(step.reread for step in steps),
            cache_read_tokens=sum(bill.read for bill in bills),
            cache_write_tokens=sum(bill.written for bill in bills),
            uncached_tokens=sum(bill.prompt - bill.read - bill.written for bill in bills),
            input_cost_usd=sum(bill.dollars for bill in bills),
            compactions=sum(step.compaction for step in steps),
        )

    @classmethod
    def across(cls, parts: Iterable["Totals"]) -> "Totals":
        listed = list(parts)
        sums = {each.name: sum(getattr(part, each.name) for part in listed) for each in fields(cls)}
        return cls(**{**sums, "peak_prompt": max((part.peak_prompt for part in listed), default=0)})

    def per_100_calls(self, count: int) -> float:
        return 100 * count / self.calls

    @property
    def reread_rate(self) -> float:
        return self.per_100_calls(self.rereads)


@dataclass(frozen=True)
class Baseline:
    """The run without stubble. `caching` is "5m", "1h", "none", or "automatic" where the provider offers no choice.

    `steps_at_5m` is the same run under the API's default cache. `compacts_at` is where the agent compacted.
    """

    caching: str
    reason: Reason
    steps: Sequence[Step]
    steps_at_5m: Sequence[Step]
    compacts_at: int | None = None


@dataclass(frozen=True)
class Comparison:
    """One transcript, replayed with and without stubble. `paid_bills` are the real ones, by call number."""

    name: str
    budget: int
    models: tuple[str, ...]
    plain_steps: Sequence[Step]
    stubble_steps: Sequence[Step]
    baseline: Baseline | None = None
    paid_bills: Mapping[int, Bill] = field(default_factory=dict)

    @property
    def without_stubble(self) -> Totals:
        return Totals.of(self.plain_steps, self.budget)

    @property
    def with_stubble(self) -> Totals:
        return Totals.of(self.stubble_steps, self.budget)

    @property
    def without_stubble_5m(self) -> Totals:
        if self.baseline is None:
            return self.without_stubble
        return Totals.of(self.baseline.steps_at_5m, self.budget)

    @property
    def paid(self) -> Totals:
        """It covers only the calls whose usage was recorded and whose model has a price."""
        return Totals.of([Step(bill) for bill in self.paid_bills.values()], self.budget)
