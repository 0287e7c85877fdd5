"""Looking at an HTTP response's body while its owner reads it, at the owner's pace.

The tap is the response's own `iter_bytes`, which every way of reading a body goes through. Its `stream` would not do:
that is still compressed, and the Anthropic SDK keeps its tracing there. A snapshot is learnt before the chunk that
completes it is handed on, so it is known by the time that the caller can act on it.

A stream is billed even if it breaks off or its owner closes it early, so what it had reported by then is learnt too.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import Any

import anyio

from stubble.formats.plain import Json
from stubble.formats.streams import Reader
from stubble.threads import in_thread

Learn = Callable[[Iterable[Json]], None]


def watch(response: Any, reader: Reader, learn: Learn) -> None:
    """`response` is of httpx2, or of httpx, which the OpenAI SDK also takes."""
    is_between_reads = False

    def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        nonlocal is_between_reads
        del response.iter_bytes
        try:
            for chunk in response.iter_bytes(chunk_size):
                learn(reader.feed(chunk))
                is_between_reads = True
                yield chunk
                is_between_reads = False
        finally:
            finish()

    def close() -> None:
        del response.close
        response.close()
        if is_between_reads:  # Otherwise the response has closed itself, and may have one more chunk to give.
            finish()

    def finish() -> None:
        if not _is_being_collected():
            learn(reader.finish())

    if response.is_closed:
        _learn_whole(response.content, reader, learn)
    else:
        response.iter_bytes, response.close = iter_bytes, close


async def awatch(response: Any, reader: Reader, learn: Learn) -> None:
    is_between_reads = False

    async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        nonlocal is_between_reads
        del response.aiter_bytes
        try:
            async with aclosing(response.aiter_bytes(chunk_size)) as chunks:
                async for chunk in chunks:
                    if snapshots := reader.feed(chunk):
                        await in_thread(learn, snapshots)
                    is_between_reads = True
                    yield chunk
                    is_between_reads = False
        finally:
            await finish()

    async def aclose() -> None:
        del response.aclose
        await response.aclose()
        if is_between_reads:
            await finish()

    async def finish() -> None:
        if not _is_being_collected():
            with anyio.CancelScope(shield=True):
                await in_thread(lambda: learn(reader.finish()))

    if response.is_closed:
        await in_thread(_learn_whole, response.content, reader, learn)
    else:
        response.aiter_bytes, response.aclose = aiter_bytes, aclose


def _is_being_collected() -> bool:
    """The garbage collector closes a dropped stream at any time, even while this thread holds the ledger's lock."""
    return isinstance(sys.exception(), GeneratorExit)


def _learn_whole(body: bytes, reader: Reader, learn: Learn) -> None:
    learn([*reader.feed(body), *reader.finish()])
