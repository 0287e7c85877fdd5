"""Looking at an HTTP response's body while its owner reads it, at the owner's pace.

The tap is the response's own `iter_bytes`, which every way of reading a body goes through. Its `stream` would not do:
that is still compressed, and the Anthropic SDK keeps its tracing there. A snapshot is learnt before the chunk that
completes it is handed on, so it is known by the time that the caller can act on it.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import Any

from stubble.formats.plain import Json
from stubble.formats.streams import Reader
from stubble.threads import in_thread

Learn = Callable[[Iterable[Json]], None]


def watch(response: Any, reader: Reader, learn: Learn) -> None:
    """`response` is of httpx2, or of httpx, which the OpenAI SDK also takes."""

    def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        del response.iter_bytes
        try:
            for chunk in response.iter_bytes(chunk_size):
                learn(reader.feed(chunk))
                yield chunk
        except Exception:  # A stream that breaks off is billed too.
            learn(reader.finish())
            raise
        learn(reader.finish())

    if response.is_closed:
        _learn_whole(response.content, reader, learn)
    else:
        response.iter_bytes = iter_bytes


async def awatch(response: Any, reader: Reader, learn: Learn) -> None:
    async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        del response.aiter_bytes
        try:
            async with aclosing(response.aiter_bytes(chunk_size)) as chunks:
                async for chunk in chunks:
                    if snapshots := reader.feed(chunk):
                        await in_thread(learn, snapshots)
                    yield chunk
        except Exception:  # A stream that breaks off is billed too.
            await in_thread(learn, reader.finish())
            raise
        await in_thread(lambda: learn(reader.finish()))

    if response.is_closed:
        await in_thread(_learn_whole, response.content, reader, learn)
    else:
        response.aiter_bytes = aiter_bytes


def _learn_whole(body: bytes, reader: Reader, learn: Learn) -> None:
    learn([*reader.feed(body), *reader.finish()])
