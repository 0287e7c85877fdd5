"""The store that the settings ask for."""

from offload import Backend, Directory, FolderBackend, Store
from stubble.config import Config
from stubble.errors import needs_extra

_SECONDS_PER_DAY = 24 * 3600


def directory_of(config: Config) -> Directory:
    return Directory(config.directory, config.max_total_bytes, config.max_age_days * _SECONDS_PER_DAY)


def store_of(config: Config, conversation_id: str, backend: Backend | None = None) -> Store:
    return Store(backend or _backend(config, conversation_id), max_bytes=config.max_bytes, max_files=config.max_files)


def _backend(config: Config, conversation_id: str) -> Backend:
    directory = directory_of(config)
    if not config.redis_url:
        return FolderBackend(directory, directory.folder_of(conversation_id))
    with needs_extra("redis"):
        from offload.backends.redis import RedisBackend
    return RedisBackend(config.redis_url, conversation_id, max_age_seconds=directory.max_age_seconds)
