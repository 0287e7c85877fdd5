"""A simulated provider: which thinking it reads, what its prompt cache holds, and what it charges for input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachestake import TTL_SECONDS, Ttl
from stubble.models import ModelFacts
from stubble.replay.meter import Segment, Thinking
from stubble.savings.prices import cost_of

# A Claude marker finds an entry only this many positions back.
_LOOK_BACK = 20
# Models without breakpoints read from the cache in steps of this many tokens.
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


class _Prefix(NamedTuple):
    """A prompt up to the end of one of its segments."""

    key: int
    tokens: int


class _CacheUse(NamedTuple):
    """In tokens. `for_an_hour` is how many pay the difference between the five-minute and the one-hour price."""

    read: int = 0
    written: int = 0
    for_an_hour: int = 0


class Provider:
    """One conversation's cache. An entry is keyed by the model and by every segment up to the entry's end."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def bill(
        self, segments: Sequence[Segment], model: str, facts: ModelFacts, now: float, automatic: Ttl | None
    ) -> Bill:
        """`automatic` is the request's top-level `cache_control`. OpenAI's models cache without being asked."""
        prefixes = _prefixes(segments, model, facts)
        markers = _markers(segments, prefixes, facts, automatic)
        if not markers:
            use = _CacheUse()
        elif facts.family == "claude":
            use = self._claude(segments, prefixes, markers, now)
        else:
            use = self._openai(prefixes, markers, facts, now)
        return Bill.at_list_price(facts, prefixes[-1].tokens, use.read, use.written, use.for_an_hour)

    def _claude(
        self, segments: Sequence[Segment], prefixes: list[_Prefix], markers: dict[int, Ttl], now: float
    ) -> _CacheUse:
        """Each marker looks back for an entry. The longest one found is read, and the markers past it write."""
        found: dict[int, _Entry] = {}
        for marker in markers:
            for index in _within_look_back(segments, marker):
                if entry := self._use(prefixes[index].key, now):
                    found[index] = entry
                    break
        hit = max(found, default=-1)
        read = already_paid = 0
        if found:
            read = prefixes[hit].tokens
            already_paid = found[hit].paid_for_an_hour

        writing = {index: ttl for index, ttl in markers.items() if index > hit}
        if not writing:
            return _CacheUse(read)
        # What it costs to extend a five-minute prefix to an hour is not documented, so it is charged in full.
        hour_ends = [prefixes[index].tokens for index, ttl in writing.items() if ttl == "1h"]
        paid = max(hour_ends, default=already_paid)
        for index, ttl in writing.items():
            prefix = prefixes[index]
            self._entries[prefix.key] = _Entry(now, TTL_SECONDS[ttl], min(paid, prefix.tokens))
        written = prefixes[max(writing)].tokens - read
        return _CacheUse(read, written, paid - already_paid)

    def _openai(self, prefixes: list[_Prefix], markers: dict[int, Ttl], facts: ModelFacts, now: float) -> _CacheUse:
        """The longest live prefix is read, wherever it ends."""
        read = 0
        for prefix in reversed(prefixes):
            if self._use(prefix.key, now):
                read = prefix.tokens
                break
        entry = _Entry(now, facts.cache_seconds)
        if facts.takes_breakpoints:  # Newer models keep entries only at breakpoints, and charge for writing them.
            for index in markers:
                self._entries[prefixes[index].key] = entry
            return _CacheUse(read, prefixes[-1].tokens - read)
        for prefix in prefixes:
            if prefix.tokens >= facts.min_cacheable:
                self._entries[prefix.key] = entry
        return _CacheUse(read - read % _AUTOMATIC_STEP)

    def _use(self, key: int, now: float) -> _Entry | None:
        """A live entry, with its timer restarted."""
        entry = self._entries.get(key)
        if entry is None or now - entry.used_at > entry.lifetime:
            return None
        self._entries[key] = _Entry(now, entry.lifetime, entry.paid_for_an_hour)
        return entry


def _prefixes(segments: Sequence[Segment], model: str, facts: ModelFacts) -> list[_Prefix]:
    prefixes = []
    key = hash(model)
    units = 0
    for segment in segments:
        key = hash((key, segment.key))
        units += segment.units
        prefixes.append(_Prefix(key, round(units * facts.tokens_per_o200k)))
    return prefixes


def _markers(
    segments: Sequence[Segment], prefixes: list[_Prefix], facts: ModelFacts, automatic: Ttl | None
) -> dict[int, Ttl]:
    """The TTL of each marker that takes effect, by the index of its segment."""
    markers = {index: segment.marker for index, segment in enumerate(segments) if segment.marker}
    last = len(segments) - 1
    if facts.family != "claude":  # Only the marker's place counts here. The model sets the lifetime.
        markers.setdefault(last, "5m")
    elif automatic:
        markers.setdefault(last, automatic)
    return {index: ttl for index, ttl in markers.items() if prefixes[index].tokens >= facts.min_cacheable}


def _within_look_back(segments: Sequence[Segment], marker: int) -> Iterator[int]:
    """The segments whose ends a marker searches. A run of calls, or of results, is one position."""
    positions = 0
    later_kind = ""
    for index in range(marker, -1, -1):
        if positions >= _LOOK_BACK:
            return
        yield index
        for block in reversed(segments[index].blocks):
            continues_a_run = block.kind == later_kind and block.kind in ("call", "result")
            if not continues_a_run:
                positions += 1
            later_kind = block.kind


class Bindings:
    """Some Claude models bind thinking to all that came before it. After an edit they drop it, unread and unbilled.

    This keeps the prefix that each block of thinking was written after.
    """

    def __init__(self) -> None:
        self._prefixes: dict[int, set[int]] = {}

    def bind(self, prompt: Sequence[Segment], reply: Sequence[Segment]) -> None:
        prefix = 0
        for segment in prompt:
            prefix = _extended(prefix, segment)
        for segment in reply:
            if segment.thinking:
                self._prefixes.setdefault(segment.thinking.key, set()).add(prefix)
            prefix = _extended(prefix, segment)

    def as_read(self, prompt: Sequence[Segment]) -> list[Segment]:
        """The prompt without its invalid thinking."""
        segments = []
        prefix = 0
        for segment in prompt:
            if segment.thinking and not self._is_valid(segment.thinking, prefix):
                segments.append(segment.thinking.rest._replace(marker=segment.marker))
            else:
                segments.append(segment)
            prefix = _extended(prefix, segment)
        return segments

    def _is_valid(self, thinking: Thinking, prefix: int) -> bool:
        if thinking.key not in self._prefixes:  # It is from before the recording began.
            return True
        return prefix in self._prefixes[thinking.key]


def _extended(prefix: int, segment: Segment) -> int:
    if segment.thinking:  # Earlier thinking is no part of what later thinking is bound to.
        return hash((prefix, segment.thinking.rest.key))
    return hash((prefix, segment.key))
