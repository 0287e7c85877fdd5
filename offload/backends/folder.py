"""The default backend: plain files that an agent can grep, with diskcache for the records."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NoReturn

import diskcache

from offload.backends import Shelf, T
from offload.backends.directory import Directory, open_private, tombstone_of
from offload.backends.index import (
    CONNECTIONS,
    LOCK_TIMEOUT_SECONDS,
    Records,
    is_damage,
    open_index,
    unreadable_as_damage,
)
from offload.backends.patience import stop_waiting
from offload.backends.removal import between_transactions, delete_records, empty_folder, remove_folder
from offload.errors import StorageError

_PARTIAL_FILE = ".partial"


class FolderBackend:
    """A thread keeps only a few indexes open, so any number of conversations can be alive at once."""

    def __init__(self, directory: Directory, folder: Path) -> None:
        self._directory = directory
        self.folder = folder
        self._database: Path = folder / "index" / diskcache.core.DBNAME
        self._stamp = self._database.with_name("stamp")
        self._cache: diskcache.Cache | None = None
        self._is_stalled = False

    def exists(self) -> bool:
        with self._as_storage_error():
            return self.folder.is_dir()

    def remove(self) -> bool:
        with self._as_storage_error():
            found = self.folder.is_dir() and not self.folder.is_symlink()
            if found:
                self._directory.create()  # Refuses a default directory that is not safe.
                remove_folder(self.folder)
            return found

    def erase(self) -> bool:
        with self._as_storage_error():
            if not self._directory.path.is_dir():
                return False
            self._directory.create()
            tombstone = tombstone_of(self._directory, self.folder)
            tombstone.parent.mkdir(mode=0o700, exist_ok=True)
            found = self.folder.is_dir() and not self.folder.is_symlink()
            if found:  # The folder itself becomes the tombstone, since only a renaming does both at once.
                remove_folder(tombstone)
                # The folder is missing if another process has just erased it.
                with between_transactions(self._database), contextlib.suppress(FileNotFoundError):
                    self.folder.rename(tombstone)
            tombstone.mkdir(mode=0o700, exist_ok=True)
            empty_folder(tombstone)
            now = time.time_ns()
            os.utime(tombstone, ns=(now, now))  # The file system's clock may not have moved since the last erasure.
            return found

    def tombstone(self) -> str:
        with self._as_storage_error(), contextlib.suppress(FileNotFoundError):
            return str(tombstone_of(self._directory, self.folder).stat().st_mtime_ns)
        return ""

    def scrub(self, is_unwanted: Callable[[str, bytes], bool]) -> None:
        with self._as_storage_error():
            if self.folder.is_symlink() or not self._database.exists():
                return
            try:
                delete_records(self._database, is_unwanted, LOCK_TIMEOUT_SECONDS)
            except sqlite3.DatabaseError as error:
                if not is_damage(error):  # Trying again would not mend damage, so only other trouble is raised.
                    raise

    def stamp(self) -> bytes | None:
        try:
            with self._stamp.open("rb", buffering=0) as file:
                return file.read() or None
        except OSError:
            return None

    def transact(self, work: Callable[[Shelf], T]) -> T:
        if self._is_stalled:  # The lock has outlasted one request, so the next ones only try it.
            stop_waiting()
        with self._as_storage_error():
            try:
                self._is_stalled = False
                return self._attempt_and_mend(work)
            except (diskcache.Timeout, OSError, sqlite3.OperationalError) as error:
                self._is_stalled = isinstance(error, diskcache.Timeout)
                # Even to read, diskcache writes and takes the lock. Work that only reads can do without both.
                with contextlib.suppress(sqlite3.Error), Records.of(self._database) as records:
                    return work(_UnwritableShelf(records, self.folder, error))
                raise

    def _attempt_and_mend(self, work: Callable[[Shelf], T]) -> T:
        with contextlib.suppress(sqlite3.DatabaseError, FileNotFoundError):
            return self._attempt(work)
        # The index may only have been wiped or replaced behind the cache object's back.
        self._cache = None
        try:
            return self._attempt(work)
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
        # A corrupt index is started afresh; the store and the ledger refill it from what they still hold.
        self._database.unlink(missing_ok=True)
        return self._attempt(work)

    @contextlib.contextmanager
    def _as_storage_error(self) -> Iterator[None]:
        try:
            yield
        except diskcache.Timeout as error:
            raise StorageError(f"Cannot use the store in {self.folder}: its index is locked or read-only.") from error
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"Cannot use the store in {self.folder}: {error}") from error

    def _attempt(self, work: Callable[[Shelf], T]) -> T:
        self._directory.create()
        index_size = self._index_size()
        cache = self._cache
        opening = cache is None or not index_size
        if cache is None or opening:
            cache = self._cache = self._open()
        shelf = FolderShelf(cache, self.folder)
        with CONNECTIONS.to(cache, self._database), contextlib.ExitStack() as transaction:
            with unreadable_as_damage():
                transaction.enter_context(cache.transact())
            result = work(shelf)
            if shelf.records_written:
                self._renew_stamp()
        written = shelf.bytes_written + max(0, self._index_size() - index_size)
        if opening or written:
            # The work is committed, and must not be reported as failed because a sweep was.
            with contextlib.suppress(OSError):
                self._directory.tally(written, self.folder)
        return result

    def _renew_stamp(self) -> None:
        # Written in place: truncating a file makes some file systems flush it.
        with open(self._stamp, "r+b" if self._stamp.exists() else "wb", buffering=0, opener=open_private) as file:
            file.write(os.urandom(16))

    def _index_size(self) -> int:
        try:
            return self._database.stat().st_size
        except FileNotFoundError:
            return 0

    def _open(self) -> diskcache.Cache:
        # Made here because diskcache would make them readable by everyone.
        for folder in (self.folder.parent, self.folder, self._database.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        return open_index(self._database.parent)


class FolderShelf:
    def __init__(self, cache: diskcache.Cache, folder: Path) -> None:
        self._cache = cache
        self._folder = folder
        self.bytes_written = 0
        self.records_written = 0

    def get(self, key: str) -> bytes | None:
        with unreadable_as_damage():
            value: bytes | None = self._cache.get(key)
        return value

    def set(self, key: str, value: bytes) -> None:
        with unreadable_as_damage():
            self._cache.set(key, value)
        self.records_written += 1

    def file_names(self) -> list[str]:
        files = [path for path in self._folder.iterdir() if path.is_file()]
        return [path.name for path in sorted(files, key=lambda path: path.stat().st_mtime_ns)]

    def read_file(self, name: str, start: int = 0, size: int | None = None) -> bytes | None:
        try:
            with (self._folder / name).open("rb") as file:
                file.seek(start)
                return file.read(size)
        except FileNotFoundError:
            return None

    def write_file(self, name: str, data: bytes) -> None:
        partial = self._folder / _PARTIAL_FILE
        try:
            with open(partial, "wb", opener=open_private) as file:
                file.write(data)
            partial.replace(self._folder / name)
        finally:
            partial.unlink(missing_ok=True)
        self.bytes_written += len(data)

    def delete_files(self, names: Collection[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)


class _UnwritableShelf(FolderShelf):
    """Any write raises the `error` that kept the index from being opened for writing."""

    def __init__(self, records: Records, folder: Path, error: Exception) -> None:
        super().__init__(records, folder)
        self._error = error

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise self._error

    set = write_file = delete_files = _refuse
