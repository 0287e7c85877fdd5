"""Adding an offload to a ledger without loading its records, which takes longer than a hook should."""

import json
from collections.abc import Mapping
from itertools import count

from offload import Store
from offload.backends import Shelf
from offload.text import to_bytes


def has_requests(store: Store) -> bool:
    """Whether a request was prepared in this conversation. Until then its state is that of a new one."""
    state = store.transact(lambda shelf, epoch: shelf.get("state"))
    return state is not None and json.loads(state).get("sent") is not None


def append_event(store: Store, conversation_id: str, event: Mapping[str, object]) -> None:
    """`event` holds fields of `records.Event`. Those that it leaves out take their defaults when it is read."""

    def append(shelf: Shelf, epoch: str) -> None:
        key = next(key for key in map("event:{}".format, count()) if shelf.get(key) is None)
        shelf.set(key, json.dumps(event).encode())
        if shelf.get("id") is None:
            shelf.set("id", to_bytes(conversation_id))

    store.transact(append)
