"""An MCP server that offers `read_output`, for one conversation."""

import logging
import threading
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
    reader = _reader_for(conversation_id, config or Config(), by_prefix)
    annotations = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    tool = types.Tool(**tool_definition(), annotations=annotations, _meta=_ALWAYS_LOAD)

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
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


def _reader_for(conversation_id: str | None, config: Config, by_prefix: bool) -> "_ByPrefix | _Reader":
    if by_prefix and conversation_id:
        return _ByPrefix(conversation_id, config)
    return _Reader(conversation_id, config)


class _ByPrefix:
    """The id is looked up for each read, since it may be the whole id of a conversation that has yet to begin."""

    def __init__(self, typed: str, config: Config) -> None:
        self._typed, self._config = typed, config

    def read(self, arguments: dict[str, Any]) -> str:
        try:
            found = match_conversation(self._typed, self._config)
        except StubbleError as error:
            # The message may list other conversations' ids, which are not for the model.
            logging.getLogger("stubble").error("%s", error)
            return "[The server cannot tell which conversation to read. Its log says why.]"
        if not found:
            return Conversation(self._typed, self._config).read_output(arguments)
        return Conversation(self._typed, self._config, backend=found.backend).read_output(arguments)


class _Reader:
    def __init__(self, conversation_id: str | None, config: Config) -> None:
        self._config = config
        self._conversation: Conversation | None = None
        if conversation_id is not None:
            self._conversation = Conversation(conversation_id, config)
        self._binding = threading.Lock()

    def read(self, arguments: dict[str, Any]) -> str:
        with self._binding:
            if self._conversation is None:
                try:
                    backend = owner_of(Query.parse(arguments).ref, self._config)
                except StubbleError as error:
                    return f"[{error}]"
                # Only a hash of the id is stored, and reading needs no more than the backend.
                self._conversation = Conversation(backend.folder.name, self._config, backend=backend)
        return self._conversation.read_output(arguments)
