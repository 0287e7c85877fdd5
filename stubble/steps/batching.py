"""Masking old results, in batches that `masking` plans."""

from collections.abc import Sequence

import masking
from masking import Batch, Cache, Item, Prompt
from offload import Output, Stored
from offload.text import to_bytes
from stubble.drafting.arguments import LargeArguments
from stubble.drafting.draft import SAFE, Draft
from stubble.drafting.offers import Offer, offer, stub_for
from stubble.steps.staking import cache_of

# A forced batch goes down to this share of the room for messages, so that the next is far off.
_FORCED_LEVEL = 0.5
# Past a budget that is not a hard limit, a forced batch has to free this share of the prompt.
_SMALLEST_UNFORCED = 0.2
_PACK_HEADING_BYTES = 750


def mask_in_bands(draft: Draft) -> None:
    """A batch if an open band makes one worthwhile, or if the prompt has outgrown a soft budget."""
    cache, policy, budget = cache_of(draft), draft.config.policy, draft.limits.budget
    if not masking.is_due(draft.tokens, budget, cache, policy) or not draft.fits():
        return
    prompt, offers = describe(draft, cache, draft.first_editable(forced=False))
    batch = masking.plan_batch(prompt, policy)
    if batch is None and prompt.tokens > budget:
        target, enough = draft.level(_FORCED_LEVEL, budget), draft.level(SAFE, budget)
        batch = masking.plan_forced_batch(prompt, policy, target=target, enough=enough)
        batch = batch if batch and batch.freed >= _SMALLEST_UNFORCED * prompt.tokens else None
    if batch:
        _apply(draft, batch, offers)


def mask_by_force(draft: Draft, enough: float) -> None:
    prompt, offers = describe(draft, cache_of(draft), draft.first_editable(forced=True))
    margin = draft.at_most(draft.units) / draft.tokens
    limit = min(draft.level(SAFE), draft.limits.hard / margin)
    target = draft.level(_FORCED_LEVEL)
    if batch := masking.plan_forced_batch(prompt, draft.config.policy, target=target, enough=enough, limit=limit):
        _apply(draft, batch, offers)


def mask_latest_arguments(draft: Draft) -> None:
    """For a latest exchange that cannot fit. The model wrote these, so it has seen them."""
    whole = [slot for slot in draft.unseen_slots() if slot.call and not draft.view.decision(slot.call.key)]
    offers = [offer(draft, slot) for slot in whole if LargeArguments(slot).outputs()]
    if offers and draft.first_editable(forced=True) <= draft.last_reply():
        _apply(draft, Batch("the latest exchange did not fit", 0, arguments=frozenset(range(len(offers)))), offers)


def describe(draft: Draft, cache: Cache, first_editable: int = 0) -> tuple[Prompt, list[Offer]]:
    """The prompt in `masking`'s terms, and the offer behind each of its items."""
    rows, ends, scale = draft.rows, draft.view.ends, draft.scale
    editable_from = rows[first_editable].position if first_editable < len(rows) else len(draft.history.entries)
    offers: list[Offer] = []
    items: list[Item] = []
    for index in range(draft.view.start, len(rows)):
        for slot in rows[index].slots:
            offers.append(offer(draft, slot))
            start = scale * (draft.head_units + ends[index] - rows[index].units)
            call_is_editable = bool(slot.call and slot.call.position >= editable_from)
            items.append(
                offers[-1].item(start, scale, result=slot.position >= editable_from, arguments=call_is_editable)
            )
    return Prompt(items, draft.tokens, draft.limits.budget, len(draft.unseen_slots()), cache), offers


def _apply(draft: Draft, batch: Batch, offers: Sequence[Offer]) -> None:
    results = [(offers[index], index not in batch.fragments) for index in sorted(batch.results | batch.fragments)]
    calls = {
        call.key: LargeArguments(offers[index].slot, only_replaced_text=index not in batch.arguments)
        for index in sorted(batch.replaced_text | batch.arguments)
        if (call := offers[index].slot.call)
    }
    outputs = [each.output for each, _ in results if each.output]
    outputs += [output for arguments in calls.values() for output in arguments.outputs()]
    with draft.storing():
        draft.wording.check_readable()
        stored = _store(draft, outputs)
        stubs = [
            stub_for(draft, each, stored[each.output.ref] if each.output else None, with_fragments=with_fragments)
            for each, with_fragments in results
            if not each.output or each.output.ref in stored
        ]
        stubs += [
            arguments.replacement(key, stored, draft.wording.citation)
            for key, arguments in calls.items()
            if all(output.ref in stored for output in arguments.outputs())
        ]
        if stubs:
            draft.record("mask", batch.reason, stubs)
        else:
            draft.warn(f"Nothing was masked, since no result fits max_bytes ({draft.config.max_bytes:,}).")


def _store(draft: Draft, outputs: Sequence[Output]) -> dict[str, Stored]:
    """One pack, of as much as the byte cap can hold."""
    room = draft.config.max_bytes
    fitting: dict[str, Output] = {}
    for output in outputs:
        size = len(to_bytes(output.content)) + _PACK_HEADING_BYTES
        if size <= room and fitting.setdefault(output.ref, output) is output:
            room -= size
    return {stored.ref: stored for stored in draft.wording.store.put_pack(list(fitting.values()))}
