"""What `prepare` gives back: the request to send, and what was done to it and why."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from cachestake import Marker
from offload.text import quote

if TYPE_CHECKING:
    from stubble.ledger.calls import CallRecord

EditKind = Literal["offload", "mask", "compact", "trim", "thinking"]


@dataclass(frozen=True)
class Edit:
    """A change to history that was already sent. `refs` read back what it took out."""

    kind: EditKind
    reason: str
    freed: int = 0
    refs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Injected:
    """An entry of the catalog that went into the prompt, and why."""

    name: str
    kind: str
    reason: str

    def __str__(self) -> str:
        return f"{self.kind} {quote(self.name, 200)}: {self.reason}"


@dataclass(frozen=True)
class Report:
    """Sizes are estimated tokens.

    `offloaded` and `masked` hold the references made for this request, and `freed` is the room that they and any cut
    gave. `withheld` is all that the prompt lacks of the caller's history. `cache_hit_rate` and `thinking_dropped` come
    from observed responses: the share of all input that was read from the cache, and the blocks that the provider
    dropped from the last request. `injected` is what came from the catalog with this request. `suggests_fresh_start`
    says that the history has been cut so often that `Conversation.fresh_start` is the better way on.
    """

    tokens: int
    budget: int
    freed: int = 0
    withheld: int = 0
    offloaded: tuple[str, ...] = ()
    masked: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    markers: tuple[Marker, ...] = ()
    cache_hit_rate: float | None = None
    thinking_dropped: int = 0
    warnings: tuple[str, ...] = ()
    injected: tuple[Injected, ...] = ()
    suggests_fresh_start: bool = False

    @property
    def pressure(self) -> float:
        return self.tokens / self.budget

    @property
    def edited(self) -> bool:
        return bool(self.edits)

    def __str__(self) -> str:
        facts = [f"{self.tokens:,} of {self.budget:,} tokens (pressure {self.pressure:.0%})"]
        if self.offloaded:
            facts.append(f"{len(self.offloaded)} offloaded")
        if self.masked:
            facts.append(f"{len(self.masked)} masked")
        if self.freed:
            facts.append(f"{self.freed:,} freed")
        if self.cache_hit_rate is not None:
            facts.append(f"cache hit rate {self.cache_hit_rate:.0%}")
        if self.thinking_dropped:
            facts.append(f"{self.thinking_dropped} thinking blocks dropped")
        lines = [", ".join(facts)]
        lines += [f"{edit.kind}: {edit.reason}" for edit in self.edits]
        lines += [f"added {each}" for each in self.injected]
        if self.suggests_fresh_start:
            lines.append("The history has been cut several times. Consider fresh_start.")
        lines += [f"warning: {warning}" for warning in self.warnings]
        return "\n".join(lines)


@dataclass(frozen=True)
class Prepared:
    """`units` and `call` are the request's sizes as stubble counted them, which `observe` sets beside the usage."""

    request: dict[str, Any]
    report: Report
    units: float = 0
    call: "CallRecord | None" = field(default=None, repr=False, compare=False)
    has_notice: bool = field(default=False, repr=False, compare=False)
