"""Which call each decision was made for, and which previews, stubs and notes stood in each call's prompt."""

from collections.abc import Iterator
from typing import NamedTuple

from stubble.ledger.calls import CallRecord
from stubble.ledger.records import Cut, Event, Replacement
from stubble.ledger.stored import Contents

Id = tuple[str, int, int]
"""A replacement or a cut: its mode, the index of its event, and its index in that event."""

Shown = dict[Id, Replacement | Cut]


class Entry(NamedTuple):
    """The event at this `position` of a mode's ledger. `call` is None if no call has been answered since."""

    mode: str
    position: int
    event: Event
    call: int | None
    shown: Shown


class _Survey(NamedTuple):
    """What a prompt still held of the ledger's first `events`."""

    events: int
    places: frozenset[str]
    note_ref: str | None

    def found(self, made: Replacement | Cut, *, holds: bool) -> bool:
        """A decision can still hold after the client has dropped its messages, and a note can outlast its cut."""
        if isinstance(made, Replacement):
            return holds and made.place in self.places
        if self.note_ref is None:  # Format version 2 did not record it.
            return holds
        return made.ref == self.note_ref


class Timeline:
    """Calls count from 1."""

    def __init__(self, contents: Contents) -> None:
        self._calls = contents.calls
        self._entries = {mode: list(self._numbered(mode, events)) for mode, events in contents.events.items()}
        # For each call, the latest survey of the same agent's prompt.
        self._surveys: list[_Survey | None] = []
        latest: dict[tuple[str, str], _Survey] = {}
        for call in self._calls:
            if call.places is not None:
                latest[call.mode, call.opening] = _Survey(call.events, frozenset(call.places), call.note_ref)
            self._surveys.append(latest.get((call.mode, call.opening)))

    def entries(self) -> list[Entry]:
        """Those of both modes that are worth showing, oldest first."""
        entries = [each for of_mode in self._entries.values() for each in of_mode if each.event.is_worth_logging]
        return sorted(entries, key=lambda each: each.event.at)

    def shown_in(self, number: int) -> Shown:
        """The note comes first. A later replacement takes the place of an earlier one."""
        call, survey = self._calls[number - 1], self._surveys[number - 1]
        lapsed = set(call.lapsed)
        note: Shown = {}
        by_place: dict[str, tuple[Id, Replacement]] = {}
        for entry in self._entries[call.mode][: call.events]:
            for id_, each in self._standing(entry, call, survey, holds=entry.position not in lapsed).items():
                if isinstance(each, Cut):
                    note = {id_: each}
                else:
                    by_place.pop(each.refs[0], None)  # A tool hook's preview of the same output.
                    by_place[each.place] = id_, each
        return note | dict(by_place.values())

    def spans(self) -> dict[Id, list[list[int]]]:
        """The first and the last call of each unbroken run in which something stood in the prompt."""
        spans: dict[Id, list[list[int]]] = {}
        running: dict[Id, list[int]] = {}
        basis = None
        for number, (call, survey) in enumerate(zip(self._calls, self._surveys, strict=True), 1):
            # Most calls only add messages, and then there is nothing to work out again.
            if basis != (basis := (call.mode, call.events, call.lapsed, survey)):
                running = {id_: running.get(id_) or [number, number] for id_ in self.shown_in(number)}
                for id_, span in running.items():
                    if span[0] == number:
                        spans.setdefault(id_, []).append(span)
            for span in running.values():
                span[1] = number
        return spans

    def _standing(self, entry: Entry, call: CallRecord, survey: _Survey | None, *, holds: bool) -> Shown:
        if survey and entry.position < survey.events:
            return {id_: each for id_, each in entry.shown.items() if survey.found(each, holds=holds)}
        if survey and entry.call and self._calls[entry.call - 1].opening != call.opening:
            return {}  # It was made for a sub-agent that shares the conversation's id.
        return entry.shown if holds else {}

    def _numbered(self, mode: str, events: list[Event]) -> Iterator[Entry]:
        first_calls: list[int] = []
        for number, call in enumerate(self._calls, 1):
            if call.mode == mode:
                first_calls += [number] * (call.events - len(first_calls))
        for position, event in enumerate(events):
            made: list[Replacement | Cut] = [*event.replacements, *filter(None, [event.cut])]
            shown = {(mode, position, index): each for index, each in enumerate(made)}
            yield Entry(mode, position, event, first_calls[position] if position < len(first_calls) else None, shown)
