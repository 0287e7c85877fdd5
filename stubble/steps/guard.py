"""Making a request fit: the cheapest step first, stopping as soon as it is safe."""

from collections import Counter

from stubble.drafting.cuts import CUT_LEVEL, choose_span, floor_units
from stubble.drafting.draft import SAFE, Draft
from stubble.errors import ContextOverflow
from stubble.steps.batching import mask_by_force, mask_latest_arguments
from stubble.steps.cutting import compact, trim
from stubble.steps.offloading import offload_latest_results
from stubble.steps.server import server_makes_room
from stubble.summarizers import Summaries

# A prompt is crowded past this share of the room for messages, unless it still has room for this many tokens.
_CROWDED = 0.65
_AMPLE_TOKENS = 36_000
# As shares of that room: how far a batch aims below crowded, and what a cut must free to be made early.
_MARGIN = 0.05
_LARGE_CUT = 0.2
_NAMES = {"call": "tool arguments", "result": "tool results", "thinking": "thinking", "compaction": "a summary"}


def make_room(draft: Draft, summaries: Summaries | None) -> None:
    if draft.fits() or server_makes_room(draft):
        return
    _shrink_latest_exchange(draft)
    if draft.fits():
        return
    crowded = min(draft.level(SAFE), max(draft.level(_CROWDED), draft.limits.hard - _AMPLE_TOKENS))
    mask_by_force(draft, enough=crowded - draft.share(_MARGIN))
    if not _needs_a_cut(draft, crowded):
        return
    if not (summaries and compact(draft, summaries) and draft.fits()):
        trim(draft)
    # If content could not be stored, the provider is left to judge: its window may well be larger than the budget.
    if draft.tokens > draft.limits.hard and not draft.storage_failed:
        raise ContextOverflow(_what_takes_the_room(draft))


def _needs_a_cut(draft: Draft, crowded: float) -> bool:
    """A prompt that masking leaves crowded is soon edited again, so a large cut had better share this rewrite."""
    if not draft.fits() or draft.tokens > draft.level(SAFE):
        return True
    span = choose_span(draft, draft.level(CUT_LEVEL)) if draft.tokens > crowded else None
    return span is not None and span.freed >= draft.share(_LARGE_CUT)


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
