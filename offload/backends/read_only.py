"""Looking into a conversation's folder without using it."""

import contextlib
import sqlite3
from collections.abc import Callable

from offload.backends import Shelf, T
from offload.backends.folder import _LOCK_TIMEOUT_SECONDS, FolderBackend, _FolderShelf


class ReadOnlyFolder(FolderBackend):
    """diskcache writes to an index whenever it opens one, and any write renews the conversation's age.

    So this reads the index through SQLite alone. A record that a transaction sets is forgotten when it ends.
    """

    def transact(self, work: Callable[[Shelf], T]) -> T:
        with self._as_storage_error():
            if not self._database.exists():
                return work(_FolderShelf(_Records(None), self.folder))
            address = f"{self._database.absolute().as_uri()}?mode=ro"
            with contextlib.closing(sqlite3.connect(address, timeout=_LOCK_TIMEOUT_SECONDS, uri=True)) as index:
                return work(_FolderShelf(_Records(index), self.folder))


class _Records:
    def __init__(self, index: sqlite3.Connection | None) -> None:
        self._index = index
        self._set: dict[str, bytes] = {}

    def get(self, key: str) -> bytes | None:
        if key in self._set or self._index is None:
            return self._set.get(key)
        row = self._index.execute("SELECT value FROM Cache WHERE key = ? AND raw = 1", (key,)).fetchone()
        return row[0] if row and isinstance(row[0], bytes) else None

    def set(self, key: str, value: bytes) -> None:
        self._set[key] = value
