"""The conversations that one integration serves."""

import logging
import time
from collections.abc import Callable, Mapping
from functools import lru_cache

from masking import Describe
from stubble.catalog.catalog import Catalog
from stubble.config import Config
from stubble.conversation import Conversation
from stubble.report import Report
from stubble.summarizers import Summarizer

logger = logging.getLogger("stubble")

OnReport = Callable[[str, Report], object]


class Pool:
    """Keeps the `size` conversations used last. All that must last is in the store, so dropping one is harmless.

    `stubs` maps a tool's name or pattern to its fields, as `Conversation.register_stub` does. `on_report` is called
    with a conversation's id and the report of each request that was prepared for it. Every conversation draws on
    the `catalog`.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        on_report: OnReport | None = None,
        summarizer: Summarizer | None = None,
        stubs: Mapping[str, Describe] | None = None,
        catalog: Catalog | None = None,
        clock: Callable[[], float] = time.time,
        size: int = 256,
    ) -> None:
        self.config = config or Config()
        self.catalog = catalog
        self.clock = clock
        self._on_report = on_report
        self._summarizer = summarizer
        self._stubs = dict(stubs or {})
        # Two threads that race to open an id may get an object each, which is as safe as two processes.
        self._cached = lru_cache(size)(self._open)

    def conversation(self, conversation_id: str, *, parent: str | None = None) -> Conversation:
        """`parent` is the id of the conversation that started this one, if this one is a sub-agent's."""
        return self._cached(conversation_id, parent)

    def report(self, conversation_id: str, report: Report) -> None:
        """An integration calls this after each `prepare`. A callback that raises must not cost the agent its call."""
        if self._on_report is not None:
            try:
                self._on_report(conversation_id, report)
            except Exception:
                logger.warning("on_report raised an error. The request is sent all the same.", exc_info=True)

    def _open(self, conversation_id: str, parent: str | None) -> Conversation:
        conversation = Conversation(
            conversation_id,
            self.config,
            clock=self.clock,
            summarizer=self._summarizer,
            parent=parent,
            catalog=self.catalog,
        )
        for tool, describe in self._stubs.items():
            conversation.register_stub(tool, describe)
        return conversation
