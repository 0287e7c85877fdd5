"""An MCP server that offers `read_output`, for one conversation."""

import logging
import threading
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from offload import Query, StubbleError, tool_definition
from offload.tool_name import TOOL_NAME
from stubble.config import Config
from stubble.conversation import Conversation
from stubble.errors import needs_extra
from stubble.ledger.stored import match_conversation
from stubble.stores import owner_of
from stubble.threads import in_thread

with needs_extra("mcp"):
    from mcp import MCPError, types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

# Claude Code otherwise hides an MCP tool until the model searches for it.
_ALWAYS_LOAD = {"anthropic/alwaysLoad": True}


def retrieval_server(
    conversation_id: str | None = None, config: Config | None = None, *, by_prefix: bool = False
) -> Server[Any]:
    """Without an id, the server binds for good to the conversation that owns the first reference it finds.

    With `by_prefix`, the start of an id is enough.
    """
    reader = _Reader(conversation_id, config or Config(), by_prefix)
    annotations = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        tool = types.Tool(**await in_thread(reader.definition), annotations=annotations, _meta=_ALWAYS_LOAD)
        return types.ListToolsResult(tools=[tool])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name != TOOL_NAME:
            raise MCPError(types.INVALID_PARAMS, f"The only tool here is {TOOL_NAME}.")
        page = await in_thread(reader.read, params.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=page)])

    return Server("stubble", version=version("stubble"), on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class _Reader:
    """It binds to a conversation once it knows which, and keeps that one's search index."""

    def __init__(self, conversation_id: str | None, config: Config, by_prefix: bool) -> None:
        self._typed, self._config = conversation_id, config
        self._conversation: Conversation | None = None
        if conversation_id is not None and not (by_prefix and conversation_id):
            self._conversation = Conversation(conversation_id, config)
        self._binding = threading.Lock()

    def definition(self) -> dict[str, Any]:
        """A conversation that is resumed keeps the one that it began with."""
        with suppress(StubbleError):
            return self._bound({}).retrieval_tool()
        return tool_definition()

    def read(self, arguments: dict[str, Any]) -> str:
        try:
            return self._bound(arguments).read_output(arguments)
        except StubbleError as error:
            return f"[{error}]"

    def _bound(self, arguments: dict[str, Any]) -> Conversation:
        with self._binding:
            if self._conversation:
                return self._conversation
            if self._typed:
                return self._by_prefix(self._typed)
            refs = Query.parse(arguments).refs
            if not refs:
                raise StubbleError("This server does not yet know which conversation to search. Read any ref first.")
            backend = owner_of(refs[0], self._config)
            # Only a hash of the id is stored, and reading needs no more than the backend.
            self._conversation = Conversation(backend.folder.name, self._config, backend=backend)
            return self._conversation

    def _by_prefix(self, typed: str) -> Conversation:
        """It is looked up until it matches in full, since it may be the id of a conversation yet to begin."""
        try:
            found = match_conversation(typed, self._config)
        except StubbleError as error:
            # The message may list other conversations' ids, which are not for the model.
            logging.getLogger("stubble").error("%s", error)
            raise StubbleError("The server cannot tell which conversation to read. Its log says why.") from None
        conversation = Conversation(typed, self._config, backend=found.backend if found else None)
        if found and found.id == typed:
            self._conversation = conversation
        return conversation
