"""A host that compacts by itself: where it would have done so without stubble, and what that costs.

A host compacts on the size that the provider reports, so behind stubble it does so later or never. The two sides then
hold different histories, and each pays for its own compactions.
"""

from typing import NamedTuple

from stubble.ledger.calls import CallRecord
from stubble.models import ModelFacts
from stubble.savings.prices import Cost, cost_of
from stubble.savings.unedited import Unedited, starts_afresh

# In 13 recorded compactions by Claude Code, the summary had about 16,000 characters. With the files that it read again,
# the next prompt was about 18,000 tokens longer than the conversation's first.
SUMMARY_TOKENS = 6000
_CARRIED_OVER_TOKENS = 18_000
# A host with little room cannot carry so much over.
_MOST_CARRIED_OVER = 0.25
# A host adds its own estimate of the newest messages to the reported size, so it may compact somewhat sooner.
_NEARLY_DUE = 0.9


class Alone(NamedTuple):
    """The `prompt` of the host without stubble. It is `shorter_by` so many tokens than the history that stubble got.

    That is negative if the host has compacted behind stubble, and alone would not have yet.
    """

    prompt: Unedited
    shorter_by: int
    opening_tokens: int

    @property
    def beyond_what_was_sent(self) -> int:
        return self.prompt.tokens - self.prompt.call.input_tokens


class Compaction(NamedTuple):
    """On which sides the host compacted: `alone`, by the estimate, and `behind_stubble`, as was seen."""

    alone: bool = False
    behind_stubble: bool = False


def host_alone(unedited: Unedited, before: Alone | None, asked: Compaction | None) -> tuple[Alone, Compaction]:
    """`asked` is the compaction whose request has come through stubble since the call `before`, if one has.

    Also gives the compaction just before this call that is still to be paid for.
    """
    call = unedited.call
    if before is None:
        return Alone(unedited, 0, call.opening_tokens), Compaction()
    # After a compaction the history opens with the summary, which the next compaction does not keep.
    opening_tokens = min(call.opening_tokens, before.opening_tokens or call.opening_tokens)

    unpaid = Compaction()
    if begins_anew(call, before, asked):
        tokens = before.prompt.call.input_tokens + call.latest_tokens
        # A history that begins anew with no need of a summary, and no request for one, was cleared by the user.
        if asked is None and _is_due(tokens, before):
            unpaid = seen_compaction(tokens, before)
        seen = asked or unpaid
        if seen.alone or not seen.behind_stubble:
            return Alone(unedited, 0, opening_tokens), unpaid
        prompt = _going_on(unedited, before.prompt)
    elif unedited.tokens - before.shorter_by < opening_tokens:  # The user went back to before the last compaction.
        prompt = unedited
    else:
        prompt = _shortened(unedited, before.shorter_by, opening_tokens)

    if compacted := _compacted(prompt, opening_tokens):
        prompt, unpaid = compacted, unpaid._replace(alone=True)
    return Alone(prompt, unedited.tokens - prompt.tokens, opening_tokens), unpaid


def begins_anew(call: CallRecord, before: Alone, asked: Compaction | None) -> bool:
    if asked:  # Codex opens its new history with the same messages as the old.
        return call.whole.tokens < before.prompt.call.whole.tokens
    return starts_afresh(call, before.prompt)


def seen_compaction(tokens: int, before: Alone) -> Compaction:
    """The host compacted a prompt of so many `tokens` behind stubble. Would it have done so then without stubble?"""
    if not _is_due(tokens, before):  # The user asked for it.
        return Compaction(alone=True, behind_stubble=True)
    return Compaction(alone=_is_due(tokens + before.beyond_what_was_sent, before), behind_stubble=True)


def compaction_cost(facts: ModelFacts, tokens: int, *, is_cached: bool) -> Cost:
    """The request for a summary holds the last prompt, which had so many `tokens`."""
    return cost_of(facts, tokens, tokens if is_cached else 0).with_output(facts, SUMMARY_TOKENS)


def is_still_cached(call: CallRecord, before: CallRecord) -> bool:
    """Whether the entry that the host's own request left `before` would have lasted until this call."""
    return call.model == before.model and call.at - before.at <= before.callers_cache_seconds


def _is_due(tokens: int, before: Alone) -> bool:
    compacts_at = before.prompt.call.compacts_at
    return compacts_at is not None and tokens >= _NEARLY_DUE * compacts_at


def _going_on(unedited: Unedited, before: Unedited) -> Unedited:
    """The last prompt with the latest exchange added, in place of a history that has begun anew."""
    tokens = before.tokens + unedited.call.latest_tokens
    read = before.cached if is_still_cached(unedited.call, before.call) else 0
    return unedited._replace(tokens=tokens, read=read, cached=tokens - (unedited.tokens - unedited.cached))


def _shortened(unedited: Unedited, by: int, opening_tokens: int) -> Unedited:
    read = unedited.read
    if read > opening_tokens:  # A hit on the opening alone is the same whatever follows it.
        read = max(opening_tokens, read - by)
    return unedited._replace(tokens=unedited.tokens - by, read=read, cached=max(read, unedited.cached - by))


def _compacted(prompt: Unedited, opening_tokens: int) -> Unedited | None:
    """The prompt that the host would have sent in place of this one, or None if it would not have compacted."""
    call = prompt.call
    if call.compacts_at is None or prompt.tokens < call.compacts_at:
        return None
    if prompt.tokens <= call.input_tokens:  # The host really sent as much, and did not compact.
        return None
    carried_over = min(_CARRIED_OVER_TOKENS, round(_MOST_CARRIED_OVER * call.compacts_at))
    tokens = opening_tokens + carried_over + call.latest_tokens
    if tokens >= prompt.tokens:  # The latest exchange fills the prompt, and a summary would free nothing.
        return None
    read = min(prompt.read, opening_tokens)
    return prompt._replace(tokens=tokens, read=read, cached=max(read, prompt.cached - (prompt.tokens - tokens)))
