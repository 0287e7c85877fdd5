"""Shadow mode's estimate: what the edited request, which was not sent, would have cost."""

from typing import NamedTuple

from cachestake import TTL_SECONDS
from stubble.ledger.calls import CallRecord
from stubble.models import ModelFacts
from stubble.savings.prices import Cost, cost_of, cost_of_prefixes, kept_for_12h, needs_markers, uses_cache


class HourEntry(NamedTuple):
    """The longest one-hour cache entry that stubble would have made."""

    tokens: int
    used_at: float


def edited_cost(call: CallRecord, facts: ModelFacts, entry: HourEntry | None) -> tuple[Cost, HourEntry]:
    """`entry` is what the call before would have left in the cache. Also gives what this call would have left."""
    # The provider's figure shows the estimate's error. That lies in the new content, of which stubble sends a share.
    share = _share_of_new_content(call)
    error = call.input_tokens - call.whole.tokens
    tokens = max(0, call.edited.tokens + round(share * error))
    if not uses_cache(call, facts):
        return cost_of(facts, tokens), HourEntry(0, call.at)

    kept = _still_kept(call, entry)
    read = min(tokens, _cache_read(call, facts, share, kept))
    for_an_hour = min(call.marked_for_an_hour, tokens)
    if call.ttl == "1h":  # The last marker is at the end of the prompt.
        for_an_hour = tokens
    cost = cost_of_prefixes(facts, tokens, read, tokens, for_an_hour or kept_for_12h(call, tokens))

    if for_an_hour > read:  # A marker writes an entry only past what was read.
        return cost, HourEntry(for_an_hour, call.at)
    return cost, HourEntry(min(kept, read), call.at)


def _share_of_new_content(call: CallRecord) -> float:
    """How much of what this call added to the history stubble would have sent."""
    new_whole = call.whole.tokens - call.whole.repeated
    new_edited = call.edited.tokens - call.edited.repeated
    if new_whole <= 0:
        return 1
    return min(1, new_edited / new_whole)


def _still_kept(call: CallRecord, entry: HourEntry | None) -> int:
    """The tokens of the one-hour entry, if this call could still read it."""
    if entry is None or call.at - entry.used_at > TTL_SECONDS["1h"]:
        return 0
    if not call.whole.repeated:  # The caller changed the start of its prompt.
        return 0
    return entry.tokens


def _cache_read(call: CallRecord, facts: ModelFacts, share: float, kept: int) -> int:
    read = call.edited.repeated
    if call.cache_read > call.whole.repeated:  # Another conversation had cached the same start.
        read += round(share * (call.cache_read - call.whole.repeated))
    elif _shares_the_callers_misses(call, facts):
        read = min(read, call.cache_read)
    if call.ttl == "5m" and not call.edited.repeated and not call.rewrites:
        # The caller's five-minute entry has expired, but stubble's one-hour markers ahead of it outlive a pause.
        read = max(read, kept)
    return read


def _shares_the_callers_misses(call: CallRecord, facts: ModelFacts) -> bool:
    """Whether the caller's request was cached as stubble's would have been, so that both would miss together."""
    if needs_markers(facts) and call.callers_ttl != call.ttl:
        return False
    # stubble marks the end of the prompt. The caller's marker must be near it too.
    new_tokens = call.whole.tokens - call.whole.repeated
    return call.past_callers_marker < new_tokens / 2
