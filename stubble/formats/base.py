"""What a wire format has to provide."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from cachestake import Adapter
from stubble.formats.anthropic_context import ServerContext
from stubble.formats.neutral import Changes, Envelope, Message, Role, Usage
from stubble.formats.plain import Json
from stubble.formats.streams import Reader
from stubble.models import ModelFacts


class Format(Protocol):
    """Reads and writes one provider's requests. No method changes its arguments."""

    stored_name: str  # It is part of keys in the ledger, so it must never change.
    stream_reader: type[Reader]
    server_context: ServerContext | None = None
    max_request_bytes: int | None = None
    reads_input_before_compaction: bool = False  # Whether the user's messages ahead of a summary still count.

    def envelope(self, request: Mapping[str, Any]) -> Envelope: ...

    def read(self, message: Json) -> Message: ...

    def rewrite(self, message: Json, changes: Changes) -> Json | None:
        """Apply changes, keyed by the block indices that `read` gave. None if nothing is left of the message."""

    def text_message(self, role: Role, text: str) -> Json: ...

    def without_foreign_markers(self, message: Json, facts: ModelFacts) -> Json:
        """A history that was prepared for one model may be sent on to another, which rejects its markers."""
        return message

    def assemble(self, request: Mapping[str, Any], messages: list[Json], facts: ModelFacts, cache_key: str) -> Json:
        """The request with these messages. `cache_key` is empty when the cache is left to the caller."""

    def dropping_thinking(self, request: Json) -> Json:
        """The request, asking the provider to drop thinking that an edit made invalid."""
        return request

    def adapter(self, facts: ModelFacts) -> Adapter | None:
        """None where the model takes no markers."""

    def tool(self, definition: Json) -> Json:
        """A tool's definition, from its name, description and `input_schema`."""

    def result_content(self, text: str, images: Sequence[str]) -> Any:
        """The content of a result, with the images if the format's results can hold them."""

    def usage(self, response: Json) -> Usage | None:
        """None if the response is not of this format."""
