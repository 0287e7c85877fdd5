"""Finding a conversation's store, by its id or by a reference that it holds."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from offload import Backend, Directory, FolderBackend, OutputEvicted, Store, UnknownReference
from offload.backends.directory import SECONDS_PER_DAY
from offload.backends.read_only import ReadOnlyFolder
from offload.references import cite, parse_reference
from stubble.config import Config
from stubble.errors import needs_extra


def directory_of(config: Config) -> Directory:
    return Directory(config.directory, config.max_total_bytes, config.max_age_days * SECONDS_PER_DAY)


def store_of(config: Config, conversation_id: str, backend: Backend | None = None) -> Store:
    return Store(backend or _backend(config, conversation_id), max_bytes=config.max_bytes, max_files=config.max_files)


def _backend(config: Config, conversation_id: str) -> Backend:
    directory = directory_of(config)
    if not config.redis_url:
        return FolderBackend(directory, directory.folder_of(conversation_id))
    with needs_extra("redis"):
        from offload.backends.redis import RedisBackend
    return RedisBackend(config.redis_url, conversation_id, max_age_seconds=directory.max_age_seconds)


def backend_to_read(config: Config, conversation_id: str) -> Backend:
    """Reading through this does not count as using the conversation, so it does not put off its expiry."""
    if config.redis_url:
        return _backend(config, conversation_id)
    directory = directory_of(config)
    return ReadOnlyFolder(directory, directory.folder_of(conversation_id))


def backends_to_read(config: Config) -> Mapping[str, Backend]:
    """`backend_to_read` for all that the store holds, by the hash of each id."""
    directory = directory_of(config)
    if not config.redis_url:
        return {folder.name.removeprefix("c-"): ReadOnlyFolder(directory, folder) for folder in directory.folders()}
    with needs_extra("redis"):
        from offload.backends.redis import backends_in
    return backends_in(config.redis_url, max_age_seconds=directory.max_age_seconds)


def owner_of(ref: str, config: Config, kind: type[FolderBackend] = FolderBackend) -> FolderBackend:
    """The backend that holds the output. Where several do, the one written to last."""
    ref, directory = parse_reference(ref), directory_of(config)
    if config.redis_url:
        raise UnknownReference(f"A Redis store is not searched for {cite(ref)}. Name its owner with --conversation.")
    # Opening a conversation's index counts as using it, and would keep them all from expiring. So files come first.
    likely = (folder for folder in directory.folders() if _mentions(folder, ref))
    for folder in sorted(likely, key=lambda folder: folder.stat().st_mtime_ns, reverse=True):
        with suppress(UnknownReference, OutputEvicted):
            backend = kind(directory, folder)
            Store(backend).get(ref)
            return backend
    raise UnknownReference(f"No conversation in {directory.path} holds {cite(ref)}. It is mistyped, or was evicted.")


def _mentions(folder: Path, ref: str) -> bool:
    if any(folder.glob(f"*{ref}.txt")):
        return True
    try:
        return any(cite(ref).encode() in pack.read_bytes() for pack in folder.glob("pack-*.txt"))
    except FileNotFoundError:  # Evicted by another process just now.
        return False
