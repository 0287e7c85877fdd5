"""The history as the model sees it: a pure function of the caller's messages and the ledger's events."""

import json
from collections.abc import Iterator, Sequence
from copy import copy

from offload.text import serialisable
from stubble.formats import Format
from stubble.formats.neutral import REMOVAL, Change
from stubble.formats.plain import Json, plain
from stubble.ledger.records import Event, Insert
from stubble.prompt.decisions import Decisions
from stubble.prompt.history import History
from stubble.prompt.measure import ParsedMessage
from stubble.prompt.messages import HistoryMessage, PromptMessage, ToolResult, added_text, joined_note


def view_of(history: History, events: Sequence[Event], *, stripping: bool, earlier: "View | None" = None) -> "View":
    """Most requests bring no new decision, and then only the new messages are added to the `earlier` view."""
    if earlier and earlier.decisions.still_hold(history, events, stripping=stripping, known=earlier.history_length):
        return earlier.extended()
    return View(Decisions(history, events, stripping=stripping))


class View:
    """The prompt's messages, and what the steps look up about them. Each number is an index into `messages`."""

    def __init__(self, decisions: Decisions) -> None:
        self.decisions = decisions
        self._history = decisions.history
        self._hidden_texts: list[str] | None = None
        self.size_in_bytes = 0
        self.has_thinking = False
        # Each of these has an item for each message. `ends` are the units up to the end of it.
        self.messages: list[PromptMessage] = []
        self.ends: list[int] = []
        self.digests: list[str] = []
        # And these list the messages of one kind.
        self.marked: list[int] = []
        self.by_program: list[int] = []
        self._rewritten: list[tuple[int, ParsedMessage]] = []
        self._turns: list[int] = []
        messages = self._after_the_cut()
        # The provider's last compaction block. What the provider ignores before it has no size.
        self.start = max((index for index, message in enumerate(messages) if message.compacts), default=0)
        self._add(messages)

    def extended(self) -> "View":
        """A view that also has the messages which the history has gained. This one stays as it is."""
        later = copy(self)
        later.messages, later.ends, later.digests = self.messages[:], self.ends[:], self.digests[:]
        later.marked, later.by_program = self.marked[:], self.by_program[:]
        later._rewritten, later._turns = self._rewritten[:], self._turns[:]
        later._add(list(filter(None, map(self._shown, self._history.messages[self.history_length :]))))
        return later

    def shared_with(self, digests: list[str]) -> int:
        """How many messages at the start have these digests."""
        both = min(len(self.digests), len(digests))
        if self.digests[:both] == digests[:both]:
            return both
        return next(index for index in range(both) if self.digests[index] != digests[index])

    def turn_start(self, before: int) -> int:
        """The latest message from a person."""
        return next((index for index in reversed(self._turns) if index < before), 0)

    def outgoing(self) -> list[Json]:
        """The messages to send. Those that stubble has not changed are the caller's own objects."""
        callers = self._history.plain_messages
        if self.decisions.cut is None and len(callers) == len(self.messages):
            outgoing = callers[:]
        else:
            outgoing = [callers[message.position] if message.original else {} for message in self.messages]
        for index, parsed in self._rewritten:
            outgoing[index] = parsed.outgoing()
        return outgoing

    def hidden_texts(self) -> list[str]:
        """The results and arguments in the caller's history that the model cannot see."""
        if self._hidden_texts is None:
            self._hidden_texts = list(self._find_hidden_texts())
        return self._hidden_texts

    def _find_hidden_texts(self) -> Iterator[str]:
        decisions = self.decisions
        if not decisions.by_key and not decisions.cut:
            return
        for message in self._history.messages:
            is_cut = decisions.cut is not None and message.position < decisions.cut.upto
            for result in message.results:
                if is_cut or decisions.replacement(result):
                    yield result.block.text
            for call in message.calls:
                if (is_cut or call.key in decisions.by_key) and isinstance(call.block.arguments, dict):
                    yield from (value for value in call.block.arguments.values() if isinstance(value, str))

    def _add(self, new: Sequence[PromptMessage]) -> None:
        units = self.ends[-1] if self.ends else 0
        for index, message in enumerate(new, len(self.messages)):
            if index >= self.start or self._outlasts_compaction(message):
                units += message.units
            self.messages.append(message)
            self.ends.append(units)
            self.digests.append(message.parsed.digest)
            self.size_in_bytes += message.parsed.size_in_bytes
            self.has_thinking |= message.thinks
            if message.parsed.marked:
                self.marked.append(index)
            if message.by_program:
                self.by_program.append(index)
            if message.is_rewritten:
                self._rewritten.append((index, message.parsed))
            if message.starts_turn:
                self._turns.append(index)
        self.units = units
        self.history_length = len(self._history.messages)
        # How many messages there are, without a reply that the caller has only begun.
        self.finished = _finished(self.messages)
        # The last message of the model's last reply, or -1. The model has not seen what follows it.
        self.last_reply = _last_reply(self.messages, self.finished)
        self.latest_units = sum(message.units for message in self.messages[max(0, self.last_reply) :])

    def _outlasts_compaction(self, message: PromptMessage) -> bool:
        is_input = message.role != "assistant" and not message.results
        return is_input and self._history.meter.format.reads_input_before_compaction

    def _after_the_cut(self) -> list[PromptMessage]:
        """The messages that the cut has left, if there is one, with its note among them."""
        originals, cut = self._history.messages, self.decisions.cut
        if cut is None:
            return list(filter(None, map(self._shown, originals)))
        words, inserts = set(cut.words), list(cut.inserts)
        messages: list[PromptMessage] = []
        # One position past the end, since an insert may follow the last message.
        for position in [*sorted([*cut.kept, *words]), *range(cut.upto, len(originals) + 1)]:
            while inserts and inserts[0].position <= position:
                self._insert(inserts.pop(0), messages)
            if position == len(originals):
                break
            if shown := self._shown(originals[position], position in words, position == cut.old_note_in):
                messages.append(shown)
        return messages

    def _insert(self, insert: Insert, messages: list[PromptMessage]) -> None:
        meter = self._history.meter
        if insert.joins and messages and takes_text(meter.format, last := messages[-1]):
            joined = meter.format.with_text(last.parsed.snapshot, meter.format.read(insert.message).blocks[0].text)
            messages[-1] = self._measured(meter.parse(joined), last.position, last.original, last.results)
        else:
            messages.append(self._measured(meter.parse(plain(insert.message)), insert.position, None))

    def _shown(
        self, original: HistoryMessage, words_only: bool = False, without_note: bool = False
    ) -> PromptMessage | None:
        """None if nothing is left of it. It is written again only when a decision about it changes."""
        decisions = self.decisions
        changes = *map(decisions.by_key.get, original.keys), *map(decisions.remarks.get, original.keys)
        inputs = (words_only, without_note, decisions.stripping, *changes)
        if original.memo is None or original.memo[0] != inputs:
            original.memo = inputs, self._write(original, words_only, without_note)
        message: PromptMessage | None = original.memo[1]
        return message

    def _write(self, original: HistoryMessage, words_only: bool, without_note: bool) -> PromptMessage | None:
        parsed, meter = original.parsed, self._history.meter
        changes = dict(self._changes(original, words_only))
        if without_note and (note := joined_note(parsed.neutral)):
            changes[parsed.neutral.blocks.index(note)] = REMOVAL
        if changes:
            rewritten = meter.format.rewrite(parsed.snapshot, changes)
            if rewritten is None:
                return None
            parsed = meter.parse(rewritten)
        if words_only:
            return self._measured(parsed, original.position, original)
        return self._measured(parsed, original.position, original, original.results)

    def _changes(self, original: HistoryMessage, words_only: bool) -> Iterator[tuple[int, Change]]:
        """Each with the index of its block. Of two for one block, the later holds."""
        decisions, parsed = self.decisions, original.parsed
        for result in original.results:
            # No request could carry a lone surrogate.
            text = serialisable(result.block.text) + decisions.remarks.get(result.key, "")
            if replacement := decisions.replacement(result):
                yield result.index, Change(replacement.of, replacement.shown + result.rest)
            elif text != result.block.text:
                yield result.index, Change("text", text + result.rest)
        for call in original.calls:
            if replacement := decisions.by_key.get(call.key):
                yield call.index, Change("arguments", json.loads(replacement.shown))
        for index, block in enumerate(parsed.neutral.blocks):
            if decisions.stripping and block.kind == "thinking" and parsed.block_digests[index] in decisions.by_key:
                yield index, REMOVAL
            if words_only and (block.kind == "result" or block is added_text(parsed.neutral)):
                yield index, REMOVAL

    def _measured(
        self, parsed: ParsedMessage, position: int, original: HistoryMessage | None, results: Sequence[ToolResult] = ()
    ) -> PromptMessage:
        message = PromptMessage(parsed, parsed.role, position, original, parsed.units, results)
        for block, key, units in zip(parsed.neutral.blocks, parsed.block_digests, parsed.block_units, strict=True):
            message.compacts |= block.kind == "compaction"
            message.by_program |= block.by_program
            if block.kind != "thinking":
                continue
            message.thinks = True
            if key in self.decisions.by_key:  # It is invalid, so the provider will drop it.
                message.units -= units
            else:
                message.thinking += (key,)
        for result in results:
            if result.by_program:  # It goes to the provider's sandbox, and not to the model.
                message.by_program = True
                message.units -= parsed.block_units[result.index]
        return message


def takes_text(format: Format, message: PromptMessage) -> bool:
    """Whether a note can be added to the message. In some formats, text beside a result would become part of it."""
    neutral = message.parsed.neutral
    if neutral.role != "user":
        return False
    return format.alternates_strictly or not (neutral.holds_state or neutral.has("result"))


def _finished(messages: Sequence[PromptMessage]) -> int:
    count = len(messages)
    while count and messages[count - 1].role == "assistant":
        count -= 1
    return count


def _last_reply(messages: Sequence[PromptMessage], finished: int) -> int:
    for index in reversed(range(finished)):
        if messages[index].role == "assistant" and messages[index].original:
            return index
    return -1
