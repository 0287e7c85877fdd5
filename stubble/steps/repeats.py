"""Sending nothing twice: lines that the prompt already shows are replaced by a pointer, before they are first sent.

A pointer holds only while its source is in the prompt. `View` shows the whole result again once it is not.
"""

from functools import cache

import masking
from stubble.draft import Draft
from stubble.prompt.messages import ToolResult
from stubble.prompt.prompt import Prompt
from stubble.prompt.repeats import Lines, Repeat
from stubble.prompt.sources import can_hold_repeats
from stubble.steps.offload import new_messages, threshold_for
from stubble.steps.server import clears_on_the_server

# A pointer takes about 50 tokens, and costs the model some effort, so it has to stand for clearly more than that.
_SHORTEST_REPEAT_CHARS = 250


def point_at_repeats(draft: Draft) -> None:
    prompt, replacer = draft.prompt, draft.replacer
    # A server that holds or clears the history may take a source away unseen.
    is_on_server = prompt.envelope.server_history or prompt.envelope.server_edits or clears_on_the_server(prompt)
    if not prompt.config.skip_repeats or is_on_server or not replacer.is_readable:
        return
    for result in (result for message in new_messages(prompt) for result in message.results):
        if not can_hold_repeats(result) or draft.prompt.replacement(result) or not (found := _repeats(draft, result)):
            continue
        if replacer.stays_inline(result.value) or _asks_again(draft.prompt, result):
            continue
        lines, repeats = found
        left = len(result.block.text) - sum(repeat.chars for repeat in repeats)
        tokens = prompt.room.scale * replacer.count(result.block.text) * left / len(result.block.text)
        # If what is left would be offloaded all the same, the whole result gets a preview instead.
        if tokens <= threshold_for(draft, result):
            with draft.storing():
                if pointers := replacer.pointers(result, lines, repeats):
                    draft.record("offload", "it repeats lines that the prompt already holds", [pointers])


def mask_orphaned_pointers(draft: Draft) -> None:
    """A history that is fed back holds the pointers and not the text, so one that has lost its source is masked."""
    prompt = draft.prompt
    if not prompt.view.has_made_pointers or not (draft.edits or prompt.messages_sent < prompt.view.last_reply):
        return
    stubs = []
    for result in (
        result for message in prompt.messages[prompt.first_editable(forced=True) :] for result in message.results
    ):
        fed_back = None if prompt.view.replacement(result) else prompt.ledger.by_shown.get(result.block.text)
        if fed_back and not all(prompt.view.shows(source, result) for source in fed_back.sources):
            stubs.append(draft.replacer.plan(prompt, result).stub(draft.replacer, {}, with_fragments=False))
    if stubs:
        draft.record("mask", "the lines that these pointed at have left the prompt", list(filter(None, stubs)))


def _repeats(draft: Draft, result: ToolResult) -> tuple[Lines, list[Repeat[ToolResult]]] | None:
    prompt = draft.prompt

    @cache
    def visible_lines(source: ToolResult) -> Lines | None:
        is_earlier = (source.position, source.index) < (result.position, result.index)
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
        is_new = source.exchange == result.exchange or not prompt.state.sent
        if is_new and prompt.room.scale * draft.replacer.count(source.block.text) > threshold_for(draft, source):
            return None
        return None if _has_namesake(prompt, source, result) else Lines.of(source.block.text)

    lines = prompt.history.sources.index_through(result)
    runs = prompt.history.sources.index.repeats(lines, visible_lines)
    repeats = [run for run in runs if run.chars >= _SHORTEST_REPEAT_CHARS]
    # The output of several files can hold a line's number twice, and a range then names no one place.
    numbers = ((run, run.source_lines.numbers, run.source_lines.numbers[run.source_start]) for run in repeats)
    repeats = [run for run, all_numbers, first in numbers if first is None or all_numbers.count(first) == 1]
    return (lines, repeats) if repeats else None


def _has_namesake(prompt: Prompt, source: ToolResult, result: ToolResult) -> bool:
    """Where calls have no ids, or share one, the words that name a source may fit another result as well."""
    earlier = (each for each in prompt.history.by_call_id[source.block.call_id] if each.position <= result.position)
    return any(
        each is not result
        and each.block.text != source.block.text
        and prompt.view.is_shown_whole(each)
        and masking.origin(each.value) == masking.origin(source.value)
        for each in earlier
    )


def _asks_again(prompt: Prompt, result: ToolResult) -> bool:
    """A model that repeats a call straight after getting pointers wants the text itself."""
    for message in reversed(prompt.history.messages[: result.position]):
        if message.exchange < result.exchange - 1:
            break
        for earlier in message.results if message.exchange < result.exchange else ():
            shown = prompt.replacement(earlier)
            if shown and shown.sources and masking.origin(earlier.value) == masking.origin(result.value):
                return True
    return False
