"""How a running worker learns that a conversation was erased, so that it does not write it back from memory."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from offload import Backend, StorageError
from offload.backends import Erasable, Shelf, T
from offload.backends.directory import TOMBSTONE_SECONDS


class Erased(StorageError):
    """What a worker holds in memory is from before an erasure."""


class Tombstones:
    """Those of a conversation and of its parent. The ones that are `seen` at the first look are from earlier lives."""

    def __init__(self, *backends: Backend | None) -> None:
        self._backends = [backend for backend in backends if isinstance(backend, Erasable)]
        self.seen: set[str] | None = None
        self._has_new = False
        self._looked_at = time.time()

    def has_new(self) -> bool:
        """Once this is true, it stays so. Raises `StorageError` if it cannot tell."""
        if self._has_new:
            return True
        is_first_look = self.seen is None
        if self.seen is None:  # If this look fails, there is no telling later which were there before.
            self.seen = set()
        found = {backend.tombstone() for backend in self._backends} - {""}
        if is_first_look:
            self.seen = found
        idle_seconds, self._looked_at = time.time() - self._looked_at, time.time()
        may_have_missed_one = bool(self._backends) and idle_seconds > TOMBSTONE_SECONDS
        self._has_new = may_have_missed_one or not found <= self.seen
        return self._has_new


class GuardedBackend:
    """A backend that refuses every transaction once there is a new tombstone."""

    def __init__(self, backend: Backend, tombstones: Tombstones) -> None:
        self._backend, self._tombstones = backend, tombstones

    @property
    def folder(self) -> Path | None:
        return self._backend.folder

    def exists(self) -> bool:
        if self._tombstones.seen:
            return _has_begun_again(self._backend)
        return self._backend.exists()

    def remove(self) -> bool:
        return self._backend.remove()

    def stamp(self) -> bytes | None:
        return self._backend.stamp()

    def transact(self, work: Callable[[Shelf], T]) -> T:
        is_empty = False

        def guarded(shelf: Shelf) -> T:
            nonlocal is_empty
            # Looking before the transaction would leave time for an erasure between the look and the write.
            if self._tombstones.has_new():
                is_empty = shelf.get("meta") is None
                raise Erased("The conversation was erased during this call.")
            return work(shelf)

        try:
            return self._backend.transact(guarded)
        except Erased:
            if is_empty:  # Beginning the transaction has made its folder again.
                self._backend.remove()
            raise


def stays_erased(backend: Backend) -> bool:
    """Whether the conversation was erased, and no request has begun it again."""
    with suppress(StorageError):
        return isinstance(backend, Erasable) and bool(backend.tombstone()) and not _has_begun_again(backend)
    return False


def _has_begun_again(backend: Backend) -> bool:
    if backend.folder:  # A transaction that is refused makes the folder for a moment, but never its stamp.
        return backend.stamp() is not None
    return backend.exists()
