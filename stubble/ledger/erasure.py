"""Erasing conversations, with all else that holds their ids or copies of their content.

No index says where those are, since it would be one more thing to erase. So this looks at every store.
"""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from offload import Backend, StorageError
from offload.backends import Erasable, Shelf
from offload.backends.directory import conversation_key
from offload.text import from_bytes
from stubble.config import Config
from stubble.ledger.calls import CallRecord
from stubble.ledger.ledger import SHADOW, load
from stubble.ledger.records import Sent, State
from stubble.ledger.stored import is_conversation
from stubble.stores import backend_of, every_backend, remove_pages

logger = logging.getLogger("stubble")

_LINK_KEY = re.compile("[0-9a-f]{24}")
# The integrations keep these two answers among their links. They are not ids.
_NOT_IDS = (b"True", b"False")
# An id that was derived from the messages. All but its last part comes from the first message.
_DERIVED_ID = re.compile(r"(.*[0-9a-f]{24})~[0-9a-f]{24}")


class _Found(NamedTuple):
    """`key` and `parent_key` are hashes of ids. `opening` and the last request are read only for a derived id."""

    key: str
    id: str = ""
    parent_key: str = ""
    opening: str = ""
    sent: Sent | None = None


def erase(config: Config, conversation_id: str) -> int:
    """Returns how many conversations went."""
    backend = backend_of(config, conversation_id)
    if not backend.exists():  # A worker's memory may hold it all the same, so it still gets its tombstone.
        erase_backend(backend)
    return erase_key(config, conversation_key(conversation_id))


def erase_key(config: Config, key: str) -> int:
    return _Erasure(config, keys={key}).run()


def erase_starting_with(config: Config, prefix: str) -> int:
    return _Erasure(config, prefix=prefix).run()


def erase_all(config: Config) -> int:
    erased = 0
    for key, backend in every_backend(config):
        try:
            counts = _read(key, backend) is not None
        except StorageError:
            counts = True
        if erase_backend(backend) and counts:
            erased += 1
    remove_pages(config)
    return erased


def erase_backend(backend: Backend) -> bool:
    if not isinstance(backend, Erasable):
        return backend.remove()
    try:
        return backend.erase()
    except StorageError:  # A full store has no room for the tombstone until the conversation is gone.
        found = backend.remove()
        return backend.erase() or found


@dataclass
class _Erasure:
    """`keys` grows by each conversation that turns out to belong to one that is erased."""

    config: Config
    keys: set[str] = field(default_factory=set)
    prefix: str | None = None
    _found: dict[str, _Found] = field(default_factory=dict)
    _unreadable: dict[str, StorageError] = field(default_factory=dict)

    def run(self) -> int:
        erased, done, named = 0, set[str](), set(self.keys)
        while True:  # Each round finds the forks of the last, and any that a worker has made meanwhile.
            stores = every_backend(self.config)
            self._look_at(stores)
            self.keys |= {each.key for each in self._found.values() if self._is_wanted(each)}
            due = self.keys - done
            if not due:
                break
            erased += len({key for key, backend in stores if key in due and erase_backend(backend)})
            done |= due
            self.keys |= {earlier for key in due & named for earlier in self._earlier_keys(key)}
        remove_pages(self.config, self.keys)
        for key, backend in stores:
            if key not in self._found:  # It holds links, or there is no telling what.
                backend.scrub(self._is_unwanted_link)
        for key in self._unreadable.keys() - self.keys:
            logger.warning("c-%s could not be searched for copies. %s", key, self._unreadable[key])
        return erased

    def _look_at(self, stores: Iterable[tuple[str, Backend]]) -> None:
        for key, backend in stores:
            if key in self._found or key in self._unreadable:
                continue
            try:
                if found := _read(key, backend):
                    self._found[key] = found
            except StorageError as error:
                self._unreadable[key] = error

    def _is_wanted(self, found: _Found) -> bool:
        return found.parent_key in self.keys or self._has_prefix(found.id)

    def _is_unwanted_link(self, key: str, value: bytes) -> bool:
        if not _LINK_KEY.fullmatch(key) or value in _NOT_IDS:
            return False
        linked = from_bytes(value)
        return conversation_key(linked) in self.keys or self._has_prefix(linked)

    def _has_prefix(self, conversation_id: str) -> bool:
        return self.prefix is not None and conversation_id.startswith(self.prefix)

    def _earlier_keys(self, key: str) -> Collection[str]:
        """A derived id changes during the first turns, and each that it had holds the start of the conversation."""
        # Others may have opened with the same words. Of the matches of one length, only the latest is taken.
        starts = sorted(self._starts_of(self._found.get(key)), key=lambda start: start[1].at)
        return {len(sent.messages): earlier for earlier, sent in starts}.values()

    def _starts_of(self, last: _Found | None) -> Iterator[tuple[str, Sent]]:
        if last is None or last.sent is None:
            return
        for each in self._found.values():
            if each.opening != last.opening or each.sent is None or each.sent.at > last.sent.at:
                continue
            length = len(each.sent.messages)
            if 0 < length < len(last.sent.messages) and each.sent.messages == last.sent.messages[:length]:
                yield each.key, each.sent


def _read(key: str, backend: Backend) -> _Found | None:
    """None if the store holds no conversation."""

    def work(shelf: Shelf) -> _Found | None:
        if not is_conversation(shelf):
            return None
        found = _Found(key, from_bytes(shelf.get("id") or b""), _parent_key(shelf))
        if derived := _DERIVED_ID.fullmatch(found.id):
            return found._replace(opening=derived[1], sent=_whole_request(shelf))
        return found

    return backend.transact(work)


def _parent_key(shelf: Shelf) -> str:
    if key := shelf.get("parent"):
        return key.decode()
    first_call = load(shelf, "call:0", CallRecord)  # Format version 2 has it only here.
    return first_call.parent_key if first_call else ""


def _whole_request(shelf: Shelf) -> Sent | None:
    """The last request, unless the provider holds the history that came before it."""
    for prefix in ("", SHADOW):
        state = load(shelf, f"{prefix}state", State)
        if state and state.sent and not state.sent.server_history:
            return state.sent
    return None
