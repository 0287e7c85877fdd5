"""The two ways to get a summary: any callable, or Anthropic's compaction on demand."""

import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from stubble.threads import wait_for

T = TypeVar("T")

summarizing: ContextVar["Summaries | None"] = ContextVar("stubble_summarizing", default=None)
"""Set within a summariser. An integration lets such a request through, since it is no part of the conversation."""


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
        """Call a sync or async summariser. Raises `Abandoned` if the coroutine that wants the summary is cancelled."""
        context = copy_context()
        context.run(summarizing.set, self)
        self.lock.release()
        try:
            return context.run(wait_for, partial(function, *arguments, **keywords))
        finally:
            self.lock.acquire()
