"""Sending nothing twice: lines that the prompt already shows are replaced by a pointer, before they are first sent.

A pointer holds only while its source is in the prompt. `View` shows the whole result again once it is not.
"""

from functools import cache

import masking
from stubble.draft import Draft
from stubble.prompt.entries import Slot
from stubble.prompt.prompt import Prompt
from stubble.prompt.repeats import Lines, Repeat
from stubble.prompt.sources import can_hold_repeats
from stubble.steps.offload import new_rows, threshold_for
from stubble.steps.server import clears_on_the_server

# A pointer takes about 50 tokens, and costs the model some effort, so it has to stand for clearly more than that.
_SHORTEST_REPEAT_CHARS = 250


def point_at_repeats(draft: Draft) -> None:
    prompt, replacer = draft.prompt, draft.replacer
    # A server that holds or clears the history may take a source away unseen.
    is_on_server = prompt.envelope.server_history or prompt.envelope.server_edits or clears_on_the_server(prompt)
    if not prompt.config.skip_repeats or is_on_server or not replacer.is_readable:
        return
    for slot in (slot for row in new_rows(prompt) for slot in row.slots):
        if not can_hold_repeats(slot) or draft.prompt.replacement(slot) or not (found := _repeats(draft, slot)):
            continue
        if replacer.stays_inline(slot.result) or _asks_again(draft.prompt, slot):
            continue
        lines, repeats = found
        left = len(slot.block.text) - sum(repeat.chars for repeat in repeats)
        tokens = prompt.room.scale * replacer.count(slot.block.text) * left / len(slot.block.text)
        # If what is left would be offloaded all the same, the whole result gets a preview instead.
        if tokens <= threshold_for(draft, slot):
            with draft.storing():
                if pointers := replacer.pointers(slot, lines, repeats):
                    draft.record("offload", "it repeats lines that the prompt already holds", [pointers])


def mask_orphaned_pointers(draft: Draft) -> None:
    """A history that is fed back holds the pointers and not the text, so one that has lost its source is masked."""
    prompt = draft.prompt
    if not prompt.view.has_made_pointers or not (draft.edits or prompt.rows_sent < prompt.view.last_reply):
        return
    stubs = []
    for slot in (slot for row in prompt.rows[prompt.first_editable(forced=True) :] for slot in row.slots):
        fed_back = None if prompt.view.replacement(slot) else prompt.ledger.by_shown.get(slot.block.text)
        if fed_back and not all(prompt.view.shows(source, slot) for source in fed_back.sources):
            stubs.append(draft.replacer.plan(prompt, slot).stub(draft.replacer, {}, with_fragments=False))
    if stubs:
        draft.record("mask", "the lines that these pointed at have left the prompt", list(filter(None, stubs)))


def _repeats(draft: Draft, slot: Slot) -> tuple[Lines, list[Repeat[Slot]]] | None:
    prompt = draft.prompt

    @cache
    def visible_lines(source: Slot) -> Lines | None:
        is_earlier = (source.position, source.index) < (slot.position, slot.index)
        if not is_earlier or not prompt.view.is_shown_whole(source):
            return None
        if source.argument:
            # A pointer names the call by its id, which has to be its own.
            call_id = source.block.call_id
            return (
                Lines.of(source.block.text)
                if call_id and len(prompt.history.by_call_id.get(call_id, ())) == 1
                else None
            )
        if prompt.replacement(source):
            return None
        # A source that is new as well must not be one that the next step offloads.
        is_new = source.exchange == slot.exchange or not prompt.state.sent
        if is_new and prompt.room.scale * draft.replacer.count(source.block.text) > threshold_for(draft, source):
            return None
        return None if _has_namesake(prompt, source, slot) else Lines.of(source.block.text)

    lines = prompt.history.sources.index_through(slot)
    runs = prompt.history.sources.index.repeats(lines, visible_lines)
    repeats = [run for run in runs if run.chars >= _SHORTEST_REPEAT_CHARS]
    # The output of several files can hold a line's number twice, and a range then names no one place.
    numbers = ((run, run.source_lines.numbers, run.source_lines.numbers[run.source_start]) for run in repeats)
    repeats = [run for run, all_numbers, first in numbers if first is None or all_numbers.count(first) == 1]
    return (lines, repeats) if repeats else None


def _has_namesake(prompt: Prompt, source: Slot, slot: Slot) -> bool:
    """Where calls have no ids, or share one, the words that name a source may fit another result as well."""
    earlier = (each for each in prompt.history.by_call_id[source.block.call_id] if each.position <= slot.position)
    return any(
        each is not slot
        and each.block.text != source.block.text
        and prompt.view.is_shown_whole(each)
        and masking.origin(each.result) == masking.origin(source.result)
        for each in earlier
    )


def _asks_again(prompt: Prompt, slot: Slot) -> bool:
    """A model that repeats a call straight after getting pointers wants the text itself."""
    for entry in reversed(prompt.history.entries[: slot.position]):
        if entry.exchange < slot.exchange - 1:
            break
        for earlier in entry.slots if entry.exchange < slot.exchange else ():
            shown = prompt.replacement(earlier)
            if shown and shown.sources and masking.origin(earlier.result) == masking.origin(slot.result):
                return True
    return False
