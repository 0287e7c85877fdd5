"""Making a request fit: the cheapest step first, stopping as soon as it is safe."""

from collections import Counter

from stubble.cuts import floor_units
from stubble.draft import SAFE, Draft
from stubble.errors import ContextOverflow
from stubble.steps.batching import mask_by_force, mask_latest_arguments
from stubble.steps.cutting import compact, trim
from stubble.steps.offloading import offload_latest_results
from stubble.steps.server import server_makes_room
from stubble.summarizers import Summarizer

_NAMES = {"call": "tool arguments", "result": "tool results", "thinking": "thinking", "compaction": "a summary"}


def make_room(draft: Draft, summarizer: Summarizer | None) -> None:
    if draft.fits() or server_makes_room(draft):
        return
    _shrink_latest_exchange(draft)
    if draft.fits():
        return
    mask_by_force(draft)
    if draft.is_safe():
        return
    if not (summarizer and compact(draft, summarizer) and draft.fits()):
        trim(draft)
    # With the store down, the provider is left to judge: its window may well be larger than the budget.
    if draft.tokens > draft.limits.hard and not draft.storage_failed:
        raise ContextOverflow(_what_takes_the_room(draft))


def _shrink_latest_exchange(draft: Draft) -> None:
    """No cut takes the latest exchange, so one that is too large by itself is dealt with first."""
    if not draft.fits(floor := floor_units(draft)):
        offload_latest_results(draft, floor - draft.level(SAFE) / draft.scale)
        if not draft.fits(floor_units(draft)):
            mask_latest_arguments(draft)


def _what_takes_the_room(draft: Draft) -> str:
    units = Counter({"the system prompt": draft.head.system_units, "tool definitions": draft.head.tool_units})
    for row in draft.rows[draft.view.start :]:
        for block, size in zip(row.form.message.blocks, row.form.block_units, strict=True):
            units[_NAMES.get(block.kind, f"{row.role} messages")] += size
    parts = ", ".join(f"{name} {size * draft.scale:,.0f}" for name, size in units.most_common() if size)
    limits = draft.limits
    source = "the budget" if limits.hard == draft.config.budget else f"the window, less {limits.reserve:,} for output"
    advice = ' thinking="preserve" forbids editing ahead of the last thinking block.' if draft.rules.preserves else ""
    return (
        f"The request needs about {draft.tokens:,.0f} tokens after every step, and the limit is {limits.hard:,} "
        f"({source}). The room is taken by: {parts}.{advice}"
    )
