"""A backend that several machines share. A conversation is one Redis hash, so that it expires as a whole."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import redis

from offload.backends import Shelf, T
from offload.backends.directory import TOMBSTONE_SECONDS, conversation_key
from offload.backends.patience import count_wait, seconds_left
from offload.errors import StorageError

_KEY = re.compile(rb"stubble:([0-9a-f]{20})")
_FILE = "file:"
_TIMEOUT_SECONDS = 3
_POLL_SECONDS = 0.02
_NUMBERED = re.compile(r"(.*(?:event|call):)(\d+)")
_READ_AHEAD = 100
# A server that stalls is left alone for a while, or every request would wait out the timeout.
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


class _CountingWaits:
    """Mixed into a connection. A server that answers each command slowly never times out, so the waits are added up."""

    def read_response(self: Any, *arguments: Any, **keywords: Any) -> Any:
        # Only a look that finds no answer counts. By the clock, a busy process would blame the server for its delay.
        while seconds_left() is not None and not self.can_read(timeout=_POLL_SECONDS):
            count_wait(_POLL_SECONDS)
            if seconds_left() == 0:
                self.disconnect()
                raise redis.TimeoutError("it has kept this request waiting too long.")
        return super().read_response(*arguments, **keywords)  # type: ignore[misc]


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
    pool = client.connection_pool  # The URL has chosen the class: plain, TLS or a Unix socket.
    pool.connection_class = type(pool.connection_class.__name__, (_CountingWaits, pool.connection_class), {})
    return client


class _HashShelf:
    """Reads from the watched hash, and holds writes back for the transaction's end."""

    def __init__(self, pipeline: Any, key: str) -> None:
        self._pipeline = pipeline
        self._key = key
        self.written: dict[str, bytes] = {}
        self.deleted: list[str] = []
        self._read_ahead: dict[str, bytes | None] = {}

    def get(self, key: str) -> bytes | None:
        if key in self.written:
            return self.written[key]
        if key in self._read_ahead:
            return self._read_ahead[key]
        if not (numbered := _NUMBERED.fullmatch(key)):
            return cast(bytes | None, self._pipeline.hget(self._key, key))
        # These are read in order. With a round trip for each, a long ledger could never be read in time.
        keys = [key, *(f"{numbered[1]}{int(numbered[2]) + step}" for step in range(1, _READ_AHEAD))]
        self._read_ahead = dict(zip(keys, self._pipeline.hmget(self._key, keys), strict=True))
        return self._read_ahead[key]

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
