"""A folder's records, in SQLite through diskcache: keeping it open, waiting for its lock, and telling damage."""

import contextlib
import functools
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import diskcache

from offload.backends.patience import count_wait, seconds_left, stop_waiting

# A command may wait this long. A request waits only for as long as its patience lasts.
LOCK_TIMEOUT_SECONDS = 30
_LOCK_POLL_SECONDS = 0.005
# An agent takes turns with its sub-agents and side requests. Windows cannot delete a file that is open.
_OPEN_PER_THREAD = 0 if os.name == "nt" else 3
_JOURNAL_BYTES_KEPT = 2**17
_DAMAGED_SCHEMA = re.compile("no such|no column|syntax error|unrecognized token|not decode|unsupported file format")


class _Closer:
    """Closes a connection when its thread ends. SQLite's own object would wait for the garbage collector."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def __del__(self) -> None:
        # After a fork, and when the program ends, this may run on another thread, which SQLite refuses.
        # No global is used, since at the program's end they may be gone.
        try:
            self._connection.close()
        except self._connection.ProgrammingError:
            return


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


CONNECTIONS = _Connections()


def open_index(folder: Path) -> diskcache.Cache:
    with unreadable_as_damage():
        cache = _Index(
            folder,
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
    for path in folder.iterdir():
        # Another writer's journal can come and go.
        with contextlib.suppress(FileNotFoundError):
            path.chmod(0o600)
    return cache


def is_damage(error: sqlite3.DatabaseError) -> bool:
    """A full disk and a lock are operational errors too, and must never cost the index."""
    return not isinstance(error, sqlite3.OperationalError) or bool(_DAMAGED_SCHEMA.search(str(error)))


@contextlib.contextmanager
def unreadable_as_damage() -> Iterator[None]:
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
    return LOCK_TIMEOUT_SECONDS if seconds is None else seconds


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


class Records:
    """An index that is read through SQLite alone. What is set is kept only in memory."""

    def __init__(self, index: sqlite3.Connection | None) -> None:
        self._index = index
        self._set: dict[str, bytes] = {}

    @classmethod
    @contextlib.contextmanager
    def of(cls, database: Path) -> Iterator["Records"]:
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
