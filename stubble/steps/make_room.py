"""Making a request fit its hard limit, by trying each technique in turn, the cheapest first."""

from collections import Counter

import masking
from stubble.draft import Draft
from stubble.errors import ContextOverflow
from stubble.prompt.cuts import units_after_deepest_cut
from stubble.prompt.prompt import Prompt
from stubble.steps.cut import compact, trim
from stubble.steps.mask import mask_by_force, mask_latest_arguments
from stubble.steps.offload import offload_latest_results
from stubble.steps.server import server_makes_room

# A figure from the provider that is within this multiple of the plain estimate needs no doubting.
_ORDINARY_ERROR = 1.3
_NAMES = {"call": "tool arguments", "result": "tool results", "thinking": "thinking", "compaction": "a summary"}


def make_room(draft: Draft) -> None:
    if draft.prompt.envelope.server_history:  # The old messages are out of reach.
        return
    if draft.prompt.room.fits() or server_makes_room(draft.prompt):
        return
    _shrink(draft)
    room = draft.prompt.room
    # A new result is shown whole once the text that it pointed at has gone, which can undo some of the work.
    if not room.fits() and draft.prompt.decisions.dangling:
        offload_latest_results(draft, room.units - room.safe() / room.scale)
    _refuse_if_too_long(draft)


def _shrink(draft: Draft) -> None:
    room = draft.prompt.room
    # No cut takes the latest exchange, so one that is too large by itself is dealt with first.
    if not room.fits(floor := units_after_deepest_cut(draft.prompt)):
        offload_latest_results(draft, floor - room.safe() / room.scale)
        if not draft.prompt.room.fits(units_after_deepest_cut(draft.prompt)):
            mask_latest_arguments(draft)
    if draft.prompt.room.fits():
        return
    mask_by_force(draft)
    if draft.prompt.room.fits() and draft.prompt.room.tokens <= draft.prompt.room.safe():
        return
    if not (draft.summaries and compact(draft, draft.summaries) and draft.prompt.room.fits()):
        trim(draft)
    _trim_for_bytes(draft)


def _refuse_if_too_long(draft: Draft) -> None:
    # If content could not be stored, the provider is left to judge: its window may well be larger than the budget.
    if draft.prompt.room.tokens > draft.prompt.room.hard and not draft.storage_failed:
        if _is_surely_too_long(draft.prompt):
            raise ContextOverflow(_what_takes_the_room(draft.prompt))
        draft.warn("The request may be too long, but it can be shrunk no further. The provider is left to judge.")


def _trim_for_bytes(draft: Draft) -> None:
    """Bytes are not spread as tokens are, so a cut that was sized in tokens can leave too many of them."""
    while (before := draft.prompt).room.hard < min(before.room.limits.hard, before.room.tokens):
        trim(draft)
        if draft.prompt is before:
            return


def _is_surely_too_long(prompt: Prompt) -> bool:
    """An error sends nothing, so no later usage could correct a wrong figure. So no guess about media may cause it."""
    room, extra = prompt.room, prompt.state.extra_units
    guessed = 0
    for message in prompt.messages[prompt.view.start :]:
        learned = sum(extra.get(key, 0) for key in message.parsed.unsized)
        guessed += max(learned, message.parsed.guessed_units)
    units = room.units - guessed
    return (
        min(room.calibration.tokens(units), _ORDINARY_ERROR * room.calibration.usual_scale * units)
        > room.limits.certain
    )


def _what_takes_the_room(prompt: Prompt) -> str:
    units = Counter({"the system prompt": prompt.head.system_units, "tool definitions": prompt.head.tool_units})
    pinned = {result.place: f"the pinned result of {masking.origin(result.value)}" for result in prompt.pinned}
    for message in prompt.messages[prompt.view.start :]:
        sizes = zip(message.parsed.neutral.blocks, message.parsed.block_units, strict=True)
        for index, (block, size) in enumerate(sizes):
            name = _NAMES.get(block.kind, f"{message.role} messages")
            if block.kind == "result":
                name = pinned.get((message.position, index), name)
            units[name] += size
    room, limits = prompt.room, prompt.room.limits
    parts = ", ".join(f"{name} {size * room.scale:,.0f}" for name, size in units.most_common() if size)
    source = (
        "the budget" if limits.certain == prompt.config.budget else f"the window, less {limits.reserve:,} for output"
    )
    advice = ' thinking="preserve" forbids editing ahead of the last thinking block.' if prompt.rules.preserves else ""
    return (
        f"The request needs about {room.tokens:,.0f} tokens after every step, and the limit is {limits.certain:,} "
        f"({source}). The room is taken by: {parts}.{advice}"
    )
