"""Pricing each call twice: as the provider billed it, and as it would have gone the other way.

An estimate starts from the provider's own figures and changes only what stubble changed. So whatever would have
happened either way, such as a cache entry that the provider lost, is neither a saving nor a loss.

`unedited.py` estimates a call without stubble. `edited.py` estimates a call in shadow mode with it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from cachestake import TTL_SECONDS, Ttl
from stubble.ledger.calls import CallRecord
from stubble.models import ModelFacts, model_facts
from stubble.savings.edited import HourEntry, edited_cost
from stubble.savings.prices import Cost, cost_of, needs_markers
from stubble.savings.totals import Caching, Savings, Tally
from stubble.savings.unedited import Unedited, is_over_window, unedited_cost, unedited_prompt


def savings_by_call(calls: Sequence[CallRecord], models: Mapping[str, Mapping[str, Any]]) -> list[Savings]:
    """`calls` are those of one conversation, oldest first. `models` is the setting of that name."""
    facts = {model: model_facts(model, models) for model in {call.model for call in calls}}
    # A caller that sets no markers gets the cheaper TTL, so that stubble takes no credit for plain caching.
    runs = []
    for ttl in TTL_SECONDS:
        estimator = _Estimator(ttl)
        runs.append([estimator.savings_of(call, facts[call.model]) for call in calls])
    return min(runs, key=_baseline_usd)


def _baseline_usd(run: Sequence[Savings]) -> float:
    return sum(each.baseline_usd or 0 for each in run)


class _Estimator:
    """Takes a conversation's calls in order, and remembers what each would have left in the cache.

    An agent and its sub-agents can share an id, so what is remembered is kept by the history's `opening`.
    """

    def __init__(self, default_ttl: Ttl) -> None:
        self._default_ttl = default_ttl
        self._by_opening: dict[str, Unedited] = {}
        self._last: Unedited | None = None
        self._hour_entries: dict[str, HourEntry] = {}

    def savings_of(self, call: CallRecord, facts: ModelFacts) -> Savings:
        # A new opening may be the same history, after the caller dropped its oldest messages.
        before = self._by_opening.get(call.opening, self._last)
        caching, ttl = self._baseline_caching(call, facts)
        unedited = unedited_prompt(call, before, facts, ttl)
        spent = _spent(call, facts)
        baseline = unedited_cost(unedited, facts, ttl)

        if call.mode == "shadow":
            self._remember(call, unedited)
            if caching in ("own", "automatic"):  # The caller's own request was sent and cached, so it is measured.
                baseline = spent
            with_stubble, hour_entry = edited_cost(call, facts, self._hour_entries.get(call.opening))
            self._hour_entries[call.opening] = hour_entry
            tally = Tally(1, spent, baseline, with_stubble, frozenset([caching]))
            return Savings(shadow=tally, unpriced_models=_unpriced(call, facts))

        if call.only_reads_back and before:
            # Without stubble this call would not have been made, so it neither costs nor keeps the cache alive.
            baseline = Cost()
            unedited = before._replace(read_back_tokens=unedited.read_back_tokens)
        self._remember(call, unedited)
        return Savings(
            on=Tally(1, spent, baseline, spent, frozenset([caching])),
            read_backs=int(call.read_back_tokens > 0),
            summaries=int(call.summary_tokens > 0),
            over_window=int(is_over_window(call, facts)),
            unpriced_models=_unpriced(call, facts),
        )

    def _remember(self, call: CallRecord, unedited: Unedited) -> None:
        self._by_opening[call.opening] = unedited
        self._last = unedited

    def _baseline_caching(self, call: CallRecord, facts: ModelFacts) -> tuple[Caching, Ttl | None]:
        """How the call would have been cached without stubble, and the TTL of its marker if it needs one."""
        if not needs_markers(facts):
            return "automatic", None
        if call.callers_ttl:
            return "own", call.callers_ttl
        if not facts.cache_write_1h:  # This model has no one-hour cache.
            return "5m", "5m"
        return self._default_ttl, self._default_ttl


def _spent(call: CallRecord, facts: ModelFacts) -> Cost:
    request = cost_of(facts, call.input_tokens, call.cache_read, call.cache_write, _written_for_an_hour(call))
    summary = cost_of(facts, call.summary_tokens, call.summary_cache_read)
    return request + summary


def _written_for_an_hour(call: CallRecord) -> int:
    if call.cache_write_1h is not None:
        return call.cache_write_1h
    # The provider did not say, so it goes by the last marker of the request that was sent.
    sent_ttl = call.ttl if call.mode == "on" else call.callers_ttl
    if sent_ttl == "1h":
        return call.cache_write
    return 0


def _unpriced(call: CallRecord, facts: ModelFacts) -> frozenset[str]:
    if facts.input_price:
        return frozenset()
    return frozenset([call.model])
