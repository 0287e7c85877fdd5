"""The conversations that one integration serves."""

import time
from collections.abc import Callable, Mapping
from functools import lru_cache

from masking import Describe
from stubble.config import Config
from stubble.conversation import Conversation
from stubble.summarizers import Summarizer


class Pool:
    """Keeps the `size` conversations used last. All that must last is in the store, so dropping one is harmless.

    `stubs` maps a tool's name or pattern to its fields, as `Conversation.register_stub` does.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        summarizer: Summarizer | None = None,
        stubs: Mapping[str, Describe] | None = None,
        clock: Callable[[], float] = time.time,
        size: int = 256,
    ) -> None:
        self.config = config or Config()
        self._summarizer = summarizer
        self._stubs = dict(stubs or {})
        self._clock = clock
        # Two threads that race to open an id may get an object each, which is as safe as two processes.
        self._cached = lru_cache(size)(self._open)

    def conversation(self, conversation_id: str) -> Conversation:
        return self._cached(conversation_id)

    def _open(self, conversation_id: str) -> Conversation:
        conversation = Conversation(conversation_id, self.config, clock=self._clock, summarizer=self._summarizer)
        for tool, describe in self._stubs.items():
            conversation.register_stub(tool, describe)
        return conversation
