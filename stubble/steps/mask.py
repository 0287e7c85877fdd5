"""Replacing old results with stubs, in batches that the `masking` package plans."""

import math
from collections.abc import Sequence

import masking
from masking import Batch, Cache, Item
from stubble.draft import Draft
from stubble.prompt.cache import cache_of
from stubble.prompt.prompt import policy_of
from stubble.replacing.stubs import StubPlan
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
    batch = masking.plan_forced_batch(described, policy, target=room.after_batch(), enough=room.safe(), limit=limit)
    if batch:
        _apply(draft, batch, plans)


def maskable_tokens(draft: Draft) -> float:
    """What a batch would free now, if every band were open and its cost did not count."""
    prompt = draft.prompt
    described, _ = _describe(draft, cache_of(prompt), forced=False)
    batch = masking.plan_forced_batch(described, policy_of(prompt), target=math.inf)
    return batch.freed if batch else 0


def mask_latest_arguments(draft: Draft) -> None:
    """This is for a latest exchange that cannot fit. The model wrote these arguments, so it has seen them."""
    prompt = draft.prompt
    if prompt.first_editable(forced=True) > prompt.view.last_reply:
        return
    calls = {result.call.key: result for result in prompt.unseen_results() if result.call and result.call.key}
    whole = [result for key, result in calls.items() if key not in prompt.decisions.by_key]
    with draft.storing():
        if stubs := draft.replacer.argument_stubs(whole):
            draft.record("mask", "the latest exchange did not fit", stubs)
            mask_orphaned_pointers(draft)


def _describe(draft: Draft, cache: Cache, *, forced: bool) -> tuple[masking.Prompt, list[StubPlan]]:
    """The prompt in `masking`'s terms, and the plan behind each of its items. `forced` says that it has to shrink."""
    prompt = draft.prompt
    messages, room, first = prompt.messages, prompt.room, prompt.first_editable(forced=forced)
    editable_from = len(prompt.history.messages)
    if first < len(messages):
        editable_from = messages[first].position
    scale, pinned, can_edit = room.scale, prompt.pinned, prompt.can_edit
    plans: list[StubPlan] = []
    items: list[Item] = []
    for index, message in enumerate(messages[prompt.view.start :], prompt.view.start):
        start = scale * (room.head_units + prompt.view.ends[index] - message.units)
        for result in message.results:
            plan = draft.replacer.plan(prompt, result)
            # A result inside a reply is the provider's own, so it is changed only when nothing else will do.
            is_editable = result.position >= editable_from and (forced or message.role == "user")
            plans.append(plan)
            items.append(plan.item(start, scale, may_change=is_editable and result not in pinned))
            # An agent reads its files before it edits them, so a recent read is spared like what it fetched again.
            items[-1].retrieved |= can_edit and items[-1].kind == "read"
    return masking.Prompt(items, room.tokens, room.limits.budget, len(prompt.unseen_results()), cache), plans


def _apply(draft: Draft, batch: Batch, plans: Sequence[StubPlan]) -> None:
    with draft.storing():
        if stubs := draft.replacer.stubs(draft.prompt, batch, plans):
            draft.record("mask", batch.reason, stubs)
            mask_orphaned_pointers(draft)
        else:
            draft.warn(f"Nothing was masked, since no result fits max_bytes ({draft.prompt.config.max_bytes:,}).")
