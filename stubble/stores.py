"""Finding a conversation's store, by its id or by a reference that it holds."""

import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from offload import Backend, Directory, FolderBackend, OutputEvicted, StorageError, Store, UnknownReference
from offload.backends import Shared
from offload.backends.directory import (
    SECONDS_PER_DAY,
    conversation_key,
    default_path,
    existing_folder,
    folder_name,
    project_folder,
)
from offload.backends.read_only import ReadOnlyFolder
from offload.references import cite, parse_reference
from stubble.config import Config
from stubble.errors import needs_extra
from stubble.projects import is_installed_store


def directory_of(config: Config) -> Directory:
    return Directory(config.directory, config.max_total_bytes, config.max_age_days * SECONDS_PER_DAY)


def directories_of(config: Config) -> list[Directory]:
    """Every directory that may hold a conversation. New ones go in the first.

    Those that began in the default directory go on there after `stubble install`, and so keep their ledger and cache.
    """
    directory = directory_of(config)
    default = replace(directory, path=default_path())
    if default == directory or not default.path.is_dir() or not is_installed_store(directory.path):
        return [directory]
    try:
        default.create()
    except (OSError, StorageError):  # It is not safe, so nothing in it is this user's.
        return [directory]
    return [directory, default]


def find_folder(config: Config, name: str) -> tuple[Directory, Path] | None:
    """The conversation's folder that has this name, with the directory whose caps it counts toward."""
    for directory in directories_of(config):
        if folder := existing_folder(directory, name):
            return directory, folder
    return None


def all_folders(config: Config) -> list[tuple[Directory, Path]]:
    return [(directory, folder) for directory in directories_of(config) for folder in directory.folders()]


def store_of(config: Config, conversation_id: str, backend: Backend | None = None) -> Store:
    backend = backend or backend_of(config, conversation_id)
    return Store(backend, max_bytes=config.max_bytes, max_files=config.max_files)


def backend_of(config: Config, conversation_id: str, project: str = "") -> Backend:
    """A conversation that has no folder yet gets it in that of the `project`."""
    if not config.redis_url:
        return FolderBackend(*_place(config, conversation_id, project))
    with needs_extra("redis"):
        from offload.backends.redis import RedisBackend
    return RedisBackend(config.redis_url, conversation_id, max_age_seconds=directory_of(config).max_age_seconds)


def _place(config: Config, conversation_id: str, project: str = "") -> tuple[Directory, Path]:
    directory, name = directory_of(config), folder_name(conversation_id)
    return find_folder(config, name) or (directory, project_folder(directory, project) / name)


def backend_to_read(config: Config, conversation_id: str) -> Backend:
    """Reading through this does not count as using the conversation, so it does not put off its expiry."""
    if config.redis_url:
        return backend_of(config, conversation_id)
    return ReadOnlyFolder(*_place(config, conversation_id))


def backends_to_read(config: Config) -> Mapping[str, Backend]:
    """`backend_to_read` for all that the store holds, by the hash of each id."""
    return dict(every_backend(config))


def every_backend(config: Config) -> list[tuple[str, Shared]]:
    """A hash can come twice, if two directories or two projects each have a folder for that id."""
    if not config.redis_url:
        return [(folder.name.removeprefix("c-"), ReadOnlyFolder(each, folder)) for each, folder in all_folders(config)]
    with needs_extra("redis"):
        from offload.backends.redis import backends_in
    return list(backends_in(config.redis_url, max_age_seconds=directory_of(config).max_age_seconds).items())


def is_in_store(backend: Backend, config: Config) -> bool:
    """Whether it lies where the settings say, and is not one of the caller's own."""
    if config.redis_url:
        return getattr(backend, "url", None) == config.redis_url
    parents = backend.folder.absolute().parents[:2] if backend.folder else ()
    return any(directory.path.absolute() in parents for directory in directories_of(config))


def new_page(config: Config, key: str) -> Path:
    """A temporary file for `stubble view`. One in the conversation's own folder would put off its expiry."""
    descriptor, name = tempfile.mkstemp(prefix=f"{_page_prefix(config)}{key}-", suffix=".html")
    os.close(descriptor)
    return Path(name)


def remove_pages(config: Config, keys: Collection[str] = ()) -> None:
    """The pages of these conversations, and of any that the store no longer holds."""
    prefix = _page_prefix(config)
    pages = list(Path(tempfile.gettempdir()).glob(f"{prefix}*.html"))
    if not pages:
        return
    kept = backends_to_read(config).keys() - set(keys)
    for page in pages:
        if page.name.removeprefix(prefix).partition("-")[0] not in kept:
            with suppress(FileNotFoundError, PermissionError):  # The temporary folder has other users' files too.
                page.unlink()


def _page_prefix(config: Config) -> str:
    # Anyone can list these names, so they are not made from the URL of a Redis, which may hold a password.
    store = "redis" if config.redis_url else os.path.realpath(config.directory)
    return f"stubble-view-{conversation_key(store)[:8]}-"


def owner_of(ref: str, config: Config, kind: type[FolderBackend] = FolderBackend) -> FolderBackend:
    """The backend that holds the output. Where several do, the one written to last."""
    ref = parse_reference(ref)
    if config.redis_url:
        raise UnknownReference(f"A Redis store is not searched for {cite(ref)}. Name its owner with --conversation.")
    # Opening a conversation's index counts as using it, and would keep them all from expiring. So files come first.
    likely = (kind(directory, folder) for directory, folder in all_folders(config) if _mentions(folder, ref))
    for backend in sorted(likely, key=lambda backend: backend.folder.stat().st_mtime_ns, reverse=True):
        with suppress(UnknownReference, OutputEvicted):
            Store(backend).get(ref)
            return backend
    raise UnknownReference(f"No conversation in {config.directory} holds {cite(ref)}. It is mistyped, or was evicted.")


def _mentions(folder: Path, ref: str) -> bool:
    if any(folder.glob(f"*{ref}.txt")):
        return True
    try:
        return any(cite(ref).encode() in pack.read_bytes() for pack in folder.glob("pack-*.txt"))
    except FileNotFoundError:  # Evicted by another process just now.
        return False
