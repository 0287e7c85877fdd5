"""Looking into a conversation's folder without using it."""

from collections.abc import Callable

from offload.backends import Shelf, T
from offload.backends.folder import FolderBackend, FolderShelf
from offload.backends.index import Records


class ReadOnlyFolder(FolderBackend):
    """diskcache writes to an index whenever it opens one, and any write renews the conversation's age.

    So this reads the index through SQLite alone. A record that a transaction sets is forgotten when it ends.
    """

    def transact(self, work: Callable[[Shelf], T]) -> T:
        with self._as_storage_error():
            if not self._database.exists():
                return work(FolderShelf(Records(None), self.folder))
            with Records.of(self._database) as records:
                return work(FolderShelf(records, self.folder))
