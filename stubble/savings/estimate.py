"""Pricing each call twice: as the provider billed it, and as it would have gone the other way.

An estimate starts from the provider's own figures and changes only what stubble changed. So whatever would have
happened either way, such as a cache entry that the provider lost, is neither a saving nor a loss.

`unedited.py` estimates a call without stubble, and `compaction.py` shortens that where the host would have compacted.
`edited.py` estimates a call in shadow mode with stubble.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cachestake import TTL_SECONDS, Ttl
from stubble.formats.neutral import SideUsage
from stubble.ledger.calls import CallRecord
from stubble.models import ModelFacts, Terms, billed_facts
from stubble.savings.compaction import (
    Alone,
    Compaction,
    begins_anew,
    compaction_cost,
    host_alone,
    is_still_cached,
    seen_compaction,
)
from stubble.savings.edited import HourEntry, edited_cost
from stubble.savings.prices import Cost, asks_for_12h, cost_of, needs_markers
from stubble.savings.totals import Caching, Savings, Tally
from stubble.savings.unedited import Unedited, is_over_window, unedited_cost, unedited_prompt


class Estimate(NamedTuple):
    """`prompt_alone` is the size of the call's prompt without stubble, apart from any summary that it pays for."""

    savings: Savings
    prompt_alone: int


def savings_by_call(calls: Sequence[CallRecord], models: Mapping[str, Mapping[str, Any]]) -> list[Savings]:
    """`calls` are those of one conversation, oldest first. `models` is the setting of that name."""
    return [each.savings for each in estimates_by_call(calls, models)]


def estimates_by_call(calls: Sequence[CallRecord], models: Mapping[str, Mapping[str, Any]]) -> list[Estimate]:
    # A caller that sets no markers gets the cheaper TTL, so that stubble takes no credit for plain caching.
    runs = []
    for ttl in TTL_SECONDS:
        estimator = _Estimator(ttl, models)
        runs.append([Estimate(estimator.savings_of(call), estimator.prompt_alone) for call in calls])
    return min(runs, key=_baseline_usd)


class SavingsSoFar:
    """The sum of `savings_by_call`, for calls that come one at a time."""

    def __init__(self, models: Mapping[str, Mapping[str, Any]]) -> None:
        self._totals = {_Estimator(ttl, models): Savings() for ttl in TTL_SECONDS}

    def add(self, call: CallRecord) -> None:
        for estimator in self._totals:
            self._totals[estimator] += estimator.savings_of(call)

    def total(self) -> Savings:
        return min(self._totals.values(), key=lambda total: total.baseline_usd or 0)


def _baseline_usd(run: Sequence[Estimate]) -> float:
    return sum(each.savings.baseline_usd or 0 for each in run)


class _Before(NamedTuple):
    """A history's last prompt without stubble: as the caller gave it, and as the host `alone` would have had it."""

    unedited: Unedited | None = None
    alone: Alone | None = None


class _Estimator:
    """Takes a conversation's calls in order, and remembers what each would have left in the cache.

    An agent and its sub-agents can share an id, so what is remembered is kept by the history's `opening`.
    """

    def __init__(self, default_ttl: Ttl, models: Mapping[str, Mapping[str, Any]]) -> None:
        self._default_ttl, self._models = default_ttl, models
        self._by_opening: dict[str, _Before] = {}
        self._last = _Before()
        self._hour_entries: dict[str, HourEntry] = {}
        self._asked: Compaction | None = None

    @property
    def prompt_alone(self) -> int:
        """Of the latest call."""
        return self._last.alone.prompt.tokens if self._last.alone else 0

    def savings_of(self, call: CallRecord) -> Savings:
        facts = billed_facts(call.model, call.terms, self._models)
        if call.is_host_compaction:
            savings = self._of_host_compaction(call, facts)
        else:
            # A new opening may be the same history, after the caller dropped its oldest messages.
            before = self._by_opening.get(call.opening, self._last)
            of_call = self._of_shadow_call if call.mode == "shadow" else self._of_edited_call
            savings, self._last = of_call(call, facts, before)
            self._by_opening[call.opening], self._asked = self._last, None
        for side in call.other_models:
            savings += self._of_other_model(call, side)
        return savings + _unpriced(call.terms.model or call.model, facts)

    def _of_other_model(self, call: CallRecord, side: SideUsage) -> Savings:
        """What an advisor would have read without stubble is not known, so it costs the same either way."""
        # It runs in the request's region and tier, but the speed is that of the model that answered.
        terms = Terms(service_tier=call.terms.service_tier, region=call.terms.region)
        model = side.model or call.model
        facts = billed_facts(model, terms, self._models)
        cost = cost_of(facts, side.input_tokens, side.cache_read, side.cache_write, side.cache_write_1h)
        cost = cost.with_output(facts, side.output_tokens)
        if call.mode == "shadow":
            return Savings(shadow=Tally(0, cost, cost, cost)) + _unpriced(model, facts)
        return _on(0, cost, cost) + _unpriced(model, facts)

    def _of_edited_call(self, call: CallRecord, facts: ModelFacts, before: _Before) -> tuple[Savings, _Before]:
        caching, ttl = self._baseline_caching(call, facts)
        unedited = unedited_prompt(call, before.unedited, facts, ttl)
        spent = _spent(call, facts)
        counts = Savings(read_backs=int(call.read_back_tokens > 0), summaries=int(call.summary_tokens > 0))

        goes_on = before.alone is not None and not begins_anew(call, before.alone, self._asked)
        if call.only_reads_back and before.unedited and goes_on:
            # Without stubble this call would not have been made, so it neither costs nor keeps the cache alive.
            unedited = before.unedited._replace(read_back_tokens=unedited.read_back_tokens)
            return counts + _on(1, spent, Cost(), caching), before._replace(unedited=unedited)

        alone, unpaid = host_alone(unedited, before.alone, self._asked)
        if is_over_window(alone.prompt, facts):
            # It could not have been sent, and what the caller would have done in its place is not known.
            savings = _on(1, spent, spent, caching) + Savings(over_window=1)
        else:
            baseline = unedited_cost(alone.prompt, facts, ttl).with_output(facts, call.output_tokens)
            savings = _on(1, spent, baseline, caching)
        if before.alone:
            savings += _of_unpaid_compaction(unpaid, call, before.alone.prompt, facts)
        return counts + savings, _Before(unedited, alone)

    def _of_shadow_call(self, call: CallRecord, facts: ModelFacts, before: _Before) -> tuple[Savings, _Before]:
        caching, ttl = self._baseline_caching(call, facts)
        unedited = unedited_prompt(call, before.unedited, facts, ttl)
        spent = _spent(call, facts)
        if caching in ("own", "automatic"):  # The caller's own request was sent and cached, so it is measured.
            baseline = spent
        else:
            baseline = unedited_cost(unedited, facts, ttl).with_output(facts, call.output_tokens)
        edited, self._hour_entries[call.opening] = edited_cost(call, facts, self._hour_entries.get(call.opening))
        tally = Tally(1, spent, baseline, edited.with_output(facts, call.output_tokens), frozenset([caching]))
        return Savings(shadow=tally), _Before(unedited, Alone(unedited, 0, call.opening_tokens))

    def _of_host_compaction(self, call: CallRecord, facts: ModelFacts) -> Savings:
        """The host's request for a summary is no call of the conversation, but it is on the bill."""
        spent, before = _spent(call, facts), self._last.alone
        if call.mode == "shadow":
            return Savings(shadow=Tally(0, spent, spent, spent))
        if before is None:  # stubble has changed nothing yet.
            return _on(0, spent, spent) + Savings(compactions=1, baseline_compactions=1)

        self._asked = seen_compaction(call.input_tokens, before)
        if not self._asked.alone:
            return _on(0, spent, Cost()) + Savings(compactions=1)
        extra = before.beyond_what_was_sent
        larger = {"input_tokens": call.input_tokens + extra}
        if call.cache_read > call.input_tokens / 2:  # The history was cached, and the rest of it would have been too.
            larger["cache_read"] = max(0, call.cache_read + extra)
        baseline = _spent(call.model_copy(update=larger), facts)
        return _on(0, spent, baseline) + Savings(compactions=1, baseline_compactions=1)

    def _baseline_caching(self, call: CallRecord, facts: ModelFacts) -> tuple[Caching, Ttl | None]:
        """How the call would have been cached without stubble, and the TTL of its marker if it needs one."""
        if not needs_markers(facts):
            return "automatic", None
        if call.callers_ttl:
            return "own", call.callers_ttl
        if not facts.cache_write_1h:  # This model has no one-hour cache.
            return "5m", "5m"
        return self._default_ttl, self._default_ttl


def _on(calls: int, spent: Cost, baseline: Cost, *caching: Caching) -> Savings:
    return Savings(on=Tally(calls, spent, baseline, spent, frozenset(caching)))


def _unpriced(model: str, facts: ModelFacts) -> Savings:
    if facts.input_price:
        return Savings()
    return Savings(unpriced_models=frozenset([model]))


def _of_unpaid_compaction(compaction: Compaction, call: CallRecord, last: Unedited, facts: ModelFacts) -> Savings:
    """No request for this summary was seen, so it is estimated from the `last` prompt on each side."""
    is_cached = is_still_cached(call, last.call)
    savings = Savings()
    if compaction.behind_stubble:
        savings += _on(0, compaction_cost(facts, last.call.input_tokens, is_cached=is_cached), Cost())
        savings += Savings(compactions=1)
    if compaction.alone:
        savings += _on(0, Cost(), compaction_cost(facts, last.tokens, is_cached=is_cached))
        savings += Savings(baseline_compactions=1)
    return savings


def _spent(call: CallRecord, facts: ModelFacts) -> Cost:
    request = cost_of(facts, call.input_tokens, call.cache_read, call.cache_write, _written_for_long(call))
    summary = cost_of(facts, call.summary_tokens, call.summary_cache_read)
    return (request + summary).with_output(facts, call.output_tokens + call.summary_output_tokens)


def _written_for_long(call: CallRecord) -> int:
    if call.cache_write_12h is not None:
        return call.cache_write_12h
    if call.cache_write_1h is not None:
        return call.cache_write_1h
    # The provider did not say, so it goes by the request that was sent.
    sent_ttl = call.ttl if call.mode == "on" else call.callers_ttl
    if sent_ttl == "1h" or asks_for_12h(call):
        return call.cache_write
    return 0
