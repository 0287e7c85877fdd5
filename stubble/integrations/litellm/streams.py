"""Finds out which response a LiteLLM stream belongs to, before its reader can act on that response."""

from collections.abc import Callable
from typing import Any

from stubble.threads import in_thread


def watch(stream: Any, found: Callable[[str], None]) -> None:
    """Call `found` with each new id. The stream stays the same object, since LiteLLM and its users check its type."""
    base: Any = type(stream)
    seen: set[str] = set()

    def new_id(chunk: Any) -> str | None:
        response_id = getattr(getattr(chunk, "response", chunk), "id", None)
        if not isinstance(response_id, str) or response_id in seen:
            return None
        seen.add(response_id)
        return response_id

    def next_chunk(self: Any) -> Any:
        if response_id := new_id(chunk := base.__next__(self)):
            found(response_id)
        return chunk

    async def anext_chunk(self: Any) -> Any:
        if response_id := new_id(chunk := await base.__anext__(self)):
            await in_thread(found, response_id)
        return chunk

    stream.__class__ = type(base.__name__, (base,), {"__next__": next_chunk, "__anext__": anext_chunk})
