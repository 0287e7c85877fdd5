"""A prompt cache. Each provider says where it looks and where it writes."""

from collections.abc import Callable, Iterable, Mapping

from tests.fakes.prompt import Piece, extend

SECONDS = {"5m": 300, "30m": 1_800, "1h": 3_600, "12h": 43_200, "24h": 86_400}


class PromptCache:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._entries: dict[str, tuple[float, int]] = {}  # When it was last used, and how long it lasts.

    def use(
        self,
        pieces: list[Piece],
        *,
        lookups: Iterable[int],
        writes: Mapping[int, str],
        minimum: int,
        scope: str,
        message_scope: str = "",
    ) -> tuple[int, dict[str, int]]:
        """The tokens read, and those written by TTL. A new `message_scope` spares the tools and the system prompt."""
        keys, sizes, key, size = [], [], scope, 0
        for piece in pieces:
            key = extend(key, piece.digest + message_scope if piece.in_messages else piece.digest)
            size += piece.tokens
            keys.append(key)
            sizes.append(size)

        now, read = self._clock(), 0
        for index in lookups:
            used, lifetime = self._entries.get(keys[index], (now, 0))
            if now < used + lifetime:
                self._entries[keys[index]] = (now, lifetime)
                read = max(read, sizes[index])

        written: dict[str, int] = {}
        covered = read
        for index, ttl in sorted(writes.items()):
            if sizes[index] < minimum:
                continue
            if self._entries.get(keys[index], (None, 0))[0] != now:
                self._entries[keys[index]] = (now, SECONDS[ttl])
            if sizes[index] > covered:
                written[ttl] = written.get(ttl, 0) + sizes[index] - covered
                covered = sizes[index]
        return read, written
