"""`Savings`, and the sentences in which it reports itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from offload.text import counted, quote
from stubble.savings.prices import Cost

Caching = Literal["own", "5m", "1h", "automatic"]

_CACHING = {
    "own": "your own cache markers",
    "5m": "five-minute caching",
    "1h": "one-hour caching",
    "automatic": "the provider's automatic caching",
}


class _Addable:
    """Adds two dataclasses field by field. A set is joined."""

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        sums = []
        for each in fields(self):  # type: ignore[arg-type]
            ours, theirs = getattr(self, each.name), getattr(other, each.name)
            if isinstance(ours, frozenset):
                sums.append(ours | theirs)
            else:
                sums.append(ours + theirs)
        return type(self)(*sums)

    def __radd__(self, other: int) -> Self:
        """`sum` starts from 0."""
        if other == 0:
            return self
        return NotImplemented


@dataclass(frozen=True)
class Tally(_Addable):
    """The calls of one mode. `spent` is measured, and `baseline` is without stubble, under the `caching` named.

    `with_stubble` is the same as `spent` in mode "on", and an estimate in shadow mode.
    """

    calls: int = 0
    spent: Cost = field(default_factory=Cost)
    baseline: Cost = field(default_factory=Cost)
    with_stubble: Cost = field(default_factory=Cost)
    caching: frozenset[Caching] = frozenset()


@dataclass(frozen=True)
class Savings(_Addable):
    """The cost of some calls, at list prices. Add them with `+` or `sum`, and print them for a summary.

    A figure in dollars covers only the models that have a price, and is None if none has. `read_backs` counts the
    calls in which the model was given an output that it had asked to read back. `over_window` counts those whose
    unedited prompt would not have fitted the model's window. `compactions` counts the times that the host compacted
    behind stubble, and `baseline_compactions` those that it would have without.
    """

    on: Tally = field(default_factory=Tally)
    shadow: Tally = field(default_factory=Tally)
    read_backs: int = 0
    summaries: int = 0
    over_window: int = 0
    unpriced_models: frozenset[str] = frozenset()
    compactions: int = 0
    baseline_compactions: int = 0

    @property
    def calls(self) -> int:
        return self.on.calls + self.shadow.calls

    @property
    def spent_usd(self) -> float | None:
        """The input, from the usage that the provider reported."""
        return dollars_of(self.on.spent + self.shadow.spent)

    @property
    def baseline_usd(self) -> float | None:
        """An estimate of the same calls' input without stubble."""
        return dollars_of(self.on.baseline + self.shadow.baseline)

    @property
    def output_usd(self) -> float | None:
        """What was spent on output. With `spent_usd` it makes the whole bill."""
        if self.spent_usd is None:
            return None
        return self.on.spent.output_usd + self.shadow.spent.output_usd

    @property
    def saved_usd(self) -> float | None:
        """What the calls in mode "on" saved of the whole bill. A loss is negative."""
        return _saved(self.on)

    @property
    def saved_share(self) -> float | None:
        """`saved_usd` as a share of the whole bill without stubble."""
        return _share(self.on.with_stubble.bill_usd, self.on.baseline.bill_usd)

    @property
    def saved_input_share(self) -> float | None:
        """The same for the input alone."""
        return _share(self.on.with_stubble.usd, self.on.baseline.usd)

    @property
    def would_save_usd(self) -> float | None:
        """What the calls in shadow mode would have saved. A loss is negative."""
        return _saved(self.shadow)

    @property
    def spent_tokens(self) -> int:
        return self.on.spent.tokens + self.shadow.spent.tokens

    @property
    def baseline_tokens(self) -> int:
        return self.on.baseline.tokens + self.shadow.baseline.tokens

    def as_json(self) -> dict[str, Any]:
        counts = ("calls", "spent_tokens", "baseline_tokens", "read_backs", "summaries", "over_window")
        compactions = ("compactions", "baseline_compactions")
        dollars = ("spent_usd", "baseline_usd", "output_usd", "saved_usd", "would_save_usd")
        shares = ("saved_share", "saved_input_share")
        return {name: getattr(self, name) for name in (*counts, *compactions, *dollars, *shares)} | {
            "shadow_calls": self.shadow.calls,
            "would_save_tokens": self.shadow.baseline.tokens - self.shadow.with_stubble.tokens,
            "baseline_caching": sorted(self.on.caching | self.shadow.caching),
            "unpriced_models": sorted(self.unpriced_models),
        }

    def __str__(self) -> str:
        if not self.calls:
            return "No calls are recorded yet. A call counts once stubble has seen the usage in its response."
        lines = [*self._lines_for_on(), *self._lines_for_shadow()]
        if self.unpriced_models:
            models = ", ".join(quote(model) for model in sorted(self.unpriced_models))
            lines.append(f"No price is known for {models}, so those calls count only in the tokens.")
            lines.append('To give one, set input_price under [models."<id>"] in stubble.toml.')
        # A run in which the agent would have compacted is not a short one.
        if not self.baseline_compactions and any(_is_a_loss(tally) for tally in (self.on, self.shadow)):
            lines.append("A short run can lose: edits and one-hour caching cost at once, and pay back later.")
        if self.spent_usd is None:
            lines.append("These figures are for input only.")
        else:
            lines.append("These figures are at list prices.")
        return "\n".join(lines)

    def _lines_for_on(self) -> Iterator[str]:
        tally = self.on
        if not tally.calls:
            return
        yield f"stubble {_verdict(tally, 'saved', 'cost an extra')} on {counted(tally.calls, 'call')}."
        yield from _heading(tally)
        yield _row("Spent", tally.spent, "measured from the provider's usage")
        yield _row("Without stubble", tally.baseline, f"estimated, with {_caching(tally)}")
        if self.compactions or self.baseline_compactions:
            yield f"  Compactions by the agent: {self.compactions}, and {self.baseline_compactions} without stubble."
            yield "  Each side pays for its own, estimated where no usage was reported."
        if self.read_backs:
            yield f"  On {counted(self.read_backs, 'call')} the model read something back. That counts against stubble."
        if self.summaries:
            summaries = counted(self.summaries, "summary", "summaries")
            yield f"  What was spent includes {summaries}, estimated where no usage was reported."
        if self.over_window:
            yield f"  On {counted(self.over_window, 'call')} the whole history would not have fitted the window."
            yield "  No saving is counted there. If your agent compacts by itself, set compacts_at."

    def _lines_for_shadow(self) -> Iterator[str]:
        tally = self.shadow
        if not tally.calls:
            return
        verdict = _verdict(tally, "would have saved", "would have cost an extra")
        yield f"Shadow mode changed nothing. stubble {verdict} on {counted(tally.calls, 'call')}."
        yield from _heading(tally)
        yield _row("Spent", tally.spent, "measured from the provider's usage")
        if tally.baseline != tally.spent:
            yield _row("Caching alone", tally.baseline, "estimated; the saving is counted from this")
        yield _row("With stubble", tally.with_stubble, "estimated, if the model reads nothing back")


def in_dollars(amount: float) -> str:
    sign = "-" if amount < 0 else ""
    if 0 < abs(amount) < 0.1:  # With two places, a small amount would read as nothing.
        return f"{sign}${abs(amount):.4f}"
    return f"{sign}${abs(amount):,.2f}"


def dollars_of(cost: Cost) -> float | None:
    """None if none of the tokens has a price."""
    if cost.tokens and cost.tokens == cost.unpriced_tokens:
        return None
    return cost.usd


def _saved(tally: Tally) -> float | None:
    if dollars_of(tally.spent) is None:
        return None
    return tally.baseline.bill_usd - tally.with_stubble.bill_usd


def _share(with_stubble: float, baseline: float) -> float | None:
    if not baseline:
        return None
    return 1 - with_stubble / baseline


def _is_a_loss(tally: Tally) -> bool:
    return tally.with_stubble.bill_usd > tally.baseline.bill_usd


def _verdict(tally: Tally, gain: str, loss: str) -> str:
    """Such as "saved $1.20 (about 20% of the bill, 30% of the input)". It is in tokens if there is no price."""
    ours, theirs = tally.with_stubble, tally.baseline
    saved = _saved(tally)
    if saved is None:
        saved = theirs.tokens - ours.tokens
        amount = f"{abs(saved):,} tokens"
        shares = {"input": _share(ours.tokens, theirs.tokens)}
    else:
        amount = in_dollars(abs(saved))
        shares = {"bill": _share(ours.bill_usd, theirs.bill_usd), "input": _share(ours.usd, theirs.usd)}
    if not saved:
        return f"{gain} nothing"
    # The input can cost more while the bill is lower, and its share is then negative.
    sign = 1 if saved > 0 else -1
    parts = [f"{round(100 * sign * share)}% of the {name}" for name, share in shares.items() if share is not None]
    if parts:
        amount += f" (about {', '.join(parts)})"
    if saved > 0:
        return f"{gain} {amount}"
    return f"{loss} {amount}"


def _heading(tally: Tally) -> Iterator[str]:
    if dollars_of(tally.spent) is not None:
        yield f"{'Bill':>27}{'Input':>10}"


def _row(label: str, cost: Cost, source: str) -> str:
    bill = input_ = ""
    if dollars_of(cost) is not None:
        bill, input_ = in_dollars(cost.bill_usd), in_dollars(cost.usd)
    return f"  {label:<16}{bill:>9}{input_:>10}{cost.tokens:>14,} tokens  {source}"


def _caching(tally: Tally) -> str:
    return " or ".join(words for caching, words in _CACHING.items() if caching in tally.caching)
