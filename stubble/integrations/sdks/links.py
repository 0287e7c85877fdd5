"""Which conversation each response came from. A request that continues one on the server names nothing else."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache, partial

from offload import StorageError, Store
from offload.text import from_bytes, to_bytes
from stubble.config import Config
from stubble.formats.plain import digest
from stubble.stores import directory_of, store_of

logger = logging.getLogger("stubble")

_KEPT_IN_MEMORY = 4096
# One store for each first digit of a key, so that workers seldom wait for each other.
_SHARDS = 16


class Links:
    """Each period of `max_age_days` writes to new stores, so old links expire as an idle conversation does."""

    def __init__(self, config: Config, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._period_seconds = directory_of(config).max_age_seconds
        self._store_named = lru_cache(2 * _SHARDS)(partial(store_of, config))
        self._recent: OrderedDict[str, str] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, response_id: str, conversation_id: str) -> None:
        key = digest(response_id)
        with self._lock:
            self._recent[key] = conversation_id
            if len(self._recent) > _KEPT_IN_MEMORY:
                self._recent.popitem(last=False)
        try:
            self._store(key).transact(lambda shelf, epoch: shelf.set(key, to_bytes(conversation_id)))
        except StorageError as error:
            logger.warning("Only this process will know which conversation %s belongs to. %s", response_id, error)

    def conversation_id(self, response_id: str) -> str:
        """A response that stubble has not seen starts a conversation of its own."""
        key = digest(response_id)
        return self._recent.get(key) or self._stored(key, 0) or self._stored(key, 1) or key

    def _stored(self, key: str, periods_ago: int) -> str | None:
        store = self._store(key, periods_ago)
        try:
            found = store.transact(lambda shelf, epoch: shelf.get(key)) if store.backend.exists() else None
        except StorageError as error:
            logger.warning("A response could not be traced to its conversation. %s", error)
            return None
        return from_bytes(found) if found else None

    def _store(self, key: str, periods_ago: int = 0) -> Store:
        period = int(self._clock() // self._period_seconds) - periods_ago
        return self._store_named(f"stubble-links-{period}-{key[0]}")
