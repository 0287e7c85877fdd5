"""Where one conversation's records and files live. A backend knows nothing of caps or references."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol, TypeVar, runtime_checkable

T = TypeVar("T")


class Shelf(Protocol):
    """A backend's contents, during one transaction."""

    def get(self, key: str) -> bytes | None: ...

    def set(self, key: str, value: bytes) -> None: ...

    def file_names(self) -> list[str]:
        """Every file that is present, oldest first where the backend can tell."""

    def read_file(self, name: str, start: int = 0, size: int | None = None) -> bytes | None: ...

    def write_file(self, name: str, data: bytes) -> None: ...

    def delete_files(self, names: Collection[str]) -> None: ...


class Backend(Protocol):
    @property
    def folder(self) -> Path | None:
        """Where an agent can open the files, if it can."""

    def exists(self) -> bool: ...

    def remove(self) -> bool:
        """Delete the conversation. False if there was none."""

    def stamp(self) -> bytes | None:
        """A value that changes with every write, where one can be read for much less than a transaction costs."""

    def transact(self, work: Callable[[Shelf], T]) -> T:
        """Run `work` as if alone. It may run more than once. Trouble is raised as `StorageError`."""


@runtime_checkable
class Erasable(Backend, Protocol):
    """A worker refills a store that was lost. A tombstone tells it that this one was removed on purpose."""

    def erase(self) -> bool:
        """`remove`, and leave a tombstone in the same instant. No worker can then see it and still read the rest."""

    def tombstone(self) -> str:
        """A value that is new with each erasure, or "" if there was none."""


@runtime_checkable
class Shared(Erasable, Protocol):
    """One of the many that a directory or a server holds."""

    def scrub(self, is_unwanted: Callable[[str, bytes], bool]) -> None:
        """Delete records by their key and value, and leave no copy of them."""
