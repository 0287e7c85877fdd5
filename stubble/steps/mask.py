"""Replacing old results with stubs, in batches that the `masking` package plans."""

from collections.abc import Sequence
from dataclasses import replace

import masking
from masking import Batch, Cache, Item
from stubble.draft import Draft
from stubble.prompt.cache import cache_of
from stubble.prompt.prompt import policy_of
from stubble.prompt.room import NO_LIMIT
from stubble.replacing.stubs import LargeArguments, StubPlan
from stubble.steps.repeats import mask_orphaned_pointers
from stubble.steps.server import clears_on_the_server

# The default budget is not a hard limit, so going over it brings a batch only if that frees this share of the prompt.
_SMALLEST_UNFORCED = 0.2


def mask_in_bands(draft: Draft) -> None:
    """Make a batch if an open band makes one worth its cache rewrite, or if the prompt is over the default budget."""
    prompt, room = draft.prompt, draft.prompt.room
    if prompt.envelope.server_history or clears_on_the_server(prompt):
        return
    cache, policy, budget = cache_of(prompt), policy_of(prompt), room.limits.budget
    if not masking.is_due(room.tokens, budget, cache, policy) or not room.fits():
        return
    # A small window fills in a few calls, so a batch that is not needed yet would be followed by another at once.
    if room.is_small and not cache.cold and policy.clear_at_least is None and room.tokens <= budget:
        return
    described, plans = _describe(draft, cache, forced=False)
    batch = masking.plan_batch(described, policy)
    if batch is None and room.tokens > budget:
        # No trim follows this batch. So the prompt may grow only within a known window, and at the same price.
        if room.limits.hard == NO_LIMIT or prompt.facts.long_prompt_over:
            policy = replace(policy, keep_files=False)
        batch = masking.plan_forced_batch(described, policy, target=room.after_batch(budget), enough=room.safe(budget))
        if batch and batch.freed < _SMALLEST_UNFORCED * room.tokens:
            return
    if batch:
        _apply(draft, batch, plans)


def mask_by_force(draft: Draft) -> None:
    """Make a batch whatever it costs, since the request does not fit."""
    prompt, room, policy = draft.prompt, draft.prompt.room, policy_of(draft.prompt)
    described, plans = _describe(draft, cache_of(prompt), forced=True)
    limit = min(room.safe(), room.hard / (room.at_most(room.units) / room.tokens))
    batch = masking.plan_forced_batch(
        described, policy, target=room.after_batch(), enough=room.uncrowded(), limit=limit
    )
    if batch:
        _apply(draft, batch, plans)


def mask_latest_arguments(draft: Draft) -> None:
    """This is for a latest exchange that cannot fit. The model wrote these arguments, so it has seen them."""
    prompt = draft.prompt
    plans = []
    for result in prompt.unseen_results():
        is_whole = result.call and result.call.key and result.call.key not in prompt.decisions.by_key
        if is_whole and LargeArguments(result).outputs:
            plans.append(draft.replacer.plan(prompt, result))
    if plans and prompt.first_editable(forced=True) <= prompt.view.last_reply:
        _apply(draft, Batch("the latest exchange did not fit", 0, arguments=frozenset(range(len(plans)))), plans)


def _describe(draft: Draft, cache: Cache, *, forced: bool) -> tuple[masking.Prompt, list[StubPlan]]:
    """The prompt in `masking`'s terms, and the plan behind each of its items. `forced` says that it has to shrink."""
    prompt = draft.prompt
    messages, room, first = prompt.messages, prompt.room, prompt.first_editable(forced=forced)
    editable_from = len(prompt.history.messages)
    if first < len(messages):
        editable_from = messages[first].position
    scale = room.scale
    plans: list[StubPlan] = []
    items: list[Item] = []
    for index, message in enumerate(messages[prompt.view.start :], prompt.view.start):
        start = scale * (room.head_units + prompt.view.ends[index] - message.units)
        for result in message.results:
            plan = draft.replacer.plan(prompt, result)
            call_is_editable = result.call is not None and result.call.position >= editable_from
            # A result inside a reply is the provider's own, so it is changed only when nothing else will do.
            is_editable = result.position >= editable_from and (forced or message.role == "user")
            plans.append(plan)
            items.append(plan.item(start, scale, is_editable, call_is_editable))
    return masking.Prompt(items, room.tokens, room.limits.budget, len(prompt.unseen_results()), cache), plans


def _apply(draft: Draft, batch: Batch, plans: Sequence[StubPlan]) -> None:
    with draft.storing():
        if stubs := draft.replacer.stubs(draft.prompt, batch, plans):
            draft.record("mask", batch.reason, stubs)
            mask_orphaned_pointers(draft)
        else:
            draft.warn(f"Nothing was masked, since no result fits max_bytes ({draft.prompt.config.max_bytes:,}).")
