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
from stubble.prompt.entries import Call, Entry, Slot, added_text
from stubble.prompt.history import History
from stubble.prompt.measure import ParsedMessage
from stubble.prompt.relocate import locate

_INVALID = Replacement(key="", of="text", shown="", refs=(), origin="invalid thinking")


@dataclass(slots=True)
class Row:
    """One message of the prompt. Without an `entry` it is stubble's own, and `position` is that of the next.

    `thinks` says whether it has any thinking. `thinking` holds the digests of the blocks that are still valid, and
    `units` leaves out the others, which the provider will drop.
    """

    parsed: ParsedMessage
    role: Role
    position: int
    entry: Entry | None
    units: int
    slots: Sequence[Slot] = ()
    thinking: Sequence[str] = ()
    thinks: bool = False
    compacts: bool = False
    by_program: bool = False


class View:
    """Most requests bring no new decision, and a view then only adds the new messages to the `earlier` one's rows.

    `start` is the row of the provider's last compaction block. What the provider ignores before it has no size.
    `finished` counts the rows without a reply that the caller has only begun. `last_reply` is the last row of the
    model's last reply, or -1: the model has not seen what follows it.
    """

    def __init__(
        self, history: History, events: Sequence[Event], *, stripping: bool, earlier: "View | None" = None
    ) -> None:
        self._history, self._events, self._stripping = history, tuple(events), stripping
        self._revision, self._length = history.revision, len(history.entries)
        self._decisions: dict[str, Replacement] = {}
        self._pointers: dict[str, Replacement] = {}
        self._awaited: set[str] = set()  # What a decision names, but the history does not hold.
        self._has_unplaced_cut = False
        self._hidden_texts: list[str] | None = None
        self.cut: Cut | None = None
        self.lapsed: tuple[int, ...] = ()  # The events that were decided on another history.
        self.start = self.size_in_bytes = self.pointers = 0
        # Each of these has an item for each row.
        self.rows: list[Row] = []
        self.ends: list[int] = []
        self.digests: list[str] = []
        # And these list the rows of one kind.
        self.marked: list[int] = []
        self.by_program: list[int] = []
        self._rewritten: list[int] = []
        self._turns: list[int] = []
        if earlier and earlier._goes_on_in(self):
            vars(self).update(vars(earlier), _length=len(history.entries))
            self._add(list(filter(None, map(self._row, history.entries[earlier._length :]))))
        else:
            self._decide(events)
            self._drop_dangling_pointers()
            rows = list(filter(None, self._rows()))
            self.start = max((index for index, row in enumerate(rows) if row.compacts), default=0)
            self._add(rows)
        rows = self.rows
        self.units = self.ends[-1] if self.ends else 0
        self.finished = next((n + 1 for n in reversed(range(len(rows))) if rows[n].role != "assistant"), 0)
        replies = (n for n in reversed(range(self.finished)) if rows[n].role == "assistant" and rows[n].entry)
        self.last_reply = next(replies, -1)
        self.latest_units = sum(row.units for row in rows[max(0, self.last_reply) :])

    def shared_with(self, digests: list[str]) -> int:
        """How many rows at the start have these digests."""
        both = min(len(self.digests), len(digests))
        if self.digests[:both] == digests[:both]:
            return both
        return next(index for index in range(both) if self.digests[index] != digests[index])

    def outgoing(self) -> list[Json]:
        """The rows as messages. Those that stubble has not changed are the caller's own objects."""
        own = self._history.plain_messages
        is_one_to_one = self.cut is None and len(own) == len(self.rows)
        messages = own[:] if is_one_to_one else [own[row.position] if row.entry else {} for row in self.rows]
        for index in self._rewritten:
            messages[index] = self.rows[index].parsed.outgoing()
        return messages

    def hidden_texts(self) -> list[str]:
        """The results and arguments in the caller's history that the model cannot see."""
        if self._hidden_texts is None:
            self._hidden_texts, cut_at = [], self.cut.upto if self.cut else 0
            for entry in self._history.entries if self._decisions or self.cut else ():
                is_cut = entry.position < cut_at
                self._hidden_texts += [slot.block.text for slot in entry.slots if is_cut or self.replacement(slot)]
                for call in entry.calls:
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
            for entry in history.entries[self._length :]
            for each in chain[Slot | Call](entry.slots, entry.calls)
        )
        is_settled = not self.lapsed and not self._has_unplaced_cut and history.last_compaction < max(1, self._length)
        return is_settled and self._length > 0 and self._events == later._events and self._awaited.isdisjoint(new)

    def _add(self, rows: list[Row]) -> None:
        """This makes new lists, since the old ones may belong to an earlier view."""
        numbered = list(enumerate(rows, len(self.rows)))
        units = (row.units * (index >= self.start or self._outlasts_compaction(row)) for index, row in numbered)
        self.ends = self.ends + list(accumulate(units, initial=self.ends[-1] if self.ends else 0))[1:]
        self.rows, self.digests = self.rows + rows, self.digests + [row.parsed.digest for row in rows]
        self.size_in_bytes += sum(row.parsed.size_in_bytes for row in rows)
        self.marked = self.marked + [index for index, row in numbered if row.parsed.marked]
        self.by_program = self.by_program + [index for index, row in numbered if row.by_program]
        rewritten = (index for index, row in numbered if not row.entry or row.parsed is not row.entry.parsed)
        self._turns = self._turns + [index for index, row in numbered if row.role == "user" and not row.slots]
        self._rewritten = [*self._rewritten, *rewritten]

    @property
    def has_made_pointers(self) -> bool:
        return bool(self._pointers)

    def turn_start(self, before: int) -> int:
        """The row of the latest human message."""
        return next((index for index in reversed(self._turns) if index < before), 0)

    def replacement(self, slot: Slot) -> Replacement | None:
        return self._decisions.get(slot.key) or self._decisions.get(slot.loose_key)

    def decision(self, key: str) -> Replacement | None:
        return self._decisions.get(key)

    def is_shown_whole(self, slot: Slot) -> bool:
        """Whether the result or argument is in the prompt as the caller gave it."""
        entries, cut = self._history.entries, self.cut
        if slot.position >= len(entries) or slot not in (
            *entries[slot.position].slots,
            *entries[slot.position].written,
        ):
            return False
        is_cut = cut is not None and slot.position < cut.upto and slot.position not in cut.kept
        if is_cut or slot.position < self._history.last_compaction:
            return False
        replacement = self.replacement(slot)
        # A batch may stub some of a call's arguments and leave the others.
        return not replacement or bool(slot.argument and json.dumps(slot.block.text) in replacement.shown)

    def shows(self, content: str, before: Slot) -> bool:
        """Whether a result with this content is shown whole, ahead of another."""
        results = (each for each in self._history.by_content.get(content, ()) if isinstance(each, Slot))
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
        slot = next((each for each in self._history.by_content.get(pointers.content, ()) if each.key == key), None)
        return isinstance(slot, Slot) and all(self.shows(source, slot) for source in pointers.sources)

    def _outlasts_compaction(self, row: Row) -> bool:
        return self._history.meter.format.reads_input_before_compaction and row.role != "assistant" and not row.slots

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
        last = history.replies.get(event.last_reply, 0) if event.last_reply else len(history.entries)
        for replacement in event.replacements:
            keys = [each.key for each in history.by_content.get(replacement.content, ()) if each.position <= last]
            key = replacement.key
            if key not in keys:
                self._awaited.add(replacement.content)
                key = next((each for each in keys if each not in taken), key)
            taken.add(key)
            yield key, replacement

    def _rows(self) -> Iterator[Row | None]:
        entries, cut = self._history.entries, self.cut
        if cut is None:
            yield from map(self._row, entries)
            return
        words, inserts = set(cut.words), list(cut.inserts)
        for position in [*sorted([*cut.kept, *words]), *range(cut.upto, len(entries) + 1)]:
            while inserts and inserts[0].position <= position:
                parsed = self._history.meter.parse(plain(inserts[0].message))
                yield self._measured(parsed, inserts.pop(0).position, None)
            if position < len(entries):
                yield self._row(entries[position], words_only=position in words)

    def _row(self, entry: Entry, *, words_only: bool = False) -> Row | None:
        inputs = (words_only, self._stripping, *map(self._decisions.get, entry.keys))
        if entry.memo is None or entry.memo[0] != inputs:
            entry.memo = inputs, self._render(entry, words_only)
        row: Row | None = entry.memo[1]
        return row

    def _render(self, entry: Entry, words_only: bool) -> Row | None:
        parsed, meter = entry.parsed, self._history.meter
        if changes := dict(self._changes(entry, words_only)):
            rewritten = meter.format.rewrite(parsed.snapshot, changes)
            if rewritten is None:
                return None
            parsed = meter.parse(rewritten)
        return self._measured(parsed, entry.position, entry, () if words_only else entry.slots)

    def _changes(self, entry: Entry, words_only: bool) -> Iterator[tuple[int, Change]]:
        for slot in entry.slots:
            if replacement := self.replacement(slot):
                yield slot.index, Change(replacement.of, replacement.shown + slot.rest)
            elif (text := serialisable(slot.block.text)) != slot.block.text:
                yield slot.index, Change("text", text + slot.rest)
        for call in entry.calls:
            if replacement := self._decisions.get(call.key):
                yield call.index, Change("arguments", json.loads(replacement.shown))
        added = added_text(entry.parsed.message) if words_only else None
        for index, block in enumerate(entry.parsed.message.blocks):
            is_invalid = block.kind == "thinking" and entry.parsed.block_digests[index] in self._decisions
            if (self._stripping and is_invalid) or (words_only and block.kind == "result") or block is added:
                yield index, REMOVAL

    def _measured(self, parsed: ParsedMessage, position: int, entry: Entry | None, slots: Sequence[Slot] = ()) -> Row:
        blocks = zip(parsed.message.blocks, parsed.block_digests, parsed.block_units, strict=True)
        thinking = [(key, units) for block, key, units in blocks if block.kind == "thinking"]
        units = parsed.units - sum(units for key, units in thinking if key in self._decisions)
        valid = [key for key, _ in thinking if key not in self._decisions]
        units -= sum(parsed.block_units[slot.index] for slot in slots if slot.by_program)
        by_program = any(each.by_program for each in chain[Slot | Block](slots, parsed.message.blocks))
        role, compacts = parsed.message.acts_as or parsed.message.role, parsed.message.has("compaction")
        return Row(parsed, role, position, entry, units, slots, valid, bool(thinking), compacts, by_program)
