"""A simulated provider: what its prompt cache holds, and what it charges for a request's input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from cachestake import TTL_SECONDS, Ttl
from stubble.models import ModelFacts
from stubble.replay.meter import Piece
from stubble.savings.prices import cost_of

_LOOK_BACK = 20
_AUTOMATIC_STEP = 128


@dataclass(frozen=True)
class Bill:
    """`prompt` is all the tokens, of which some were read from the cache and some written to it."""

    prompt: int
    read: int
    written: int
    dollars: float

    @classmethod
    def at_list_price(cls, facts: ModelFacts, prompt: int, read: int, written: int, for_an_hour: int) -> "Bill":
        return cls(prompt, read, written, cost_of(facts, prompt, read, written, for_an_hour).usd)


@dataclass(frozen=True)
class _Entry:
    """`paid_for_an_hour` is how many tokens of the prefix were bought at the one-hour price."""

    used_at: float
    lifetime: float
    paid_for_an_hour: int = 0


class Provider:
    """One conversation's cache. An entry is keyed by the model and by every piece up to the entry's end."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def bill(self, pieces: Sequence[Piece], model: str, facts: ModelFacts, now: float, automatic: Ttl | None) -> Bill:
        """`automatic` is the request's top-level `cache_control`. OpenAI's models cache without being asked."""
        ends = [round(units * facts.tokens_per_o200k) for units in accumulate(piece.units for piece in pieces)]
        keys = list(accumulate((piece.key for piece in pieces), lambda *pair: hash(pair), initial=hash(model)))[1:]
        markers = {index: piece.marker for index, piece in enumerate(pieces) if piece.marker}
        if tail := automatic if facts.family == "claude" else "5m":
            markers.setdefault(len(pieces) - 1, tail)
        markers = {index: ttl for index, ttl in markers.items() if ends[index] >= facts.min_cacheable}
        if facts.family == "claude":
            read, written, for_an_hour = self._claude(pieces, keys, ends, markers, now)
        else:
            (read, written), for_an_hour = self._openai(keys, ends, list(markers), facts, now), 0
        return Bill.at_list_price(facts, ends[-1], read, written, for_an_hour)

    def _claude(
        self, pieces: Sequence[Piece], keys: list[int], ends: list[int], markers: dict[int, Ttl], now: float
    ) -> tuple[int, int, int]:
        """Each marker looks back for an entry. The longest one found is read, and the markers past it write."""
        hit, paid = -1, 0
        for marker in markers:
            for index in _within_look_back(pieces, marker):
                if entry := self._use(keys[index], now):
                    hit, paid = max((hit, paid), (index, entry.paid_for_an_hour))
                    break
        new = {index: ttl for index, ttl in markers.items() if index > hit}
        # What it costs to extend a five-minute prefix to an hour is not documented, so it is charged in full.
        hour = max([paid, *(ends[index] for index, ttl in new.items() if ttl == "1h")])
        for index, ttl in new.items():
            self._entries[keys[index]] = _Entry(now, TTL_SECONDS[ttl], min(hour, ends[index]))
        read = ends[hit] if hit >= 0 else 0
        return read, ends[max(new)] - read if new else 0, hour - paid

    def _openai(
        self, keys: list[int], ends: list[int], markers: list[int], facts: ModelFacts, now: float
    ) -> tuple[int, int]:
        """The longest live prefix is read. Newer models keep entries at breakpoints, and older ones everywhere."""
        if not markers:
            return 0, 0
        read = next((ends[index] for index in reversed(range(len(keys))) if self._use(keys[index], now)), 0)
        everywhere = (index for index, end in enumerate(ends) if end >= facts.min_cacheable)
        kept = markers if facts.takes_breakpoints else everywhere
        self._entries |= dict.fromkeys((keys[index] for index in kept), _Entry(now, facts.cache_seconds))
        return (read, ends[-1] - read) if facts.takes_breakpoints else (read - read % _AUTOMATIC_STEP, 0)

    def _use(self, key: int, now: float) -> _Entry | None:
        """A live entry, with its timer restarted."""
        entry = self._entries.get(key)
        if entry is None or now - entry.used_at > entry.lifetime:
            return None
        self._entries[key] = _Entry(now, entry.lifetime, entry.paid_for_an_hour)
        return entry


def _within_look_back(pieces: Sequence[Piece], marker: int) -> Iterator[int]:
    """The pieces whose ends a marker searches. A run of calls, or of results, is one position."""
    positions, later = 0, ""
    for index in range(marker, -1, -1):
        if positions >= _LOOK_BACK:
            return
        yield index
        for block in reversed(pieces[index].blocks):
            positions += block.kind != later or block.kind not in ("call", "result")
            later = block.kind
