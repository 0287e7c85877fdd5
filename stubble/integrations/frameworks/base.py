"""The base class of each framework's integration."""

import time
from collections.abc import Callable, Mapping

from masking import Describe
from stubble.catalog.catalog import Catalog
from stubble.config import Config
from stubble.conversation import Conversation
from stubble.errors import ConfigError
from stubble.integrations.pool import OnReport, Pool
from stubble.summarizers import AnthropicCompaction, Summarize


class FrameworkIntegration:
    """Takes fewer arguments than `PoolArguments`: no `size`, and only a function as the summariser."""

    def __init__(
        self,
        config: Config | None = None,
        *,
        on_report: OnReport | None = None,
        summarizer: Summarize | None = None,
        stubs: Mapping[str, Describe] | None = None,
        catalog: Catalog | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if isinstance(summarizer, AnthropicCompaction):
            raise ConfigError(
                "AnthropicCompaction needs the exact request, which a framework writes only later. "
                "Give a function as the summariser."
            )
        self._pool = Pool(config, on_report=on_report, summarizer=summarizer, stubs=stubs, catalog=catalog, clock=clock)

    def conversation(self, conversation_id: str) -> Conversation:
        """For its log, and to read its outputs."""
        return self._pool.conversation(conversation_id)
