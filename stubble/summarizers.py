"""The two ways to get a summary: any callable, or Anthropic's compaction on demand."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

summarizing: ContextVar["Summaries | None"] = ContextVar("stubble_summarizing", default=None)
"""Set within a summariser. An integration lets such a request through, since it is no part of the conversation."""

callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("stubble_callers_loop", default=None)


@dataclass(frozen=True)
class AnthropicCompaction:
    """Has Anthropic write a signed summary, behind which later thinking stays valid. `client` is sync or async."""

    client: Any

    def create(self, **request: Any) -> Any:
        return self.client.beta.messages.create(**request)


Summarize = Callable[[str, str], str | Awaitable[str]]
"""Takes the instructions and a transcript, and gives the summary."""

Summarizer = Summarize | AnthropicCompaction


@dataclass(frozen=True, eq=False)
class Summaries:
    """Gets one conversation's summaries, and lets go of its `lock` while it waits for one."""

    summarizer: Summarizer
    lock: threading.Lock

    def call(self, function: Callable[..., T | Awaitable[T]], /, *arguments: Any, **keywords: Any) -> T:
        context = copy_context()
        context.run(summarizing.set, self)
        self.lock.release()
        try:
            result = context.run(function, *arguments, **keywords)
            return context.run(_wait_for, result) if inspect.isawaitable(result) else result
        finally:
            self.lock.acquire()


def _wait_for(awaitable: Awaitable[T]) -> T:
    async def wait() -> T:
        return await awaitable

    # An async client belongs to the loop that its owner runs.
    if loop := callers_loop.get():
        return asyncio.run_coroutine_threadsafe(wait(), loop).result()
    with ThreadPoolExecutor(1) as own_thread:
        return own_thread.submit(copy_context().run, asyncio.run, wait()).result()
