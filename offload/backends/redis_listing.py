"""Finding the conversations in a Redis store."""

import re

from offload.backends.redis import RedisBackend

_KEY = re.compile(rb"stubble:([0-9a-f]{20})")


def backends_in(url: str, *, max_age_seconds: float) -> dict[str, RedisBackend]:
    """Each conversation's backend, by the hash of its id. The server may hold other applications' keys too."""

    def backend(key: bytes) -> RedisBackend:
        found = RedisBackend(url, "", max_age_seconds=max_age_seconds)
        found._key = key.decode()
        return found

    with backend(b"")._connected() as client:
        matches = map(_KEY.fullmatch, client.scan_iter(match="stubble:*", count=1000))
        return {match[1].decode(): backend(match[0]) for match in matches if match}
