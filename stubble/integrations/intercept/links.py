"""Stored links from a response's id to its conversation.

A request that continues a response on the server names only that response, so stubble records whose it was. Also, an id
that is derived from the messages changes during the first turns. Once a conversation has edits to remember, its id is
pinned here, since a new id would start a new ledger.
"""

import logging
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from offload import StorageError, Store
from offload.backends import Shared
from offload.text import from_bytes, to_bytes
from stubble.config import Config
from stubble.formats.plain import digest
from stubble.ledger.ledger import Ledger
from stubble.ledger.tombstones import stays_erased
from stubble.pipeline.pipeline import ledger_in
from stubble.stores import backend_of, directory_of, store_of
from stubble.threads import fork_safe_lock

logger = logging.getLogger("stubble")

STORE_PREFIX = "stubble-links-"
_KEPT_IN_MEMORY = 4096
# One store for each first digit of a key, so that workers seldom wait for each other.
_SHARDS = 16


class Links:
    """Each period of `max_age_days` writes to new stores, so old links expire as an idle conversation does."""

    def __init__(self, config: Config, clock: Callable[[], float]) -> None:
        self._config, self._clock = config, clock
        self._period_seconds = directory_of(config).max_age_seconds
        self._store_named = lru_cache(2 * _SHARDS)(partial(store_of, config))
        self._recent: OrderedDict[str, str] = OrderedDict()
        self._lock = fork_safe_lock()

    def add(self, response_id: str, conversation_id: str) -> None:
        self._link(digest(response_id), conversation_id)

    def conversation_id(self, response_id: str) -> str:
        """A response that stubble has not seen starts a conversation of its own."""
        key = digest(response_id)
        return self._linked(key) or key

    def pin(self, conversation_id: str) -> None:
        self._link(digest("pin", conversation_id), conversation_id)

    def is_pinned(self, conversation_id: str) -> bool:
        """Asking renews the pin, so that it lasts as long as the conversation is in use."""
        if not self._linked(digest("pin", conversation_id)):
            return False
        self.pin(conversation_id)
        return True

    def is_stored(self, conversation_id: str) -> bool:
        return Ledger(store_of(self._config, conversation_id)).is_stored()

    def predates_search(self, conversation_id: str) -> bool:
        return ledger_in(store_of(self._config, conversation_id)).state.predates_search

    def set_notice(self, opening: str, *, was_given: bool) -> None:
        self._set(digest("notice", opening), str(was_given))

    def had_notice(self, opening: str) -> bool:
        """Whether the last conversation to open this way was given the notice, under whatever id it had then."""
        return self._get(digest("notice", opening)) == str(True)

    def _link(self, key: str, conversation_id: str) -> None:
        """The response to a request may arrive after its conversation was erased."""
        if self._stays_erased(conversation_id):
            return
        self._set(key, conversation_id)
        if self._stays_erased(conversation_id):  # That happened just now, and may have missed this link.
            backend = self._store(key).backend
            assert isinstance(backend, Shared)
            with suppress(StorageError):
                backend.scrub(lambda stored_key, value: stored_key == key)

    def _linked(self, key: str) -> str | None:
        """This process may remember a link that another has erased."""
        conversation_id = self._get(key)
        if conversation_id and self._stays_erased(conversation_id):
            return None
        return conversation_id

    def _stays_erased(self, conversation_id: str) -> bool:
        return stays_erased(backend_of(self._config, conversation_id))

    def _set(self, key: str, conversation_id: str) -> None:
        with self._lock:
            self._recent[key] = conversation_id
            self._recent.move_to_end(key)
            if len(self._recent) > _KEPT_IN_MEMORY:
                self._recent.popitem(last=False)
        try:
            # Mode "off" stores nothing, except to keep within reach what was stored before it was switched off.
            if self._config.mode == "off" and not store_of(self._config, conversation_id).backend.exists():
                return
            self._store(key).transact(lambda shelf, epoch: shelf.set(key, to_bytes(conversation_id)))
        except StorageError as error:
            logger.warning("Only this process will know what belongs to conversation %s. %s", conversation_id, error)

    def _get(self, key: str) -> str | None:
        return self._recent.get(key) or self._stored(key, periods_ago=0) or self._stored(key, periods_ago=1)

    def _stored(self, key: str, periods_ago: int) -> str | None:
        store = self._store(key, periods_ago)
        try:
            if not store.backend.exists():  # A transaction would create it.
                return None
            found = store.transact(lambda shelf, epoch: shelf.get(key))
        except StorageError as error:
            logger.warning("A request could not be traced to its conversation. %s", error)
            return None
        if not found:
            return None
        return from_bytes(found)

    def _store(self, key: str, periods_ago: int = 0) -> Store:
        period = int(self._clock() // self._period_seconds) - periods_ago
        return self._store_named(f"{STORE_PREFIX}{period}-{key[0]}")
