"""The two ways to get a summary: any callable, or Anthropic's compaction on demand."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

from stubble.formats.plain import Json, plain

T = TypeVar("T")

summarizing: ContextVar[bool] = ContextVar("stubble_summarizing", default=False)
"""True within a summariser. An integration lets such a request through, since it is no part of the conversation."""

callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("stubble_callers_loop", default=None)


@dataclass(frozen=True)
class AnthropicCompaction:
    """Has Anthropic write a signed summary, behind which later thinking stays valid. `client` is sync or async."""

    client: Any

    def __call__(self, request: Json) -> Json:
        response: Json = plain(call(self.client.beta.messages.create, **request))
        return response


Summarize = Callable[[str, str], str | Awaitable[str]]
"""Takes the instructions and a transcript, and gives the summary."""

Summarizer = Summarize | AnthropicCompaction


def call(function: Callable[..., T | Awaitable[T]], /, *arguments: Any, **keywords: Any) -> T:
    """Call a sync or an async function from a step, and wait for it."""
    context = copy_context()
    context.run(summarizing.set, True)
    result = context.run(function, *arguments, **keywords)
    if not inspect.isawaitable(result):
        return result

    async def wait() -> T:
        return await result

    # An async client belongs to the loop that its owner runs.
    if loop := callers_loop.get():
        return context.run(asyncio.run_coroutine_threadsafe, wait(), loop).result()
    with ThreadPoolExecutor(1) as own_thread:
        return own_thread.submit(context.run, asyncio.run, wait()).result()
