"""One conversation's outputs, capped first in, first out."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, TypeVar, cast

# Not pydantic, which takes longer to import than a command that stores one output may take in all.
import msgspec

from offload.backends import Backend, Shelf, T
from offload.errors import NewerFormat, OutputEvicted, StorageError, UnknownReference
from offload.files import File, Record, ends_file, ends_name, is_pack, pack_file, recover_file, single_file
from offload.output import Output, address, check_size
from offload.queue import Queue
from offload.references import cite, parse_reference
from offload.transcript import TRANSCRIPT_NAME, TranscriptFile

FORMAT_VERSION = 3
DEFAULT_MAX_BYTES = 50_000_000
DEFAULT_MAX_FILES = 100

Model = TypeVar("Model", bound=msgspec.Struct)

# These are called whenever a transaction fails. Most callers go on without the store, so no one else could count it.
ON_FAILURE: list[Callable[[], None]] = []


class _Transactions:
    """A transaction holds files or a connection open, so only so many run at once, however many threads there are."""

    slots: threading.Semaphore

    @classmethod
    def reset(cls) -> None:
        cls.slots = threading.Semaphore(32)


_Transactions.reset()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Transactions.reset)


class _Version(msgspec.Struct):
    version: int


class _Meta(_Version):
    epoch: str


@dataclass(frozen=True)
class Stored:
    """Where an output went. `lines` are its lines in a pack; `whole` is false if the byte cap cut it."""

    ref: str
    path: str | None
    size: int
    lines: tuple[int, int] | None = None
    whole: bool = True

    @property
    def file(self) -> str | None:
        return PurePath(self.path).name if self.path else None


class _OlderShelf:
    """A shelf of an earlier format. The first write raises its version, as an older stubble may misread it."""

    def __init__(self, shelf: Shelf, meta: _Meta) -> None:
        self._shelf = shelf
        self._meta = meta

    def set(self, key: str, value: bytes) -> None:
        if self._meta.version != FORMAT_VERSION:
            self._meta = _Meta(version=FORMAT_VERSION, epoch=self._meta.epoch)
            _save(self._shelf, "meta", self._meta)
        self._shelf.set(key, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shelf, name)


class Store:
    """The outputs whose references are in `lasting` are evicted only after the other old ones."""

    def __init__(
        self, backend: Backend, *, max_bytes: int = DEFAULT_MAX_BYTES, max_files: int = DEFAULT_MAX_FILES
    ) -> None:
        self.backend = backend
        self.max_bytes = max_bytes
        self.max_files = max_files
        self.lasting: set[str] = set()

    def put(self, output: Output, *, spare: Collection[str] = ()) -> Stored:
        """Store an output as its own file. Of one larger than the byte cap, only the two ends are kept.

        `spare` are references that are evicted only when nothing else is left to evict.
        """
        return self.put_all([output], spare=spare)[0]

    def put_all(self, outputs: Iterable[Output], *, spare: Collection[str] = ()) -> list[Stored]:
        """`put` for many outputs in one transaction. If they pass a cap together, the first of them are evicted."""
        files = []
        for output in outputs:
            check_size(output.text)
            files.append(single_file(output))
        fitting = [file for file in files if len(file.data) <= self.max_bytes]

        def work(shelf: Shelf, epoch: str) -> list[Stored]:
            queue = self._queue(shelf)
            whole = iter(self._admit(shelf, queue, fitting, spare) if fitting else ())
            return [
                next(whole) if len(file.data) <= self.max_bytes else self._admit_ends(shelf, queue, file)
                for file in files
            ]

        return self.transact(work) if files else []

    def holds_pack(self, outputs: Sequence[Output]) -> bool:
        return len(pack_file(outputs).data) <= self.max_bytes

    def put_pack(self, outputs: Sequence[Output], *, spare: Collection[str] = ()) -> list[Stored]:
        """Store many outputs as one file, which counts toward the byte cap but not the file cap."""
        if not outputs:
            return []
        file = pack_file(outputs)
        if len(file.data) > self.max_bytes:
            raise StorageError(f"A pack of {len(file.data):,} bytes is over max_bytes ({self.max_bytes:,}).")
        return self._put_files([file], spare)

    def get(self, ref: str) -> Output:
        """Read an output back, checked against its content address."""
        ref = parse_reference(ref)
        copies = self.transact(lambda shelf, epoch: _copies(shelf, ref)) if self.backend.exists() else []
        if not copies:
            raise UnknownReference(f"No output has {cite(ref)} in this conversation. Copy the id after 'ref=' exactly.")
        for record, data in copies:
            if data is not None and address(data) == record.digest:
                return record.output(data)
        changed = any(data is not None for _, data in copies)
        fate = "counts as evicted, because its file was changed" if changed else "was evicted from the store"
        origin = next((record.origin for record, _ in copies if record.origin), "an earlier call")
        raise OutputEvicted(f"{cite(ref)} {fate}. It came from {origin}.")

    def file_names(self) -> list[str]:
        """The files that hold outputs, oldest first. A name always stands for the same content."""

        def work(shelf: Shelf, epoch: str) -> list[str]:
            present = set(shelf.file_names())
            return [name for name in self._queue(shelf).sizes if name in present]

        return self.transact(work) if self.backend.exists() else []

    def outputs_in(self, name: str) -> dict[str, Output]:
        """A file's outputs, by reference. One that was evicted or changed has none."""
        file = self.transact(lambda shelf, epoch: _file(shelf, name))
        if file is None:
            return {}
        return {each.ref: each.output(file.data[each.start : each.start + each.size]) for each in file.records}

    def copy_from(self, other: "Store") -> None:
        """Store all that another store holds, under the same names."""
        names = other.file_names()
        if not names:
            return
        files = other.transact(lambda shelf, epoch: [file for name in names if (file := _file(shelf, name))])
        self._put_files(files)

    def extend_transcript(self, data: bytes) -> None:
        """Add to the transcript, evicting for it if need be. A store without local files keeps none."""
        if not self.backend.folder:
            return
        transcript = TranscriptFile(self.backend.folder, self.max_bytes)
        try:
            reserved = transcript.reserved()
            transcript.append(data)
            needs_room = transcript.reserved() != reserved
        except OSError as error:
            raise StorageError(f"Cannot write {transcript.path}: {error}") from error
        if needs_room:
            self._put_files([])

    def transact(self, work: Callable[[Shelf, str], T]) -> T:
        """Run `work` on a shelf of this format. It also gets the epoch, which changes if the index was lost."""

        def opened(shelf: Shelf) -> T:
            meta = self._open(shelf)
            return work(shelf if meta.version == FORMAT_VERSION else cast(Shelf, _OlderShelf(shelf, meta)), meta.epoch)

        try:
            with _Transactions.slots:
                return self.backend.transact(opened)
        except StorageError:
            for tell in ON_FAILURE:
                tell()
            raise

    def _open(self, shelf: Shelf) -> _Meta:
        meta = _load(shelf, "meta", _Meta)
        if (found := meta or _load(shelf, "meta", _Version)) and found.version > FORMAT_VERSION:
            raise NewerFormat(
                f"The store has format version {found.version}, and this stubble reads up to {FORMAT_VERSION}. "
                "Upgrade stubble, or use another directory."
            )
        if meta is None:
            meta = _Meta(version=FORMAT_VERSION, epoch=os.urandom(16).hex())
            _save(shelf, "meta", meta)
            self._queue(shelf)
        return meta

    def _queue(self, shelf: Shelf) -> Queue:
        queue = _load(shelf, "queue", Queue)
        if queue is None:
            queue = Queue()
            for name in shelf.file_names():
                if file := recover_file(name, shelf.read_file(name) or b""):
                    queue.sizes[name] = len(file.data)
                    for record in file.records:
                        if _load(shelf, _key(record), Record) is None:
                            _save(shelf, _key(record), record)
            _save(shelf, "queue", queue)
        return queue

    def _put_files(self, files: Sequence[File], spare: Collection[str] = ()) -> list[Stored]:
        return self.transact(lambda shelf, epoch: self._admit(shelf, self._queue(shelf), files, spare))

    def _admit(self, shelf: Shelf, queue: Queue, files: Sequence[File], spare: Collection[str] = ()) -> list[Stored]:
        for file in files:
            _register(shelf, queue, file)
        present = set(shelf.file_names())
        spared = {file.name for file in files} | _files_of(shelf, spare)
        max_bytes = self._bytes_beside_transcript(present, queue, spared)
        queue.evict(self.max_files, max_bytes, spared, _files_of(shelf, self.lasting if queue.size > max_bytes else ()))
        present.discard(TRANSCRIPT_NAME)
        kept = {file.name: file.data for file in files if file.name in queue.sizes}
        unwritten = {name: data for name, data in kept.items() if name not in present or shelf.read_file(name) != data}
        # Deleting first, strays included, holds the caps at whatever point a writer is killed.
        shelf.delete_files([name for name in present if name not in queue.sizes or name in unwritten])
        for name, data in unwritten.items():
            shelf.write_file(name, data)
        _save(shelf, "queue", queue)
        folder = self.backend.folder
        return [
            Stored(record.ref, str(folder / file.name) if folder else None, record.size, record.lines, record.whole)
            for file in files
            for record in file.records
        ]

    def _bytes_beside_transcript(self, present: Collection[str], queue: Queue, spared: Collection[str]) -> int:
        """A transcript shares the byte cap. It gives way only to what is being stored now."""
        if TRANSCRIPT_NAME not in present or not self.backend.folder:
            return self.max_bytes
        transcript = TranscriptFile(self.backend.folder, self.max_bytes)
        transcript.shorten_to(self.max_bytes - sum(queue.sizes.get(name, 0) for name in spared))
        return self.max_bytes - transcript.reserved()

    def _admit_ends(self, shelf: Shelf, queue: Queue, file: File) -> Stored:
        """Use only free room, so that nothing is evicted for an output that cannot be kept anyway."""
        others = {name: size for name, size in queue.sizes.items() if name != ends_name(file)}
        free = 0
        if sum(not is_pack(name) for name in others) < self.max_files:
            free = self._bytes_beside_transcript(shelf.file_names(), queue, ()) - sum(others.values())
        ends = ends_file(file, min(free, self.max_bytes // 4))
        if ends.data:
            return self._admit(shelf, queue, [ends])[0]
        (record,) = ends.records
        _save(shelf, _key(record), record)
        return Stored(record.ref, None, 0, whole=False)


def _register(shelf: Shelf, queue: Queue, file: File) -> None:
    queue.sizes.pop(file.name, None)
    queue.sizes[file.name] = len(file.data)
    for record in file.records:
        if any(_collide(shelf, earlier, record) for earlier in _records(shelf, record.ref)):
            raise StorageError(f"{cite(record.ref)} already names other content.")
    for record in file.records:
        _save(shelf, _key(record), record)


def _collide(shelf: Shelf, earlier: Record, record: Record) -> bool:
    """A reference is only the start of an address. A record that its own file contradicts is damage, not a rival."""
    if not (earlier.whole and record.whole) or earlier.digest == record.digest:
        return False
    data = shelf.read_file(earlier.file, earlier.start, earlier.size)
    return data is None or address(data) == earlier.digest


def _key(record: Record) -> str:
    """An output can lie both in a pack and in a file of its own, and either may be evicted first."""
    return f"{'packed' if is_pack(record.file) else 'ref'}:{record.ref}"


def _records(shelf: Shelf, ref: str) -> list[Record]:
    return [record for place in ("packed", "ref") if (record := _load(shelf, f"{place}:{ref}", Record))]


def _files_of(shelf: Shelf, refs: Iterable[str]) -> set[str]:
    return {record.file for ref in refs for record in _records(shelf, ref)}


def _file(shelf: Shelf, name: str) -> File | None:
    """None if it is gone, or no longer matches its address."""
    data = shelf.read_file(name)
    if data is None:
        return None
    if is_pack(name):
        return recover_file(name, data)
    record = _load(shelf, f"ref:{name.removeprefix('ends-').removesuffix('.txt')}", Record)
    if record and record.file == name and record.digest == address(data):
        return File(name, data, (record,))
    return None


def _copies(shelf: Shelf, ref: str) -> list[tuple[Record, bytes | None]]:
    return [(r, shelf.read_file(r.file, r.start, r.size) if r.size else b"") for r in _records(shelf, ref)]


def _load(shelf: Shelf, key: str, model: type[Model]) -> Model | None:
    """A damaged record counts as a missing one."""
    data = shelf.get(key)
    try:
        return None if data is None else msgspec.json.decode(data, type=model)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _save(shelf: Shelf, key: str, value: msgspec.Struct) -> None:
    shelf.set(key, msgspec.json.encode(value))
