"""`stubble mcp`: `read_output` for any MCP host."""

import os
from typing import Annotated

import typer

from stubble.cli.store_options import StoreDirectory, config_for


def mcp(
    conversation: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            envvar="CLAUDE_CODE_SESSION_ID",
            help="The conversation to serve. By default Claude Code's session, else the owner of the first reference.",
        ),
    ] = None,
    directory: StoreDirectory = None,
) -> None:
    """Serve read_output as an MCP server.

    It speaks on standard input and output, and reaches the outputs of one conversation.
    """
    import asyncio

    from stubble.integrations.mcp import retrieval_server, serve_stdio

    is_typed = conversation != os.environ.get("CLAUDE_CODE_SESSION_ID")
    asyncio.run(serve_stdio(retrieval_server(conversation, config_for(directory), by_prefix=is_typed)))
