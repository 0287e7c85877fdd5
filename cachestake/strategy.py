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
    ends, head = layout.ends, layout.tools + layout.system
    hints: list[CacheHint] = []

    def add(reason: Reason, section: Section, index: int, tokens: float, skip_blocks: int = 0) -> None:
        hints.append(CacheHint(section, index, tokens, ttl, len(hints), reason, skip_blocks))

    if ends:
        add("tail", "messages", len(ends) - 1, ends[-1], layout.passing_blocks)
    if layout.previous is not None:
        add("previous", "messages", layout.previous, ends[layout.previous])
    if layout.system:
        add("system", "system", 0, head)
    elif layout.tools:  # With no system prompt, the tools are the one prefix that survives every edit.
        add("tools", "tools", 0, layout.tools)
    if layout.settled is not None:
        add("settled", "messages", layout.settled, ends[layout.settled])
    if layout.turn_start:
        add("turn", "messages", layout.turn_start - 1, ends[layout.turn_start - 1])
    if (large := _last_large_message(layout)) is not None:
        add("large", "messages", large, ends[large])
    if layout.system and layout.tools:
        add("tools", "tools", 0, layout.tools)
    return hints


def _last_large_message(layout: Layout) -> int | None:
    """In the present turn, and ahead of the tail."""
    starts = [layout.tools + layout.system, *layout.ends]
    for index in reversed(range(layout.turn_start, len(layout.ends) - 1)):
        if layout.ends[index] - starts[index] >= _LARGE_TOKENS:
            return index
    return None
