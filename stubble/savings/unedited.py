"""The baseline: how large a call's prompt would have been without stubble, and how much of it the cache would hold.

Throughout, `before` is the same estimate for the call before, or None for a conversation's first call.
"""

from typing import NamedTuple

from cachestake import TTL_SECONDS, Ttl
from stubble.ledger.calls import CallRecord
from stubble.models import ModelFacts
from stubble.savings.prices import Cost, cost_of_prefixes, kept_for_12h, uses_cache

# A measured scale is believed only within this factor of the estimated one.
_MOST_ERROR = 3


class Unedited(NamedTuple):
    """A prompt without stubble. Its first `read` tokens come from the cache, and its first `cached` are left there.

    `read_back_tokens` is all that the model has read back so far, which only stubble made necessary.
    `withheld_scale` is how many tokens a unit of what stubble took out has proved to be worth.
    """

    call: CallRecord
    tokens: int
    read: int
    cached: int
    read_back_tokens: int
    withheld_scale: float


class _Size(NamedTuple):
    """Of a prompt's `tokens`, the first `repeated` were in the prompt before it too."""

    tokens: int
    repeated: int
    withheld_scale: float


def unedited_prompt(call: CallRecord, before: Unedited | None, facts: ModelFacts, ttl: Ttl | None) -> Unedited:
    """`ttl` is that of the baseline's marker, or None where the provider caches by itself."""
    earlier_read_backs = _read_backs_still_held(call, before)
    read_backs = earlier_read_backs
    if call.whole.repeated < call.whole.tokens:  # A retry adds nothing, and its read-back is counted already.
        read_backs += call.read_back_tokens

    if call.mode == "shadow":  # The unedited prompt was sent, so the provider has counted it.
        size = _Size(call.input_tokens, call.whole.repeated, call.scale)
    else:
        size = _estimated_size(call, before, read_backs, earlier_read_backs)
    if _changes_mode(call, before):
        # stubble has no record of the last request in this mode. That request held all but the latest exchange.
        size = size._replace(repeated=size.tokens - call.latest_tokens)

    cached = size.tokens - call.past_callers_marker
    read = min(cached, _cache_read(call, before, facts, ttl, size.repeated))
    return Unedited(call, size.tokens, max(0, read), max(0, cached), read_backs, size.withheld_scale)


def unedited_cost(unedited: Unedited, facts: ModelFacts, ttl: Ttl | None) -> Cost:
    call = unedited.call
    cached = unedited.cached
    if call.mode == "on" and uses_cache(call, facts):
        # What the provider would not cache for stubble, it would not have cached for the caller.
        uncached = call.input_tokens - call.cache_read - call.cache_write
        cached = min(cached, unedited.tokens - uncached)
    cached = max(cached, unedited.read)
    kept_long = cached if ttl == "1h" else kept_for_12h(call, cached)
    return cost_of_prefixes(facts, unedited.tokens, unedited.read, cached, kept_long)


def is_over_window(unedited: Unedited, facts: ModelFacts) -> bool:
    """Whether the provider would have refused the prompt. It did take the one that was sent, whatever the facts say."""
    return facts.known and unedited.tokens > max(facts.max_input or facts.window, unedited.call.input_tokens)


def starts_afresh(call: CallRecord, before: Unedited) -> bool:
    """Whether the caller has begun a new and shorter history, as it does when it compacts."""
    if call.whole.tokens >= before.call.whole.tokens:
        return False
    # Instructions that are among the messages are repeated even then, but the dialogue opens with something else.
    return not call.whole.repeated or call.opening != before.call.opening


def _read_backs_still_held(call: CallRecord, before: Unedited | None) -> int:
    """What was read back stays in the caller's history, until the caller starts that history afresh."""
    if before is None or starts_afresh(call, before):
        return 0
    return before.read_back_tokens


def _estimated_size(call: CallRecord, before: Unedited | None, read_backs: int, earlier_read_backs: int) -> _Size:
    """The caller's whole history, less what is there only because of stubble: its tool, and what was read back."""
    overcount = _overcount(call, before)
    whole = _whole_tokens(call, before) - overcount
    tokens = max(0, whole - call.tool_tokens - read_backs)
    repeated = 0
    if call.whole.repeated:
        repeated = call.whole.repeated + _cleared(before) - overcount - call.tool_tokens - earlier_read_backs
    return _Size(tokens, repeated, _withheld_scale(call, whole))


def _whole_tokens(call: CallRecord, before: Unedited | None) -> int:
    if _rewrites(call, before):
        # The provider's figure mixes what is new with what was removed, so only stubble's estimate is left.
        return call.whole.tokens + _cleared(before)
    withheld = call.whole.tokens - call.edited.tokens
    return call.input_tokens + call.cleared_tokens + withheld


def _overcount(call: CallRecord, before: Unedited | None) -> int:
    """By how many tokens the record overstates what earlier calls took out.

    A record counts that text at today's scale. Its real size showed when it left, as a drop in the provider's figure.
    """
    if before is None:
        return 0
    units = min(call.withheld_units, before.call.withheld_units)
    return round((call.scale - before.withheld_scale) * units)


def _withheld_scale(call: CallRecord, whole_tokens: int) -> float:
    withheld_tokens = whole_tokens - call.input_tokens - call.cleared_tokens
    scale = withheld_tokens / max(1, call.withheld_units)
    if call.scale / _MOST_ERROR <= scale <= call.scale * _MOST_ERROR:
        return scale
    # A figure far off has another cause, such as a server tool that read the prompt again.
    return call.scale


def _cache_read(call: CallRecord, before: Unedited | None, facts: ModelFacts, ttl: Ttl | None, repeated: int) -> int:
    """How much of the unedited prompt the cache would have held."""
    read = repeated
    if _has_expired(call, before, ttl):
        if _is_kept_by_stubble(call, before):  # The caller would not have had that entry.
            return 0
        if not _is_kept_by_provider(call):
            read = 0
    if before and before.call.past_callers_marker:  # The caller's entry ended at its marker.
        return min(read, before.cached)
    if _hit_is_comparable(call, before, facts):
        # The cache held more than stubble expected, or less. That is the provider's doing, so both sides get it.
        read += call.cache_read - call.edited.repeated
    return read


def _has_expired(call: CallRecord, before: Unedited | None, ttl: Ttl | None) -> bool:
    if before is None:
        return False
    lifetime = TTL_SECONDS[ttl] if ttl else call.cache_seconds
    return call.at - before.call.at > lifetime


def _is_kept_by_stubble(call: CallRecord, before: Unedited | None) -> bool:
    """Whether what the cache still holds is owed to a one-hour marker that stubble placed."""
    if before is None or before.call.mode != "on":
        return False
    if call.at - before.call.at > TTL_SECONDS["1h"]:
        return False
    return any(marker.ttl == "1h" and marker.reason != "caller" for marker in before.call.markers)


def _is_kept_by_provider(call: CallRecord) -> bool:
    """Whether an entry outlived its TTL: stubble expected no hit, yet most of the prompt was read from the cache."""
    return not call.edited.repeated and call.cache_read > call.input_tokens / 2


def _hit_is_comparable(call: CallRecord, before: Unedited | None, facts: ModelFacts) -> bool:
    """Whether stubble sent a cached request that only added to its last, so that it knew what hit to expect."""
    if call.mode != "on" or not uses_cache(call, facts):
        return False
    return not _changes_mode(call, before) and not _rewrites(call, before)


def _changes_mode(call: CallRecord, before: Unedited | None) -> bool:
    """Whether the request before this one went in another mode, or without stubble, and left the history cached."""
    if before is None:
        return call.mode == "on" and call.rewrites and call.cache_read > 0
    return before.call.mode != call.mode and before.call.model == call.model


def _rewrites(call: CallRecord, before: Unedited | None) -> bool:
    """Whether stubble, or the server at its request, changed history that had been sent."""
    return call.rewrites or call.cleared_tokens > _cleared(before)


def _cleared(before: Unedited | None) -> int:
    if before is None:
        return 0
    return before.call.cleared_tokens
