"""Where one conversation's records and files live. A backend knows nothing of caps or references."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol, TypeVar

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
