"""The history as the model sees it: a pure function of the caller's messages and the ledger's events."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from offload.text import serialisable
from stubble.formats.neutral import REMOVAL, Change, Role
from stubble.formats.plain import plain
from stubble.prompt.history import Entry, History, Slot
from stubble.sizing.measure import Form
from stubble.state.records import Cut, Event, Replacement

_INVALID = Replacement(key="", of="text", shown="", refs=(), origin="invalid thinking")


@dataclass(slots=True)
class Row:
    """One message of the prompt. Without an `entry` it is stubble's own, and `position` is that of the next.

    `units` leaves out thinking that the provider will drop, and `thinking` holds the digests of the rest.
    `thinks` says whether it has any of either.
    """

    form: Form
    role: Role
    position: int
    entry: Entry | None
    units: int
    slots: Sequence[Slot] = ()
    thinking: Sequence[str] = ()
    thinks: bool = False
    compacts: bool = False


class _Memo(NamedTuple):
    """An entry's row, and what it was made from."""

    decisions: dict[str, Replacement]
    inputs: tuple[object, ...]
    row: Row | None


class View:
    """`start` is the row of the provider's last compaction block. It ignores what comes before, so that has no size.

    Most requests bring no new decision, and a view then takes over the rows of the `earlier` one.
    """

    def __init__(
        self, history: History, events: Sequence[Event], *, stripping: bool, earlier: "View | None" = None
    ) -> None:
        self._history = history
        self._stripping = stripping
        self._decisions: dict[str, Replacement] = {}
        self.cut: Cut | None = None
        self._decide(events)
        if earlier and (earlier._decisions, earlier.cut, earlier._stripping) == (self._decisions, self.cut, stripping):
            self._decisions = earlier._decisions
        self.rows = list(filter(None, self._rows()))
        self.start = max((index for index, row in enumerate(self.rows) if row.compacts), default=0)
        self.ends = [0] * self.start + list(accumulate(map(attrgetter("units"), self.rows[self.start :])))
        self.units = self.ends[-1] if self.ends else 0

    def turn_start(self, before: int) -> int:
        """The row of the latest human message."""
        rows = self.rows
        return next((n for n in reversed(range(before)) if not rows[n].slots and rows[n].role == "user"), 0)

    def replacement(self, slot: Slot) -> Replacement | None:
        return self._decisions.get(slot.key) or self._decisions.get(slot.loose_key)

    def decision(self, key: str) -> Replacement | None:
        return self._decisions.get(key)

    def is_replaced(self, key: str) -> bool:
        return key in self._decisions

    def _decide(self, events: Sequence[Event]) -> None:
        entries = self._history.entries
        trails = {"", *map(attrgetter("trail"), entries)} if events else set()
        for event in events:
            # A rewind makes dropped thinking valid again. What was stripped must never come back, and a history
            # that is fed back has the event's edits without its trail.
            if event.anchor in trails or self._stripping or self._history.is_fed_back:
                self._decisions.update(dict.fromkeys(event.invalidated, _INVALID))
            if event.anchor in trails:
                self._decisions.update(zip(map(attrgetter("key"), event.replacements), event.replacements, strict=True))
                if (cut := event.cut) and cut.upto <= len(entries) and self._history.span(cut.upto) == cut.span:
                    self.cut = cut

    def _rows(self) -> Iterator[Row | None]:
        entries, cut = self._history.entries, self.cut
        if cut is None:
            yield from map(self._row, entries)
            return
        words, inserts = set(cut.words), list(cut.inserts)
        for position in [*sorted([*cut.kept, *words]), *range(cut.upto, len(entries) + 1)]:
            while inserts and inserts[0].position <= position:
                form = self._history.meter.form(plain(inserts[0].message))
                yield self._measured(form, inserts.pop(0).position, None)
            if position < len(entries):
                yield self._row(entries[position], words_only=position in words)

    def _row(self, entry: Entry, *, words_only: bool = False) -> Row | None:
        memo: _Memo | None = entry.memo
        if memo is None or memo.decisions is not self._decisions:
            inputs = (words_only, self._stripping, *map(self._decisions.get, entry.keys))
            row = memo.row if memo and memo.inputs == inputs else self._render(entry, words_only)
            memo = entry.memo = _Memo(self._decisions, inputs, row)
        return memo.row

    def _render(self, entry: Entry, words_only: bool) -> Row | None:
        form, meter = entry.form, self._history.meter
        if changes := dict(self._changes(entry, words_only)):
            rewritten = meter.format.rewrite(form.snapshot, changes)
            if rewritten is None:
                return None
            form = meter.form(rewritten)
        return self._measured(form, entry.position, entry, () if words_only else entry.slots)

    def _changes(self, entry: Entry, words_only: bool) -> Iterator[tuple[int, Change]]:
        for slot in entry.slots:
            if replacement := self.replacement(slot):
                yield slot.index, Change(replacement.of, replacement.shown)
            elif (text := serialisable(slot.block.text)) != slot.block.text:
                yield slot.index, Change("text", text)
        for call in entry.calls:
            if replacement := self._decisions.get(call.key):
                yield call.index, Change("arguments", json.loads(replacement.shown))
        for index, block in enumerate(entry.form.message.blocks):
            stripped = (
                self._stripping and block.kind == "thinking" and self.is_replaced(entry.form.block_digests[index])
            )
            if stripped or (words_only and block.kind == "result"):
                yield index, REMOVAL

    def _measured(self, form: Form, position: int, entry: Entry | None, slots: Sequence[Slot] = ()) -> Row:
        blocks = zip(form.message.blocks, form.block_digests, form.block_units, strict=True)
        thinking = [(key, units) for block, key, units in blocks if block.kind == "thinking"]
        units = form.units - sum(units for key, units in thinking if self.is_replaced(key))
        valid = [key for key, _ in thinking if not self.is_replaced(key)]
        return Row(
            form,
            form.message.role,
            position,
            entry,
            units,
            slots,
            valid,
            bool(thinking),
            form.message.has("compaction"),
        )
