"""Cutting before the limit forces it, at a moment when that costs little, if it frees enough to pay."""

from dataclasses import replace

from masking.planning import is_worth_a_cut
from stubble.draft import Draft
from stubble.prompt.cache import cache_of
from stubble.prompt.cuts import Span, choose_span
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import DEFAULT_BUDGET, NO_LIMIT
from stubble.steps.cut import recap_for_trim, trim_to
from stubble.steps.mask import maskable_tokens
from stubble.steps.server import clears_on_the_server

# A cut costs the model its thinking and much detail, so it has to free this share of the prompt.
_LEAST_FREED = 0.3
# Writing a note is slow, so within a turn one that did not pay is not tried again until the prompt is this much larger.
_GROWTH_BEFORE_RETRY = 1.05


def cut_at_a_break(draft: Draft) -> None:
    """A pause or a user's turn is the best time, so a cut then comes ahead of masking."""
    prompt = draft.prompt
    pressure, band = prompt.room.tokens / _budget(prompt), prompt.config.bands.lookup
    if pressure < _lowest_pressure(prompt) or not _may_cut(draft):
        return
    if cache_of(prompt).expired:
        reason = f"the cache had expired, at pressure {pressure:.0%}"
    elif pressure >= band and not prompt.unseen_results():
        reason = f"pressure {pressure:.0%} is past the {band:.0%} band at a user's turn"
    else:
        return
    at_least = 0.0
    if pressure >= band:  # A batch is due in any case, and where that frees as much, it leaves the model more.
        at_least = maskable_tokens(draft) + prompt.room.small_cut()
    _cut_if_it_pays(draft, reason, at_least)


def cut_if_nearly_full(draft: Draft) -> None:
    """The middle of a piece of work is the worst time, so masking is tried first."""
    prompt, room = draft.prompt, draft.prompt.room
    if prompt.state.cut_declined_at <= room.units < _GROWTH_BEFORE_RETRY * prompt.state.cut_declined_at:
        return
    if any(event.cut for event in draft.events) or not _may_cut(draft):
        return
    tokens = room.tokens
    if masked := sum(edit.freed for edit in draft.edits if edit.kind == "mask"):
        # It is the size before the batch that counts. A cut that was one exchange away shares the batch's rewrite.
        tokens += masked + room.scale * room.unseen_units
    pressure, band = tokens / _budget(prompt), max(vars(prompt.config.bands).values())
    if prompt.state.sent is None:  # At first sight neither the true size nor the state of the cache is known.
        band = 1
    if tokens >= room.near_compaction():
        _cut_if_it_pays(draft, f"the host would soon compact, at {room.limits.compacts_at:,} tokens")
    elif pressure >= band and room.tokens >= _lowest_pressure(prompt) * _budget(prompt):
        reason = f"the prompt was past the {band:.0%} band, or about to be"
        # Stubs leave the model more to work from, so a cut has to free much more than they can.
        _cut_if_it_pays(draft, reason, at_least=maskable_tokens(draft) + room.large_cut())


def _lowest_pressure(prompt: Prompt) -> float:
    """Below this a prompt is not worth a cut, even where the rewrite is free or a batch has paid for it."""
    return prompt.config.bands.lookup / 2


def _budget(prompt: Prompt) -> int:
    limits = prompt.room.limits
    if not prompt.facts.known and limits.hard == NO_LIMIT:  # A window that is only a guess is no reason to cut.
        return DEFAULT_BUDGET
    return limits.budget


def _cut_if_it_pays(draft: Draft, reason: str, at_least: float = 0) -> None:
    prompt, room = draft.prompt, draft.prompt.room
    span = choose_span(prompt, by_choice=True)
    # A note keeps the dialogue, so it would free little of a chat.
    if not span or _units_of_work(prompt, span) < _LEAST_FREED * room.units:
        return
    # A host that compacts by itself will summarise a dialogue that is too long for the note.
    needs_all_dialogue = prompt.config.compacts_at is not None
    recap = recap_for_trim(draft, span, dialogue_first=needs_all_dialogue)
    loses_dialogue = recap.lost_words or (needs_all_dialogue and not recap.has_all_dialogue)
    freed = room.tokens - room.calibration.tokens(span.units_left + recap.units)
    if not loses_dialogue and freed >= at_least and _pays(draft, freed):
        trim_to(draft, span, recap, reason)
    else:
        draft.prompt = replace(prompt, state=prompt.state.model_copy(update={"cut_declined_at": room.units}))


def _may_cut(draft: Draft) -> bool:
    prompt, config = draft.prompt, draft.prompt.config
    if config.keep_files or config.thinking == "preserve":  # The user has asked to keep what a cut would take.
        return False
    if draft.summaries:  # The user wants a summary of what goes, and that is paid for only when it has to be.
        return False
    if prompt.envelope.server_history or prompt.envelope.server_edits or clears_on_the_server(prompt):
        return False
    if prompt.room.is_small:  # Its note has no room for a recap.
        return False
    if not prompt.room.fits():  # `make_room` sees to that.
        return False
    # Some thinking may be given up only by force.
    return prompt.first_editable(forced=False) == prompt.first_editable(forced=True)


def _units_of_work(prompt: Prompt, span: Span) -> float:
    """The size of what the cut takes, apart from the dialogue."""
    units = 0
    for index, message in enumerate(prompt.messages[: span.end]):
        if index in span.kept:
            continue
        results = {result.index for result in message.results}
        sized = enumerate(zip(message.parsed.neutral.blocks, message.parsed.block_units, strict=True))
        units += message.units - sum(size for n, (block, size) in sized if block.kind == "text" and n not in results)
    return units


def _pays(draft: Draft, freed: float) -> bool:
    prompt, room = draft.prompt, draft.prompt.room
    if freed < _LEAST_FREED * room.tokens:
        return False
    if draft.edits:  # A batch has paid for the rewrite, and a later cut would pay for it again.
        return True
    if room.tokens >= room.near_compaction():  # The host would rewrite the cache too, and pay for a summary as well.
        return True
    return is_worth_a_cut(room.tokens, freed, cache_of(prompt), prompt.config.policy)
