"""Pricing each call twice: as the provider billed it, and as it would have gone the other way."""

from collections.abc import Mapping, Sequence
from typing import Any

from cachestake import TTL_SECONDS, Ttl
from stubble.ledger.calls import CallRecord
from stubble.models import ModelFacts, model_facts
from stubble.savings.prices import Cost, cost_of
from stubble.savings.totals import Caching, Savings, Tally


def savings_by_call(calls: Sequence[CallRecord], models: Mapping[str, Mapping[str, Any]]) -> list[Savings]:
    """`calls` are those of one conversation, oldest first. `models` is the setting of that name."""
    facts = [model_facts(call.model, models) for call in calls]
    runs = [_under(ttl, calls, facts) for ttl in ("5m", "1h")]
    return min(runs, key=lambda run: sum(each.baseline_usd or 0 for each in run))


def _under(ttl: Ttl, calls: Sequence[CallRecord], all_facts: Sequence[ModelFacts]) -> list[Savings]:
    results, last_at, read_back = [], 0.0, 0
    for call, facts in zip(calls, all_facts, strict=True):
        spent, unpriced = _spent(call, facts), frozenset([] if facts.input_price else [call.model])
        marks = facts.family in ("claude", "nova")
        caching: Caching = "automatic" if not marks else "own" if call.callers_ttl else ttl
        own_ttl = (call.callers_ttl or ttl) if marks else None
        alive = call.at - last_at <= (TTL_SECONDS[own_ttl] if own_ttl else call.cache_seconds)
        if call.mode == "on":
            extra = call.tool_tokens + read_back
            read_back += call.read_back_tokens
            tokens = call.input_tokens + call.whole.tokens - call.edited.tokens - extra - call.read_back_tokens
            baseline = _cached(facts, tokens, call.whole.repeated - extra if alive else 0, own_ttl)
            tally = Tally(1, spent, Cost() if call.only_reads_back else baseline, spent, frozenset([caching]))
            results.append(Savings(on=tally, read_backs=bool(call.read_back_tokens), unpriced_models=unpriced))
        else:
            uncached = caching in TTL_SECONDS
            baseline = _cached(facts, call.input_tokens, call.whole.repeated * alive, own_ttl) if uncached else spent
            with_stubble = _cached(facts, call.edited.tokens, call.edited.repeated, call.ttl)
            tally = Tally(1, spent, baseline, with_stubble, frozenset([caching]))
            results.append(Savings(shadow=tally, unpriced_models=unpriced))
        last_at = call.at
    return results


def _spent(call: CallRecord, facts: ModelFacts) -> Cost:
    for_an_hour = call.cache_write_1h
    if for_an_hour is None:
        for_an_hour = call.cache_write if (call.ttl if call.mode == "on" else call.callers_ttl) == "1h" else 0
    summary = cost_of(facts, call.summary_tokens, call.summary_cache_read)
    return cost_of(facts, call.input_tokens, call.cache_read, call.cache_write, for_an_hour) + summary


def _cached(facts: ModelFacts, tokens: int, repeated: int, ttl: Ttl | None) -> Cost:
    tokens = max(0, tokens)
    if tokens < facts.min_cacheable:
        return cost_of(facts, tokens)
    read = min(repeated, tokens) if repeated >= facts.min_cacheable else 0
    return cost_of(facts, tokens, read, tokens - read, tokens - read if ttl == "1h" else 0)
