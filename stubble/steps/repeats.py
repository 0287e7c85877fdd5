"""Sending nothing twice: lines that the prompt already shows are replaced by a pointer, before they are first sent.

A pointer holds only while its source is in the prompt, so the edit that takes a source also masks what points at it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import masking
from masking.files import reads_a_range
from offload import Stored
from offload.references import cite
from offload.text import fragment, quote, serialisable
from stubble.draft import Draft
from stubble.ledger.records import Replacement
from stubble.prompt.edited import later_edits
from stubble.prompt.messages import ToolResult
from stubble.prompt.repeats import Lines, Repeat, can_hold_repeats
from stubble.replacing.replacer import Replacer
from stubble.replacing.stubs import plan_stub
from stubble.steps.offload import new_messages, stays_whole, threshold_for
from stubble.steps.server import clears_on_the_server

# A pointer takes about 50 tokens, and costs the model some effort, so it has to stand for clearly more than that.
_SHORTEST_REPEAT_CHARS = 250
_SHORT_READ_LINES = 100
_CALL_ID_CHARS = 40
_OPENING_CHARS = 40


class _Found(NamedTuple):
    lines: Lines
    repeats: Sequence[Repeat]


def point_at_repeats(draft: Draft) -> None:
    prompt, replacer = draft.prompt, draft.replacer
    if not prompt.config.skip_repeats:
        return
    # A server that holds or clears the history may take a source away unseen.
    if prompt.envelope.server_history or prompt.envelope.server_edits or clears_on_the_server(prompt):
        return
    # A resumed history that is over its budget is about to be masked, sources and all.
    if prompt.state.sent is None and prompt.view.last_reply > 0 and prompt.room.tokens > prompt.room.limits.budget:
        return
    search = _Search(draft)
    for message in new_messages(prompt):
        for result in message.results:
            search.look_at(result)
    if not search.chosen:
        return
    with draft.storing():
        # They go in a pack, which leaves the cap on files to outputs that the model has not seen.
        packed = replacer.pack(list(search.chosen))
        if pointers := [_pointers(replacer, result, search.chosen[result], packed[result]) for result in packed]:
            draft.record("offload", "it repeats lines that the prompt already holds", pointers)


def mask_orphaned_pointers(draft: Draft) -> None:
    """Mask each result whose pointers have lost their source to this call's edits, or to the host."""
    prompt = draft.prompt
    if not prompt.decisions.has_made_pointers:
        return
    if not draft.edits and prompt.messages_sent >= prompt.view.last_reply:  # Nothing has left the prompt.
        return
    plans = []
    for index in range(prompt.first_editable(forced=True), len(prompt.messages)):
        for result in prompt.messages[index].results:
            if pointers := _orphaned_pointers(draft, result, is_seen=index <= prompt.view.last_reply):
                plans.append(plan_stub(prompt, draft.replacer, result, pointers))
    later = later_edits(prompt.history) if plans else {}
    stubs = [plan.stub(draft.replacer, {}, later.get(plan.result), with_fragments=False) for plan in plans]
    if stubs := list(filter(None, stubs)):
        draft.record("mask", "the lines that these pointed at have left the prompt", stubs)


def _orphaned_pointers(draft: Draft, result: ToolResult, *, is_seen: bool) -> Replacement | None:
    decisions = draft.prompt.decisions
    if decisions.replacement(result):
        return None
    if pointers := decisions.dangling.get(result.key):
        if not is_seen:  # The model has just asked for it, so it gets the whole text.
            return None
        if result.key in draft.opening.decisions.dangling:  # It is whole already, and may have been sent so.
            return None
        return pointers
    # A history that is fed back holds the pointers and not the text.
    pointers = draft.prompt.ledger.by_shown.get(result.block.text)
    if pointers and not decisions.shows_sources(pointers, result):
        return pointers
    return None


class _Search:
    """Goes through the new results in order. One that is `chosen` to get pointers is no source for a later one."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._prompt = draft, draft.prompt
        self._lines: dict[str, Lines] = {}
        self.chosen: dict[ToolResult, _Found] = {}

    def look_at(self, result: ToolResult) -> None:
        if not can_hold_repeats(result) or self._prompt.replacement(result):
            return
        # Only the tool's own output is pointed at, and its lines must be where they are in the whole result.
        output = result.parts.output
        if not output or not result.block.text.startswith(output):
            return
        lines = self._lines_of(output)
        # A model asks for a few lines in order to have their exact text before it, mostly for an edit.
        if len(lines.texts) <= _SHORT_READ_LINES and reads_a_range(result.value):
            return
        visible: dict[ToolResult, Lines | None] = {}

        def visible_lines(source: ToolResult) -> Lines | None:
            if source not in visible:
                visible[source] = self._visible_lines(source, result)
            return visible[source]

        sources = self._prompt.history.sources
        sources.index_before(result, self._prompt.decisions.is_shown_whole)
        repeats = list(filter(_is_worth_a_pointer, sources.repeats(result, lines, visible_lines)))
        if not repeats or stays_whole(self._draft, result) or self._asks_again(result):
            return
        share_left = 1 - sum(repeat.chars for repeat in repeats) / len(result.block.text)
        # If what is left would be offloaded all the same, the whole result gets a preview instead.
        if not self._is_offloaded(result, share_left):
            self.chosen[result] = _Found(lines, repeats)

    def _visible_lines(self, source: ToolResult, result: ToolResult) -> Lines | None:
        """The lines of a source, if the model will see them and can tell which result a pointer means."""
        prompt = self._prompt
        if source.place >= result.place or not self._is_shown_whole(source):
            return None
        if prompt.replacement(source):  # It is a preview or a stub that was fed back.
            return None
        is_new = source.exchange == result.exchange or not prompt.state.sent
        if is_new and self._is_offloaded(source):  # The next step takes it.
            return None
        if self._has_namesake(source, result):
            return None
        return self._lines_of(source.block.text)

    def _lines_of(self, text: str) -> Lines:
        if text not in self._lines:
            self._lines[text] = Lines.of(text)
        return self._lines[text]

    def _is_shown_whole(self, result: ToolResult) -> bool:
        return result not in self.chosen and self._prompt.decisions.is_shown_whole(result)

    def _is_offloaded(self, result: ToolResult, share: float = 1) -> bool:
        return self._prompt.room.scale * result.text_units * share > threshold_for(self._draft, result)

    def _has_namesake(self, source: ToolResult, result: ToolResult) -> bool:
        """Where calls have no ids, or share one, the words that name a source may fit another result as well."""
        for other in self._prompt.history.by_call_id[source.block.call_id]:
            if other is result or other.position > result.position or other.block.text == source.block.text:
                continue
            if self._is_shown_whole(other) and masking.origin(other.value) == masking.origin(source.value):
                return True
        return False

    def _asks_again(self, result: ToolResult) -> bool:
        """A model that repeats a call straight after getting pointers wants the text itself."""
        for position in reversed(range(result.position)):
            message = self._prompt.history.messages[position]
            if message.exchange == result.exchange:
                continue
            if message.exchange < result.exchange - 1:
                break
            for earlier in filter(self._has_pointers, message.results):
                if masking.origin(earlier.value) == masking.origin(result.value):
                    return True
        return False

    def _has_pointers(self, result: ToolResult) -> bool:
        shown = self._prompt.replacement(result)
        return result in self.chosen or bool(shown and shown.sources)


def _is_worth_a_pointer(repeat: Repeat) -> bool:
    if repeat.chars < _SHORTEST_REPEAT_CHARS:
        return False
    # The output of several files can hold a line's number twice, and a range then names no one place.
    numbers = repeat.source_lines.numbers
    first = numbers[repeat.source_start]
    return first is None or numbers.count(first) == 1


def _pointers(replacer: Replacer, result: ToolResult, found: _Found, stored: Stored) -> Replacement:
    """The result's text with a line in the place of each repeat."""
    original, done = result.block.text.split("\n"), 0
    shown: list[str] = []
    citation = replacer.citation(stored)
    for repeat in found.repeats:
        shown += [*original[done : repeat.start], _pointer(found.lines, repeat, citation)]
        done = repeat.end
        citation = cite(stored.ref)  # Only the first one names the file.
    return Replacement(
        key=result.key,
        content=result.content,
        of="text",
        shown=serialisable("\n".join([*shown, *original[done:]])),
        refs=(stored.ref,),
        origin=masking.origin(result.value),
        title=replacer.title(result.value),
        file=stored.file,
        lines=stored.lines,
        is_preview=True,
        ending=replacer.ending(result.value),
        sources=tuple(dict.fromkeys(repeat.source.content for repeat in found.repeats)),
    )


def _pointer(lines: Lines, repeat: Repeat, citation: str) -> str:
    source = repeat.source
    call = masking.origin(source.value)
    if source.block.call_id:
        call += f" ({fragment(source.block.call_id, _CALL_ID_CHARS)})"
    # A model cannot count lines well, so it is told how a run without numbers begins.
    if repeat.source_lines.numbers[repeat.source_start] is None:
        call += f", starting at {quote(lines.texts[repeat.start], _OPENING_CHARS)}"
    if lines.numbers[repeat.start] != repeat.source_lines.numbers[repeat.source_start]:
        call += ", but for their line numbers"
    ours = _range(lines, repeat.start, repeat.length)
    theirs = _range(repeat.source_lines, repeat.source_start, repeat.length)
    return f"[{ours.capitalize()} are the same as {theirs} in the earlier result of {call} | repeated, {citation}]"


def _range(lines: Lines, start: int, length: int) -> str:
    """By the numbers that the lines carry, or else by their place in the result."""
    number = lines.numbers[start]
    if number is None:
        return f"output lines {start + 1}-{start + length}"
    return f"lines {number}-{number + length - 1}"
