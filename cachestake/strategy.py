"""Where to stake the cache, best first."""

from collections.abc import Sequence
from dataclasses import dataclass

from cachestake.hints import CacheHint, Reason, Section, Ttl

_LARGE_TOKENS = 4000


@dataclass(frozen=True)
class Layout:
    """A prompt by its sizes. `ends` holds the tokens up to the end of each message, tools and system included.

    The rest are message indices: `turn_start` is the latest human message, `previous` the last one that an earlier
    request cached, and `settled` the last one that no coming edit should touch. `passing_blocks` at the end of the last
    message will be gone from the next request, so they are not worth caching.
    """

    tools: float
    system: float
    ends: Sequence[float]
    turn_start: int = 0
    previous: int | None = None
    settled: int | None = None
    passing_blocks: int = 0


def plan_hints(layout: Layout, ttl: Ttl = "5m") -> list[CacheHint]:
    """There may be more hints than a provider has slots, so they come ranked."""
    ends = layout.ends
    head = layout.tools + layout.system
    in_turn = reversed(range(layout.turn_start, len(ends) - 1))
    large = next((i for i in in_turn if ends[i] - (ends[i - 1] if i else head) >= _LARGE_TOKENS), None)
    wanted: list[tuple[Reason, Section, int | None]] = [
        ("tail", "messages", len(ends) - 1 if ends else None),
        ("previous", "messages", layout.previous),
        ("system", "system", 0 if layout.system else None),
        ("settled", "messages", layout.settled),
        ("turn", "messages", layout.turn_start - 1 if layout.turn_start else None),
        ("large", "messages", large),
    ]
    # With no system prompt, the tools are the one prefix that survives every edit.
    wanted.insert(len(wanted) if layout.system else 2, ("tools", "tools", 0 if layout.tools else None))
    hints: list[CacheHint] = []
    for reason, section, index in wanted:
        if index is not None:
            tokens = ends[index] if section == "messages" else head if section == "system" else layout.tools
            hints.append(
                CacheHint(section, index, tokens, ttl, len(hints), reason, layout.passing_blocks * (reason == "tail"))
            )
    return hints
