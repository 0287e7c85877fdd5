"""The base of each framework's integration, with the pages and usage that cross between the two."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from masking import Describe
from stubble.config import Config
from stubble.conversation import Conversation
from stubble.errors import ConfigError
from stubble.formats.plain import Json
from stubble.integrations.pool import Pool
from stubble.summarizers import AnthropicCompaction, Summarize


class FrameworkIntegration:
    """A `summarizer` opts in to compaction, and `stubs` maps a tool's name or pattern to the fields of its stubs."""

    def __init__(
        self,
        config: Config | None = None,
        *,
        summarizer: Summarize | None = None,
        stubs: Mapping[str, Describe] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if isinstance(summarizer, AnthropicCompaction):
            raise ConfigError(
                "AnthropicCompaction needs the exact request, which a framework writes only later. "
                "Give a function as the summariser."
            )
        self._pool = Pool(config, summarizer=summarizer, stubs=stubs, clock=clock)

    def conversation(self, conversation_id: str) -> Conversation:
        """For its log, and to read its outputs."""
        return self._pool.conversation(conversation_id)


class Page(NamedTuple):
    """The answer to a call of the retrieval tool. `images` are data URLs."""

    text: str
    images: list[str]


def read_page(conversation: Conversation, arguments: Any) -> Page:
    content = conversation.read_output_content(arguments, "openai-responses")
    if isinstance(content, str):
        return Page(content, [])
    return Page(content[0]["text"], [part["image_url"] for part in content[1:]])


def response_with(
    *, prompt: int, cache_read: int, cache_write: int, output: int, details: Mapping[str, Any], used_server_tool: bool
) -> Json:
    """A framework's usage as `observe` reads it. `details` are the fields that it kept of the provider's response."""
    return {
        "usage": {
            "input_tokens": prompt - cache_read - cache_write,
            "cache_read_input_tokens": cache_read,
            "cache_creation_input_tokens": cache_write,
            "output_tokens": output,
        },
        "content": [{"type": "server_tool_use"}] if used_server_tool else [],
        "input_transformations": details.get("input_transformations"),
        "context_management": details.get("context_management"),
    }
