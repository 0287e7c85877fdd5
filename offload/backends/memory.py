"""A backend that lasts as long as its process, for simulations."""

import os
import threading
from collections.abc import Callable, Collection

from offload.backends import Shelf, T


class MemoryBackend:
    folder = None

    def __init__(self) -> None:
        self._records: dict[str, bytes] = {}
        self._files: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self._tombstone = ""

    def exists(self) -> bool:
        return bool(self._records)

    def remove(self) -> bool:
        found, self._records, self._files = self.exists(), {}, {}
        return found

    def erase(self) -> bool:
        with self._lock:
            self._tombstone = os.urandom(16).hex()
            return self.remove()

    def tombstone(self) -> str:
        return self._tombstone

    def stamp(self) -> bytes | None:
        return None

    def transact(self, work: Callable[[Shelf], T]) -> T:
        with self._lock:
            return work(self)

    def get(self, key: str) -> bytes | None:
        return self._records.get(key)

    def set(self, key: str, value: bytes) -> None:
        self._records[key] = value

    def file_names(self) -> list[str]:
        return list(self._files)

    def read_file(self, name: str, start: int = 0, size: int | None = None) -> bytes | None:
        data = self._files.get(name)
        return None if data is None else data[start:][:size]

    def write_file(self, name: str, data: bytes) -> None:
        self._files[name] = data

    def delete_files(self, names: Collection[str]) -> None:
        for name in names:
            del self._files[name]
