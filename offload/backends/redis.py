"""A backend that several machines share. A conversation is one Redis hash, so that it expires as a whole."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import redis

from offload.backends import Shelf, T
from offload.backends.directory import TOMBSTONE_SECONDS, conversation_key
from offload.errors import StorageError

_KEY = re.compile(rb"stubble:([0-9a-f]{20})")
_FILE = "file:"
_TIMEOUT_SECONDS = 5
# A server that stalls is left alone for a while, or each of a request's transactions would wait out the timeout.
_REST_SECONDS = 20
_resting_until: dict[str, float] = {}


class RedisBackend:
    folder = None

    def __init__(self, url: str, conversation_id: str, *, max_age_seconds: float) -> None:
        self.url = url
        self._key = f"stubble:{conversation_key(conversation_id)}"
        self._max_age_ms = max(1, round(max_age_seconds * 1000))

    def exists(self) -> bool:
        with self._connected() as client:
            return bool(client.exists(self._key))

    def remove(self) -> bool:
        with self._connected() as client:
            return bool(client.delete(self._key))

    def erase(self) -> bool:
        with self._connected() as client, client.pipeline() as transaction:
            transaction.delete(self._key)
            transaction.set(f"{self._key}:erased", os.urandom(16).hex(), ex=TOMBSTONE_SECONDS)
            deleted, _ = transaction.execute()
        return bool(deleted)

    def tombstone(self) -> str:
        with self._connected() as client:
            value: bytes = client.get(f"{self._key}:erased") or b""
        return value.decode()

    def scrub(self, is_unwanted: Callable[[str, bytes], bool]) -> None:
        with self._connected() as client:
            records = client.hscan_iter(self._key, count=1000)
            if keys := [key for key, value in records if is_unwanted(key.decode(), value)]:
                client.hdel(self._key, *keys)

    def stamp(self) -> bytes | None:
        return None

    def transact(self, work: Callable[[Shelf], T]) -> T:
        def attempt(pipeline: Any) -> T:
            shelf = _HashShelf(pipeline, self._key)
            result = work(shelf)
            pipeline.multi()
            if shelf.deleted:
                pipeline.hdel(self._key, *shelf.deleted)
            if shelf.written:
                pipeline.hset(self._key, mapping=shelf.written)
                pipeline.pexpire(self._key, self._max_age_ms)
            return result

        with self._connected() as client:
            result: T = client.transaction(attempt, self._key, value_from_callable=True)
        return result

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        if time.monotonic() < _resting_until.get(self.url, 0):
            raise StorageError("Cannot use the Redis store: it timed out a moment ago.")
        try:
            yield _client(self.url)
        except redis.TimeoutError as error:
            _resting_until[self.url] = time.monotonic() + _REST_SECONDS
            raise StorageError(f"Cannot use the Redis store: {error}") from error
        except redis.RedisError as error:
            raise StorageError(f"Cannot use the Redis store: {error}") from error


def backends_in(url: str, *, max_age_seconds: float) -> dict[str, RedisBackend]:
    """Each conversation's backend, by the hash of its id. The server may hold other applications' keys too."""

    def backend(key: bytes) -> RedisBackend:
        found = RedisBackend(url, "", max_age_seconds=max_age_seconds)
        found._key = key.decode()
        return found

    with backend(b"")._connected() as client:
        matches = map(_KEY.fullmatch, client.scan_iter(match="stubble:*", count=1000))
        return {match[1].decode(): backend(match[0]) for match in matches if match}


@cache
def _client(url: str) -> Any:
    """One connection pool serves all of a process's conversations."""
    try:
        client = redis.Redis.from_url(url, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS)
    except ValueError:
        # The library's message can quote the URL's password.
        raise StorageError("Cannot use the Redis store: its URL is malformed.") from None
    # The URL may be shared with an application that wants text, but outputs are stored and read as exact bytes.
    client.connection_pool.connection_kwargs.update(decode_responses=False, encoding="utf-8")
    return client


class _HashShelf:
    """Reads from the watched hash, and holds writes back for the transaction's end."""

    def __init__(self, pipeline: Any, key: str) -> None:
        self._pipeline = pipeline
        self._key = key
        self.written: dict[str, bytes] = {}
        self.deleted: list[str] = []

    def get(self, key: str) -> bytes | None:
        return self.written[key] if key in self.written else self._pipeline.hget(self._key, key)

    def set(self, key: str, value: bytes) -> None:
        self.written[key] = value

    def file_names(self) -> list[str]:
        fields = (field.decode() for field in self._pipeline.hkeys(self._key))
        return [field.removeprefix(_FILE) for field in fields if field.startswith(_FILE)]

    def read_file(self, name: str, start: int = 0, size: int | None = None) -> bytes | None:
        data = self.get(_FILE + name)
        return None if data is None else data[start:][:size]

    def write_file(self, name: str, data: bytes) -> None:
        self.set(_FILE + name, data)

    def delete_files(self, names: Collection[str]) -> None:
        self.deleted += [_FILE + name for name in names]
