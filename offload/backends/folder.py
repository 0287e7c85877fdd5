"""The default backend: plain files that an agent can grep, with diskcache for the records."""

import contextlib
import functools
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NoReturn

import diskcache

from offload.backends import Shelf, T
from offload.backends.directory import Directory, open_private, tombstone_of
from offload.backends.patience import count_wait, seconds_left, stop_waiting
from offload.backends.removal import between_transactions, delete_records, empty_folder, remove_folder
from offload.errors import StorageError

# A command may wait this long. A request waits only for as long as its patience lasts.
_LOCK_TIMEOUT_SECONDS = 30
_LOCK_POLL_SECONDS = 0.005
# An agent takes turns with its sub-agents and side requests. Windows cannot delete a file that is open.
_OPEN_PER_THREAD = 0 if os.name == "nt" else 3
_JOURNAL_BYTES_KEPT = 2**17
_PARTIAL_FILE = ".partial"
_DAMAGED_SCHEMA = re.compile("no such|no column|syntax error|unrecognized token|not decode|unsupported file format")


class _Closer:
    """Closes a connection when its thread ends. SQLite's own object would wait for the garbage collector."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def __del__(self) -> None:
        # After a fork, and when the program ends, this may run on another thread, which SQLite refuses.
        with contextlib.suppress(sqlite3.ProgrammingError):
            self._connection.close()


class _Connections(threading.local):
    """Opening an index takes longer than a transaction, so a thread keeps those that it used last open."""

    def __init__(self) -> None:
        # Each with the identity of its file. The one that was used last comes last.
        self._open: dict[diskcache.Cache, tuple[tuple[int, int], _Closer]] = {}

    @contextlib.contextmanager
    def to(self, cache: diskcache.Cache, database: Path) -> Iterator[None]:
        status = database.stat()
        file = status.st_dev, status.st_ino
        opened_file, closer = self._open.pop(cache, (file, None))
        if opened_file != file:  # The connection would go on writing to a file that has been deleted or replaced.
            cache.close()
            closer = None
        try:
            yield
        except BaseException:
            cache.close()
            raise
        self._open[cache] = file, closer or _Closer(cache._con)
        while len(self._open) > _OPEN_PER_THREAD:
            oldest = next(iter(self._open))
            oldest.close()
            del self._open[oldest]


_CONNECTIONS = _Connections()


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
                delete_records(self._database, is_unwanted, _LOCK_TIMEOUT_SECONDS)
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):  # Trying again would not mend damage, so only other trouble is raised.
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
                with contextlib.suppress(sqlite3.Error), _Records.of(self._database) as records:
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
            if not _is_damage(error):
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
        shelf = _FolderShelf(cache, self.folder)
        with _CONNECTIONS.to(cache, self._database), contextlib.ExitStack() as transaction:
            with _unreadable_as_damage():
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
        with _unreadable_as_damage():
            cache = _Index(
                self._database.parent,
                timeout=0,
                disk=_BytesOnly,
                disk_min_file_size=2**31,
                eviction_policy="none",
                cull_limit=0,  # Nothing expires, so no write need look for what has.
                # Reusing the journal's blocks is quicker than truncating it after each transaction.
                sqlite_journal_mode="persist",
                sqlite_journal_size_limit=_JOURNAL_BYTES_KEPT,
                sqlite_mmap_size=0,
                sqlite_secure_delete=1,  # A record that was replaced must not linger where `scrub` cannot see it.
                # The journal survives a killed process. Temporary data need not survive a power cut.
                sqlite_synchronous=0,
            )
        cache.close()
        for path in self._database.parent.iterdir():
            # Another writer's journal can come and go.
            with contextlib.suppress(FileNotFoundError):
                path.chmod(0o600)
        return cache


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    """A full disk and a lock are operational errors too, and must never cost the index."""
    return not isinstance(error, sqlite3.OperationalError) or bool(_DAMAGED_SCHEMA.search(str(error)))


@contextlib.contextmanager
def _unreadable_as_damage() -> Iterator[None]:
    """diskcache trusts the settings and rows that it reads, and fails in many ways when they are garbled."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise sqlite3.DatabaseError(f"the index is garbled: {error!r}") from error


class _Index(diskcache.Cache):  # type: ignore[misc]
    def drop_tag_index(self) -> None:
        """There is none. diskcache drops it on every opening, and fails if another writer holds the lock just then."""

    @property
    def _sql(self) -> Callable[..., sqlite3.Cursor]:
        """diskcache runs every statement through this. Left to itself, it waits a minute for a lock while opening."""
        if getattr(self._local, "con", None) is None:
            self._connect()
        return functools.partial(_execute_once_unlocked, self._con)

    def _connect(self) -> None:
        """A new connection reads its pragmas from the index, and would go without them if it met a lock."""
        self._timeout, started = _seconds_for_a_lock(), time.monotonic()
        self._con.execute("PRAGMA busy_timeout = 0")
        if time.monotonic() - started >= self._timeout:
            stop_waiting()
        self._timeout = 0


def _execute_once_unlocked(connection: sqlite3.Connection, *statement: Any) -> sqlite3.Cursor:
    if cursor := _execute_unless_locked(connection, statement):
        return cursor
    seconds, started = _seconds_for_a_lock(), time.monotonic()
    while cursor is None and time.monotonic() - started < seconds:
        time.sleep(_LOCK_POLL_SECONDS)
        cursor = _execute_unless_locked(connection, statement)
    count_wait(time.monotonic() - started)
    if cursor is None:
        raise diskcache.Timeout
    return cursor


def _execute_unless_locked(connection: sqlite3.Connection, statement: tuple[Any, ...]) -> sqlite3.Cursor | None:
    try:
        return connection.execute(*statement)
    except sqlite3.OperationalError as error:
        if "database is locked" not in str(error):
            raise
    return None


def _seconds_for_a_lock() -> float:
    seconds = seconds_left()
    return _LOCK_TIMEOUT_SECONDS if seconds is None else seconds


class _BytesOnly(diskcache.Disk):  # type: ignore[misc]
    """diskcache unpickles any row that is marked as a pickle (CVE-2025-69872). Here such a row is damage."""

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> bytes:
        if mode != diskcache.core.MODE_RAW or not isinstance(value, bytes):
            raise sqlite3.DatabaseError("the index holds a value that is not plain bytes")
        return value

    def get(self, key: Any, raw: bool) -> Any:
        if not raw:
            raise sqlite3.DatabaseError("the index holds a key that is not plain text")
        return key

    def remove(self, file_path: str) -> None:
        """No value is kept in a file, so a row that names one is damage, and that file is not ours to delete."""


class _FolderShelf:
    def __init__(self, cache: diskcache.Cache, folder: Path) -> None:
        self._cache = cache
        self._folder = folder
        self.bytes_written = 0
        self.records_written = 0

    def get(self, key: str) -> bytes | None:
        with _unreadable_as_damage():
            value: bytes | None = self._cache.get(key)
        return value

    def set(self, key: str, value: bytes) -> None:
        with _unreadable_as_damage():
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


class _UnwritableShelf(_FolderShelf):
    """Any write raises the `error` that kept the index from being opened for writing."""

    def __init__(self, records: "_Records", folder: Path, error: Exception) -> None:
        super().__init__(records, folder)
        self._error = error

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise self._error

    set = write_file = delete_files = _refuse


class _Records:
    """An index that is read through SQLite alone. What is set is kept only in memory."""

    def __init__(self, index: sqlite3.Connection | None) -> None:
        self._index = index
        self._set: dict[str, bytes] = {}

    @classmethod
    @contextlib.contextmanager
    def of(cls, database: Path) -> Iterator["_Records"]:
        address = f"{database.absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(address, timeout=0, uri=True)) as index:
            yield cls(index)

    def get(self, key: str) -> bytes | None:
        if key in self._set or self._index is None:
            return self._set.get(key)
        row = _execute_once_unlocked(
            self._index, "SELECT value FROM Cache WHERE key = ? AND raw = 1", (key,)
        ).fetchone()
        return row[0] if row and isinstance(row[0], bytes) else None

    def set(self, key: str, value: bytes) -> None:
        self._set[key] = value
