"""Removing a conversation's files, or some records of an index, while other processes may be using them."""

import contextlib
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

_TRIES_TO_REMOVE = 10
_SECONDS_FOR_A_TRANSACTION = 5


def remove_folder(folder: Path) -> None:
    """A worker may add or evict a file meanwhile, which makes a try fail."""
    for _ in range(_TRIES_TO_REMOVE):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
    shutil.rmtree(folder)


def empty_folder(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            remove_folder(path)
        else:
            path.unlink(missing_ok=True)


def delete_records(database: Path, is_unwanted: Callable[[str, bytes], bool], timeout: float) -> None:
    # Not through diskcache, which writes whenever it opens an index, and so would keep it from ever expiring.
    with contextlib.closing(sqlite3.connect(database, timeout=timeout, isolation_level=None)) as index:
        # The journal that writers keep has old copies of pages. Leaving their mode makes SQLite delete it.
        index.executescript("PRAGMA journal_mode = persist; PRAGMA journal_mode = delete; PRAGMA synchronous = 0")
        rows = index.execute("SELECT key, value FROM Cache WHERE typeof(key) = 'text' AND typeof(value) = 'blob'")
        if keys := [(key,) for key, value in rows if is_unwanted(key, value)]:
            index.execute("BEGIN IMMEDIATE")
            index.executemany("DELETE FROM Cache WHERE key = ?", keys)
            index.execute("COMMIT")
            index.execute("VACUUM")  # Free pages may hold what an earlier release wrote.


@contextlib.contextmanager
def between_transactions(database: Path) -> Iterator[None]:
    """Holds the index's lock if it can. An index that is damaged or stays locked must not prevent an erasure."""
    with contextlib.ExitStack() as stack:
        if os.name != "nt":  # Windows does not rename a folder in which a file is open, ours or a writer's.
            with contextlib.suppress(sqlite3.Error):
                address = f"{database.absolute().as_uri()}?mode=rw"
                index = sqlite3.connect(address, timeout=_SECONDS_FOR_A_TRANSACTION, uri=True)
                stack.callback(index.close)
                index.execute("BEGIN IMMEDIATE")
        yield
