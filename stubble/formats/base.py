"""What a wire format has to provide."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from cachestake import Adapter, unmarked
from stubble.formats.anthropic_context import ServerContext
from stubble.formats.neutral import Changes, Envelope, Message, Role, Usage
from stubble.formats.plain import Json, plain
from stubble.formats.streams import Reader
from stubble.models import ModelFacts

# Where Anthropic, OpenAI, Bedrock, MCP and Gemini keep a tool's schema.
SCHEMA_FIELDS = ("input_schema", "parameters", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


class Format(Protocol):
    """Reads and writes one provider's requests. No method changes its arguments."""

    stored_name: str  # It is part of keys in the ledger, so it must never change.
    stream_reader: type[Reader]
    server_context: ServerContext | None = None
    max_request_bytes: int | None = None
    reads_input_before_compaction: bool = False  # Whether the user's messages ahead of a summary still count.
    alternates_strictly: bool = False  # Whether even a message of results must not be followed by one of the user.
    results_hold_media: bool = True  # Whether a result can hold images and documents.
    pdf_page_tokens: int | None = None  # Set where each page costs the same, whatever its text.
    roles_in_any_order: tuple[Role, ...] = ()  # Messages of these roles are valid wherever they stand.

    def envelope(self, request: Mapping[str, Any]) -> Envelope: ...

    def read(self, message: Json) -> Message: ...

    def rewrite(self, message: Json, changes: Changes) -> Json | None:
        """Apply changes, keyed by the block indices that `read` gave. None if nothing is left of the message."""

    def text_message(self, role: Role, text: str) -> Json: ...

    def with_instructions(self, request: Mapping[str, Any], text: str) -> Json:
        """The request with the text after its system prompt."""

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

    def result_content(self, text: str, media: Sequence[str]) -> Any:
        """The content of a result. `media` are data URLs of images and PDFs, for a format whose results hold those."""

    def usage(self, response: Json) -> Usage | None:
        """None if the response is not of this format."""

    # The rest is how the provider spells what a catalog adds to a request.

    def with_text(self, message: Json, text: str) -> Json:
        """The text joins the message, since some providers refuse two messages of the user in a row."""

    def with_answer(self, message: Json, index: int, text: str, loads: Sequence[str]) -> Json:
        """Make the result at this block index a success that says `text`. It is to load the tools in `loads`."""

    def with_tools(self, request: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json: ...

    def tool_choice(self, request: Mapping[str, Any]) -> Any: ...

    def tool_as_given(self, given: Mapping[str, Any], neutral: Json) -> Json:
        """`tool(neutral)`, unless `given` was written for this provider. It then keeps its fields, such as `strict`."""
        written = self.tool(neutral)
        if written.keys() - {"description", "strict"} <= given.keys():
            return unmarked(dict(given))
        return written

    def takes_tools(self, envelope: Envelope) -> bool:
        """Whether this request may list tools."""
        return True

    def loads_tools_late(self, facts: ModelFacts) -> bool:
        """Whether a tool can arrive in mid-conversation without changing the prefix. If so, the next three say how."""
        return False

    def declared_ahead(self, tools: Sequence[Json]) -> list[Json]:
        """What the request's list must hold for these tools to be loaded later."""
        return []

    def loading_messages(self, tools: Sequence[Json]) -> list[Json]:
        """What must follow the results of a search to load these tools."""
        return []

    def tools_loaded_by(self, message: Json) -> list[str]:
        return []


def with_tool_list(holder: Mapping[str, Any], removed: Collection[str], added: Sequence[Json]) -> Json:
    """`Format.with_tools` for a plain list under "tools". Providers refuse an empty one, so that is left out."""
    changed = {name: value for name, value in holder.items() if name != "tools"}
    kept = [tool for tool in plain(holder.get("tools") or []) if name_of_tool(tool) not in removed]
    if kept or added:
        changed["tools"] = [*kept, *added]
    return changed


def name_of_tool(tool: Json) -> str:
    return str(fields_of_tool(tool).get("name"))


def fields_of_tool(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """Chat Completions and Bedrock keep a tool's name, description and schema one level down."""
    fields = tool.get("function") or tool.get("toolSpec")
    return fields if isinstance(fields, Mapping) else tool
