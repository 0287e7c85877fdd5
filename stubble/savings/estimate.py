"""Pricing each call twice: as the provider billed it, and as it would have gone the other way.

An estimate starts from the provider's own figures and changes only what stubble changed. So whatever would have
happened either way, such as a cache entry that the provider lost, is neither a saving nor a loss.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cachestake import TTL_SECONDS, Ttl
from stubble.ledger.calls import CallRecord
from stubble.models import ModelFacts, model_facts
from stubble.savings.prices import Cost, cost_of
from stubble.savings.totals import Caching, Savings, Tally

_CACHED_BY_MARKERS = ("claude", "nova")
_MOST_ERROR = 3


class _Unedited(NamedTuple):
    """A prompt as it would have been without stubble. Its first `cached` tokens are in the cache afterwards.

    `withheld_scale` is how many tokens a unit of what stubble took out has proved to be worth.
    """

    call: CallRecord
    tokens: int
    read: int
    cached: int
    read_back_so_far: int
    withheld_scale: float


class _HourEntry(NamedTuple):
    """The longest one-hour cache entry that stubble would have made."""

    tokens: int
    used_at: float


def savings_by_call(calls: Sequence[CallRecord], models: Mapping[str, Mapping[str, Any]]) -> list[Savings]:
    """`calls` are those of one conversation, oldest first. `models` is the setting of that name."""
    facts = {model: model_facts(model, models) for model in {call.model for call in calls}}
    runs = [list(_compare(calls, facts, ttl)) for ttl in TTL_SECONDS]
    return min(runs, key=lambda run: sum(each.baseline_usd or 0 for each in run))


def _compare(calls: Sequence[CallRecord], all_facts: Mapping[str, ModelFacts], default_ttl: Ttl) -> Iterator[Savings]:
    """`default_ttl` is the baseline's caching wherever the caller set none."""
    latest: dict[str, _Unedited] = {}
    hour_entries: dict[str, _HourEntry] = {}
    last = None
    for call in calls:
        facts, before = all_facts[call.model], latest.get(call.opening, last)
        caching, ttl = _caching(call, facts, default_ttl)
        unedited = _unedited(call, before, facts, TTL_SECONDS[ttl] if ttl else call.cache_seconds)
        spent, baseline = _spent(call, facts), _baseline(unedited, facts, ttl)
        unpriced = frozenset([] if facts.input_price else [call.model])
        last = latest[call.opening] = unedited
        if call.mode == "shadow":
            # The caller's own request was sent, so where it was cached there is nothing to estimate.
            baseline = baseline if caching in TTL_SECONDS else spent
            with_stubble, hour_entries[call.opening] = _with_stubble(call, facts, hour_entries.get(call.opening))
            tally = Tally(1, spent, baseline, with_stubble, frozenset([caching]))
            yield Savings(shadow=tally, unpriced_models=unpriced)
            continue
        if call.only_reads_back and before:
            # Without stubble this call would not have been made, so it neither costs nor keeps the cache alive.
            baseline = Cost()
            last = latest[call.opening] = before._replace(read_back_so_far=unedited.read_back_so_far)
        yield Savings(
            on=Tally(1, spent, baseline, spent, frozenset([caching])),
            read_backs=int(call.read_back_tokens > 0),
            summaries=int(call.summary_tokens > 0),
            over_window=int(_is_over_window(call, facts)),
            unpriced_models=unpriced,
        )


def _caching(call: CallRecord, facts: ModelFacts, default_ttl: Ttl) -> tuple[Caching, Ttl | None]:
    if facts.family not in _CACHED_BY_MARKERS:
        return "automatic", None
    if call.callers_ttl:
        return "own", call.callers_ttl
    ttl = default_ttl if facts.cache_write_1h else "5m"
    return ttl, ttl


def _spent(call: CallRecord, facts: ModelFacts) -> Cost:
    for_an_hour = call.cache_write_1h
    if for_an_hour is None:
        for_an_hour = call.cache_write if (call.ttl if call.mode == "on" else call.callers_ttl) == "1h" else 0
    summary = cost_of(facts, call.summary_tokens, call.summary_cache_read)
    return cost_of(facts, call.input_tokens, call.cache_read, call.cache_write, for_an_hour) + summary


def _unedited(call: CallRecord, before: _Unedited | None, facts: ModelFacts, lifetime: float) -> _Unedited:
    earlier_read_backs = _read_backs_still_held(call, before)
    is_retry = call.whole.repeated >= call.whole.tokens
    read_backs = earlier_read_backs + (0 if is_retry else call.read_back_tokens)
    tokens, repeated, withheld_scale = call.input_tokens, call.whole.repeated, call.scale
    if call.mode == "on":
        overcount = _overcount(call, before)
        whole = _whole_tokens(call, before) - overcount
        withheld_scale = _withheld_scale(call, whole)
        tokens = max(0, whole - call.tool_tokens - read_backs)
        repeated = repeated and repeated + _cleared(before) - overcount - call.tool_tokens - earlier_read_backs
    if takes_over := _takes_over(call, before):
        repeated = tokens - call.latest_tokens

    has_expired = before is not None and call.at - before.call.at > lifetime
    # The provider may keep an entry longer than it promises, which would have helped the caller just as much.
    was_kept = not call.edited.repeated and 2 * call.cache_read > call.input_tokens
    read = repeated if not has_expired or was_kept else 0
    if has_expired and _is_kept_by_stubble(call, before):
        read = 0
    elif before and before.call.past_callers_marker:
        read = min(read, before.cached)
    elif call.mode == "on" and not takes_over and not _rewrites(call, before):
        read += _unexpected_reads(call, facts)
    cached = tokens - call.past_callers_marker
    # A prompt larger than the window would have been refused, so the caller would have dropped its oldest part.
    excess = max(0, tokens - _largest_prompt(facts)) if _is_over_window(call, facts) else 0
    tokens, read, cached = (max(0, size - excess) for size in (tokens, min(read, cached), cached))
    return _Unedited(call, tokens, read, cached, read_backs, withheld_scale)


def _whole_tokens(call: CallRecord, before: _Unedited | None) -> int:
    """The provider's figure corrects the estimate of what is new. After a rewrite it cannot tell new from removed."""
    if _rewrites(call, before):
        return call.whole.tokens + _cleared(before)
    return call.input_tokens + call.cleared_tokens + call.whole.tokens - call.edited.tokens


def _overcount(call: CallRecord, before: _Unedited | None) -> int:
    """The estimates count old content at today's rate. The drop in the provider's figure showed its real size."""
    if before is None:
        return 0
    return round((call.scale - before.withheld_scale) * min(call.withheld_units, before.call.withheld_units))


def _withheld_scale(call: CallRecord, whole_tokens: int) -> float:
    scale = (whole_tokens - call.input_tokens - call.cleared_tokens) / max(1, call.withheld_units)
    # A figure far off has another cause, such as a server tool that read the prompt again.
    return scale if call.scale / _MOST_ERROR <= scale <= call.scale * _MOST_ERROR else call.scale


def _takes_over(call: CallRecord, before: _Unedited | None) -> bool:
    """Whether the request before this one went in another mode, or without stubble, and left the history cached."""
    if before is None:
        return call.mode == "on" and call.rewrites and call.cache_read > 0
    return before.call.mode != call.mode and before.call.model == call.model


def _is_kept_by_stubble(call: CallRecord, before: _Unedited | None) -> bool:
    """Whether what the cache still holds is owed to a one-hour marker that stubble placed."""
    if before is None or before.call.mode != "on" or call.at - before.call.at > TTL_SECONDS["1h"]:
        return False
    return any(marker.ttl == "1h" and marker.reason != "caller" for marker in before.call.markers)


def _cleared(before: _Unedited | None) -> int:
    return before.call.cleared_tokens if before else 0


def _read_backs_still_held(call: CallRecord, before: _Unedited | None) -> int:
    """What was read back stays in the caller's history, until the caller starts that history afresh."""
    if before is None or (not call.whole.repeated and call.whole.tokens < before.call.whole.tokens):
        return 0
    return before.read_back_so_far


def _rewrites(call: CallRecord, before: _Unedited | None) -> bool:
    return call.rewrites or call.cleared_tokens > _cleared(before)


def _unexpected_reads(call: CallRecord, facts: ModelFacts) -> int:
    """How much more the cache held than stubble expected, or how much less. That is the provider's doing."""
    return call.cache_read - call.edited.repeated if _is_cached(call, facts) else 0


def _is_cached(call: CallRecord, facts: ModelFacts) -> bool:
    """Whether the edited request uses the cache at all."""
    return call.ttl is not None or facts.family not in _CACHED_BY_MARKERS


def _baseline(unedited: _Unedited, facts: ModelFacts, ttl: Ttl | None) -> Cost:
    call, cached = unedited.call, unedited.cached
    if call.mode == "on" and _is_cached(call, facts):
        # What the provider would not cache for stubble, it would not have cached for the caller.
        cached = min(cached, unedited.tokens - (call.input_tokens - call.cache_read - call.cache_write))
    cached = max(cached, unedited.read)
    return _priced(facts, unedited.tokens, unedited.read, cached, cached if ttl == "1h" else 0)


def _with_stubble(call: CallRecord, facts: ModelFacts, entry: _HourEntry | None) -> tuple[Cost, _HourEntry]:
    """The cost of the edited request that shadow mode did not send, and the entry that it would have left."""
    new_whole, new_edited = call.whole.tokens - call.whole.repeated, call.edited.tokens - call.edited.repeated
    # The estimate's error lies in the new content, of which stubble may have sent only a share.
    share = min(1, new_edited / new_whole) if new_whole > 0 else 1
    tokens = max(0, call.edited.tokens + round(share * (call.input_tokens - call.whole.tokens)))
    if not _is_cached(call, facts):
        return cost_of(facts, tokens), _HourEntry(0, call.at)
    read = call.edited.repeated
    if call.cache_read > call.whole.repeated:  # Another conversation had cached the same start.
        read += round(share * (call.cache_read - call.whole.repeated))
    elif _missed_unexpectedly(call, facts):
        read = min(read, call.cache_read)
    # Where the last marker is the caller's five-minute one, stubble's one-hour markers ahead of it outlive a pause.
    kept = entry.tokens if entry and call.at - entry.used_at <= TTL_SECONDS["1h"] and call.whole.repeated else 0
    if call.ttl == "5m" and not call.edited.repeated and not call.rewrites:
        read = max(read, kept)
    read = min(read, tokens)
    marked = tokens if call.ttl == "1h" else min(call.marked_for_an_hour, tokens)
    cost = _priced(facts, tokens, read, tokens, marked)
    return cost, _HourEntry(marked if marked > read else min(kept, read), call.at)


def _missed_unexpectedly(call: CallRecord, facts: ModelFacts) -> bool:
    """The caller's request was cached as stubble's would have been, so stubble's would have missed as well."""
    same_caching = facts.family not in _CACHED_BY_MARKERS or call.callers_ttl == call.ttl
    return same_caching and 2 * call.past_callers_marker < call.whole.tokens - call.whole.repeated


def _priced(facts: ModelFacts, tokens: int, read: int, cached: int, for_an_hour: int) -> Cost:
    """The last three each count from the start of the prompt."""
    read, cached = (each if each >= facts.min_cacheable else 0 for each in (read, cached))
    return cost_of(facts, tokens, read, cached - read, max(0, min(for_an_hour, cached) - read))


def _is_over_window(call: CallRecord, facts: ModelFacts) -> bool:
    return facts.known and call.whole.tokens > _largest_prompt(facts)


def _largest_prompt(facts: ModelFacts) -> int:
    return facts.max_input or facts.window
