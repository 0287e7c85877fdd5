"""The history as the model sees it: a pure function of the caller's messages and the ledger's events."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from operator import attrgetter

from offload.text import serialisable
from stubble.formats.neutral import REMOVAL, Block, Change, Role
from stubble.formats.plain import Json, plain
from stubble.ledger.records import Cut, Event, Replacement
from stubble.prompt.history import History
from stubble.prompt.measure import ParsedMessage
from stubble.prompt.messages import HistoryMessage, ToolCall, ToolResult, added_text
from stubble.prompt.relocate import locate

_INVALID = Replacement(key="", of="text", shown="", refs=(), origin="invalid thinking")


@dataclass(slots=True)
class PromptMessage:
    """One message of the prompt. Without an `entry` it is stubble's own, and `position` is that of the next.

    `thinks` says whether it has any thinking. `thinking` holds the digests of the blocks that are still valid, and
    `units` leaves out the others, which the provider will drop.
    """

    parsed: ParsedMessage
    role: Role
    position: int
    original: HistoryMessage | None
    units: int
    results: Sequence[ToolResult] = ()
    thinking: Sequence[str] = ()
    thinks: bool = False
    compacts: bool = False
    by_program: bool = False


class View:
    """Most requests bring no new decision, and a view then only adds the new messages to the `earlier` one's messages.

    `start` is the message of the provider's last compaction block. What the provider ignores before it has no size.
    `finished` counts the messages without a reply that the caller has only begun. `last_reply` is the last message of the
    model's last reply, or -1: the model has not seen what follows it.
    """

    def __init__(
        self, history: History, events: Sequence[Event], *, stripping: bool, earlier: "View | None" = None
    ) -> None:
        self._history, self._events, self._stripping = history, tuple(events), stripping
        self._revision, self._length = history.revision, len(history.messages)
        self._decisions: dict[str, Replacement] = {}
        self._pointers: dict[str, Replacement] = {}
        self._awaited: set[str] = set()  # What a decision names, but the history does not hold.
        self._has_unplaced_cut = False
        self._hidden_texts: list[str] | None = None
        self.cut: Cut | None = None
        self.lapsed: tuple[int, ...] = ()  # The events that were decided on another history.
        self.start = self.size_in_bytes = self.pointers = 0
        # Each of these has an item for each message.
        self.messages: list[PromptMessage] = []
        self.ends: list[int] = []
        self.digests: list[str] = []
        # And these list the messages of one kind.
        self.marked: list[int] = []
        self.by_program: list[int] = []
        self._rewritten: list[int] = []
        self._turns: list[int] = []
        if earlier and earlier._goes_on_in(self):
            vars(self).update(vars(earlier), _length=len(history.messages))
            self._add(list(filter(None, map(self._message, history.messages[earlier._length :]))))
        else:
            self._decide(events)
            self._drop_dangling_pointers()
            messages = list(filter(None, self._messages()))
            self.start = max((index for index, message in enumerate(messages) if message.compacts), default=0)
            self._add(messages)
        messages = self.messages
        self.units = self.ends[-1] if self.ends else 0
        self.finished = next((n + 1 for n in reversed(range(len(messages))) if messages[n].role != "assistant"), 0)
        replies = (
            n for n in reversed(range(self.finished)) if messages[n].role == "assistant" and messages[n].original
        )
        self.last_reply = next(replies, -1)
        self.latest_units = sum(message.units for message in messages[max(0, self.last_reply) :])

    def shared_with(self, digests: list[str]) -> int:
        """How many messages at the start have these digests."""
        both = min(len(self.digests), len(digests))
        if self.digests[:both] == digests[:both]:
            return both
        return next(index for index in range(both) if self.digests[index] != digests[index])

    def outgoing(self) -> list[Json]:
        """The messages as messages. Those that stubble has not changed are the caller's own objects."""
        own = self._history.plain_messages
        is_one_to_one = self.cut is None and len(own) == len(self.messages)
        messages = (
            own[:]
            if is_one_to_one
            else [own[message.position] if message.original else {} for message in self.messages]
        )
        for index in self._rewritten:
            messages[index] = self.messages[index].parsed.outgoing()
        return messages

    def hidden_texts(self) -> list[str]:
        """The results and arguments in the caller's history that the model cannot see."""
        if self._hidden_texts is None:
            self._hidden_texts, cut_at = [], self.cut.upto if self.cut else 0
            for message in self._history.messages if self._decisions or self.cut else ():
                is_cut = message.position < cut_at
                self._hidden_texts += [
                    result.block.text for result in message.results if is_cut or self.replacement(result)
                ]
                for call in message.calls:
                    if (is_cut or self.decision(call.key)) and isinstance(arguments := call.block.arguments, dict):
                        self._hidden_texts += [value for value in arguments.values() if isinstance(value, str)]
        return self._hidden_texts

    def _goes_on_in(self, later: "View") -> bool:
        """Whether the history has only grown, in a way that cannot change which decisions apply."""
        history = self._history
        if history is not later._history or self._revision != history.revision or self._stripping != later._stripping:
            return False
        new = (
            each.content
            for message in history.messages[self._length :]
            for each in chain[ToolResult | ToolCall](message.results, message.calls)
        )
        is_settled = not self.lapsed and not self._has_unplaced_cut and history.last_compaction < max(1, self._length)
        return is_settled and self._length > 0 and self._events == later._events and self._awaited.isdisjoint(new)

    def _add(self, messages: list[PromptMessage]) -> None:
        """This makes new lists, since the old ones may belong to an earlier view."""
        numbered = list(enumerate(messages, len(self.messages)))
        units = (
            message.units * (index >= self.start or self._outlasts_compaction(message)) for index, message in numbered
        )
        self.ends = self.ends + list(accumulate(units, initial=self.ends[-1] if self.ends else 0))[1:]
        self.messages, self.digests = (
            self.messages + messages,
            self.digests + [message.parsed.digest for message in messages],
        )
        self.size_in_bytes += sum(message.parsed.size_in_bytes for message in messages)
        self.marked = self.marked + [index for index, message in numbered if message.parsed.marked]
        self.by_program = self.by_program + [index for index, message in numbered if message.by_program]
        rewritten = (
            index
            for index, message in numbered
            if not message.original or message.parsed is not message.original.parsed
        )
        self._turns = self._turns + [
            index for index, message in numbered if message.role == "user" and not message.results
        ]
        self._rewritten = [*self._rewritten, *rewritten]

    @property
    def has_made_pointers(self) -> bool:
        return bool(self._pointers)

    def turn_start(self, before: int) -> int:
        """The message of the latest human message."""
        return next((index for index in reversed(self._turns) if index < before), 0)

    def replacement(self, result: ToolResult) -> Replacement | None:
        return self._decisions.get(result.key) or self._decisions.get(result.loose_key)

    def decision(self, key: str) -> Replacement | None:
        return self._decisions.get(key)

    def is_shown_whole(self, result: ToolResult) -> bool:
        """Whether the result or argument is in the prompt as the caller gave it."""
        messages, cut = self._history.messages, self.cut
        if result.position >= len(messages) or result not in (
            *messages[result.position].results,
            *messages[result.position].written,
        ):
            return False
        is_cut = cut is not None and result.position < cut.upto and result.position not in cut.kept
        if is_cut or result.position < self._history.last_compaction:
            return False
        replacement = self.replacement(result)
        # A batch may stub some of a call's arguments and leave the others.
        return not replacement or bool(result.argument and json.dumps(result.block.text) in replacement.shown)

    def shows(self, content: str, before: ToolResult) -> bool:
        """Whether a result with this content is shown whole, ahead of another."""
        results = (each for each in self._history.by_content.get(content, ()) if isinstance(each, ToolResult))
        place = before.position, before.index
        return any((each.position, each.index) < place and self.is_shown_whole(each) for each in results)

    def _drop_dangling_pointers(self) -> None:
        """A result is shown whole again once any text that it points at has left the prompt, whoever took it out."""
        pointers = [(key, each) for key, each in self._pointers.items() if self._decisions.get(key) is each]
        dangling = [key for key, each in pointers if not self._has_its_sources(key, each)]
        self.pointers = len(pointers) - len(dangling)
        for key in dangling:
            del self._decisions[key]

    def _has_its_sources(self, key: str, pointers: Replacement) -> bool:
        result = next((each for each in self._history.by_content.get(pointers.content, ()) if each.key == key), None)
        return isinstance(result, ToolResult) and all(self.shows(source, result) for source in pointers.sources)

    def _outlasts_compaction(self, message: PromptMessage) -> bool:
        return (
            self._history.meter.format.reads_input_before_compaction
            and message.role != "assistant"
            and not message.results
        )

    def _decide(self, events: Sequence[Event]) -> None:
        history, cuts = self._history, []
        for number, event in enumerate(events):
            is_exact = event.anchor in history.trails
            holds = is_exact or bool(event.last_reply and event.last_reply in history.replies)
            # A rewind makes dropped thinking valid again. What was stripped must never come back, and a history
            # that is fed back has the event's edits without its trail.
            if holds or self._stripping or history.is_fed_back:
                self._decisions.update(dict.fromkeys(event.invalidated, _INVALID))
            if is_exact and event.anchor:
                self._decisions.update(zip(map(attrgetter("key"), event.replacements), event.replacements, strict=True))
            elif holds:
                replacements = dict(self._by_present_key(event))
                self._decisions |= replacements
                self._pointers |= {key: each for key, each in replacements.items() if each.sources}
            self.lapsed += () if holds else (number,)
            cuts += [event.cut] if holds and event.cut else []
        self.cut = next(filter(None, (locate(cut, history) for cut in reversed(cuts))), None)
        self._has_unplaced_cut = bool(cuts) and (self.cut is None or self.cut.ref != cuts[-1].ref)

    def _by_present_key(self, event: Event) -> Iterator[tuple[str, Replacement]]:
        """Each replacement with the key that its result has now. Of equal results, each takes one replacement."""
        taken: set[str] = set()
        # Where calls have no ids, a result that was fetched again equals the one that was masked. It has to be shown.
        history = self._history
        last = history.replies.get(event.last_reply, 0) if event.last_reply else len(history.messages)
        for replacement in event.replacements:
            keys = [each.key for each in history.by_content.get(replacement.content, ()) if each.position <= last]
            key = replacement.key
            if key not in keys:
                self._awaited.add(replacement.content)
                key = next((each for each in keys if each not in taken), key)
            taken.add(key)
            yield key, replacement

    def _messages(self) -> Iterator[PromptMessage | None]:
        messages, cut = self._history.messages, self.cut
        if cut is None:
            yield from map(self._message, messages)
            return
        words, inserts = set(cut.words), list(cut.inserts)
        for position in [*sorted([*cut.kept, *words]), *range(cut.upto, len(messages) + 1)]:
            while inserts and inserts[0].position <= position:
                parsed = self._history.meter.parse(plain(inserts[0].message))
                yield self._measured(parsed, inserts.pop(0).position, None)
            if position < len(messages):
                yield self._message(messages[position], words_only=position in words)

    def _message(self, original: HistoryMessage, *, words_only: bool = False) -> PromptMessage | None:
        inputs = (words_only, self._stripping, *map(self._decisions.get, original.keys))
        if original.memo is None or original.memo[0] != inputs:
            original.memo = inputs, self._render(original, words_only)
        message: PromptMessage | None = original.memo[1]
        return message

    def _render(self, message: HistoryMessage, words_only: bool) -> PromptMessage | None:
        parsed, meter = message.parsed, self._history.meter
        if changes := dict(self._changes(message, words_only)):
            rewritten = meter.format.rewrite(parsed.snapshot, changes)
            if rewritten is None:
                return None
            parsed = meter.parse(rewritten)
        return self._measured(parsed, message.position, message, () if words_only else message.results)

    def _changes(self, message: HistoryMessage, words_only: bool) -> Iterator[tuple[int, Change]]:
        for result in message.results:
            if replacement := self.replacement(result):
                yield result.index, Change(replacement.of, replacement.shown + result.rest)
            elif (text := serialisable(result.block.text)) != result.block.text:
                yield result.index, Change("text", text + result.rest)
        for call in message.calls:
            if replacement := self._decisions.get(call.key):
                yield call.index, Change("arguments", json.loads(replacement.shown))
        added = added_text(message.parsed.neutral) if words_only else None
        for index, block in enumerate(message.parsed.neutral.blocks):
            is_invalid = block.kind == "thinking" and message.parsed.block_digests[index] in self._decisions
            if (self._stripping and is_invalid) or (words_only and block.kind == "result") or block is added:
                yield index, REMOVAL

    def _measured(
        self, parsed: ParsedMessage, position: int, message: HistoryMessage | None, results: Sequence[ToolResult] = ()
    ) -> PromptMessage:
        blocks = zip(parsed.neutral.blocks, parsed.block_digests, parsed.block_units, strict=True)
        thinking = [(key, units) for block, key, units in blocks if block.kind == "thinking"]
        units = parsed.units - sum(units for key, units in thinking if key in self._decisions)
        valid = [key for key, _ in thinking if key not in self._decisions]
        units -= sum(parsed.block_units[result.index] for result in results if result.by_program)
        by_program = any(each.by_program for each in chain[ToolResult | Block](results, parsed.neutral.blocks))
        role, compacts = parsed.neutral.acts_as or parsed.neutral.role, parsed.neutral.has("compaction")
        return PromptMessage(
            parsed, role, position, message, units, results, valid, bool(thinking), compacts, by_program
        )
