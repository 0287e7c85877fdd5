"""A conversation's decisions, in order. It keeps them stable across restarts and workers, and is the audit trail."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, takewhile
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from offload import StorageError, Store
from offload.backends import Shelf
from offload.text import to_bytes
from stubble.ledger.calls import CallRecord
from stubble.ledger.records import Cut, Event, Replacement, State, append_event

SHADOW = "shadow:"
"""The prefix of the ledger in which shadow mode keeps what it would have done."""

_UNSAVED_CALLS_KEPT = 1000

Model = TypeVar("Model", bound=BaseModel)


class _Synced(NamedTuple):
    epoch: str
    length: int
    theirs: list[Event]
    ours: list[Event]
    state: State | None
    state_data: bytes | None


class Ledger:
    """What cannot be stored yet stays in memory, and goes in with the next sync that works."""

    def __init__(self, store: Store, conversation_id: str = "", prefix: str = "", parent_key: str = "") -> None:
        self._conversation_id, self._prefix, self._parent_key = conversation_id, prefix, parent_key
        self._unsaved_calls: deque[CallRecord] = deque(maxlen=_UNSAVED_CALLS_KEPT)
        self.state = State(predates_search=False)
        self.events: list[Event] = []
        self.by_shown: dict[str, Replacement] = {}
        self.by_note: dict[str, Cut] = {}
        self.shown_files: set[str] = set()
        self._store = store
        self._epoch = ""
        self._length = 0
        self._stamp: bytes | None = None
        self._unsaved: list[Event] = []
        self._state_data: bytes | None = None
        self._state_changed = False

    @property
    def is_shadow(self) -> bool:
        return self._prefix == SHADOW

    def add(self, events: Iterable[Event] = (), state: State | None = None) -> None:
        for event in events:
            self._unsaved.append(event)
            self._index(event)
        if state:
            self.state, self._state_changed = state, True

    def add_call(self, call: CallRecord) -> None:
        self._unsaved_calls.append(call)
        self._state_changed = True

    def calls(self) -> list[CallRecord]:
        """Every answered call, oldest first. Those of every mode are in one list."""
        if not self._store.backend.exists():
            return list(self._unsaved_calls)
        return [*self._store.transact(lambda shelf, epoch: stored_calls(shelf)), *self._unsaved_calls]

    def files(self) -> dict[str, str]:
        """The name of the file that holds each reference, in a store that has files."""
        files = {ref: each.file for each in self.by_shown.values() for ref in each.refs}
        files |= {cut.ref: cut.file for cut in self.by_note.values()}
        return {ref: file for ref, file in files.items() if file}

    def is_stored(self) -> bool:
        try:
            return self._store.backend.exists()
        except StorageError:
            return False

    def sync(self) -> bool:
        """Store what was added, and take in what other workers stored. True if the store had been lost."""
        backend = self._store.backend
        if self._stamp and not self._unsaved and not self._state_changed and backend.stamp() == self._stamp:
            return False
        try:
            synced = self._store.transact(self._exchange)
        except StorageError:
            if self._unsaved or self._state_changed:  # It may be only the writing that failed.
                self._take_in_theirs()
            raise
        # A write that slips in before this is concurrent with ours, and is taken in when we next write.
        self._stamp = backend.stamp()
        lost = self._epoch not in ("", synced.epoch)
        if lost or synced.theirs:
            saved = [] if lost else self.events[: len(self.events) - len(self._unsaved)]
            self.events = saved
            for event in [*synced.theirs, *synced.ours]:
                self._index(event)
        self.state = synced.state or self.state
        self._epoch, self._length, self._state_data = synced.epoch, synced.length, synced.state_data
        self._unsaved, self._state_changed = [], False
        self._unsaved_calls.clear()
        return lost

    def _take_in_theirs(self) -> None:
        """Read the decisions that other workers have stored, and write nothing."""

        def read(shelf: Shelf, epoch: str) -> list[Event | None]:
            return events_from(shelf, self._prefix, self._length) if epoch == self._epoch else []

        with suppress(StorageError):
            theirs = self._store.transact(read)
            self._length += len(theirs)
            self.events = self.events[: len(self.events) - len(self._unsaved)]
            self._unsaved = [event for event in self._unsaved if event not in theirs]
            for event in [*filter(None, theirs), *self._unsaved]:
                self._index(event)

    def _exchange(self, shelf: Shelf, epoch: str) -> _Synced:
        """This must change nothing in memory, since a backend may run it again."""
        same_store = epoch == self._epoch
        length = self._length if same_store else 0
        theirs = events_from(shelf, self._prefix, length)
        length += len(theirs)
        # Even what is unsaved may be there, from a write whose answer was not waited for.
        ours = [event for event in (self._unsaved if same_store else self.events) if event not in theirs]
        for number, event in enumerate(ours, length):
            _save(shelf, f"{self._prefix}event:{number}", event)
        if self._unsaved_calls:
            first = _count_of_calls(shelf)
            for number, call in enumerate(self._unsaved_calls, first):
                _save(shelf, f"call:{number}", call)
            shelf.set("calls", b"%d" % (first + len(self._unsaved_calls)))
        if self._conversation_id and not same_store and shelf.get("id") is None:
            shelf.set("id", to_bytes(self._conversation_id))
        if self._parent_key and not same_store and shelf.get("parent") is None:  # Erasing the parent finds it by this.
            shelf.set("parent", self._parent_key.encode())
        state, data = None, None if self._state_changed else shelf.get(f"{self._prefix}state")
        if data is None:
            if theirs and shelf.get(f"{self._prefix}state") is None:  # Only an earlier release's hook stored none.
                state = self.state.model_copy(update={"predates_search": True})
            data = (state or self.state).model_dump_json().encode()
            shelf.set(f"{self._prefix}state", data)
        elif data != self._state_data:
            state = load(shelf, f"{self._prefix}state", State)
        return _Synced(epoch, length + len(ours), [event for event in theirs if event], ours, state, data)

    def _index(self, event: Event) -> None:
        append_event(self.events, event)
        self.by_shown.update((replacement.shown, replacement) for replacement in event.replacements)
        self.shown_files.update(path for replacement in event.replacements for path in replacement.files)
        if event.cut:
            self.by_note[event.cut.note] = event.cut
            self._store.lasting.add(event.cut.ref)  # No call can make a cut's messages again.
            self.shown_files.update(path for block in event.cut.blocks for path in block.files)


def event_keys(shelf: Shelf, prefix: str, first: int = 0) -> Iterator[str]:
    keys = (f"{prefix}event:{number}" for number in count(first))
    return takewhile(lambda key: shelf.get(key) is not None, keys)


def events_from(shelf: Shelf, prefix: str, first: int) -> list[Event | None]:
    """None stands for a damaged record."""
    return [load(shelf, key, Event) for key in event_keys(shelf, prefix, first)]


def stored_calls(shelf: Shelf) -> list[CallRecord]:
    return [call for call in calls_from(shelf, 0) if call]


def calls_from(shelf: Shelf, first: int) -> list[CallRecord | None]:
    """None stands for a damaged record."""
    return [load(shelf, f"call:{number}", CallRecord) for number in range(first, _count_of_calls(shelf))]


def load(shelf: Shelf, key: str, model: type[Model]) -> Model | None:
    """A damaged record counts as a missing one."""
    data = shelf.get(key)
    try:
        return None if data is None else model.model_validate_json(data)
    except ValidationError:
        return None


def _save(shelf: Shelf, key: str, value: BaseModel) -> None:
    shelf.set(key, value.model_dump_json().encode())


def _count_of_calls(shelf: Shelf) -> int:
    data = shelf.get("calls") or b""
    return int(data) if data.isdigit() else 0
