"""`stubble hook` for Claude Code, and `stubble hook-settings`, which prints what installs it."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from offload import StubbleError
from stubble.cli.store_options import StoreDirectory, config_for
from stubble.integrations.claude_code.shapes import RETRIEVAL_TOOL, TOOL_MATCHER

Mcp = Annotated[bool, typer.Option("--mcp", help="Previews name read_output, from `stubble mcp`, and not a file.")]


def hook(mcp: Mcp = False, directory: StoreDirectory = None) -> None:
    """Offload large results in Claude Code.

    This is its PostToolUse command, and hook-settings prints how to install it. To mask as well, use `stubble run`.
    """
    # `stubble.__main__` answers every event itself. This command is here for its help, and for a person at a terminal.
    raise StubbleError("This command reads an event from Claude Code. To install it, run: stubble hook-settings")


def hook_settings(mcp: Mcp = False, directory: StoreDirectory = None) -> None:
    """Print the Claude Code settings that install the hook."""
    from stubble.integrations.claude_code import OffloadHook

    config = config_for(directory)
    if config.retrieval == "tool" or config.redis_url:  # Previews then name no file that the model could open.
        mcp = True
    options = []
    if directory:
        options = ["--directory", str(config.directory.absolute())]
    if mcp:
        command = own_command("hook", *options, "--mcp")
        permission = RETRIEVAL_TOOL
    else:
        command = own_command("hook", *options)
        permission = OffloadHook(config).read_permission
    settings = {
        "hooks": {"PostToolUse": [{"matcher": TOOL_MATCHER, "hooks": [{"type": "command", "command": command}]}]},
        "permissions": {"allow": [permission]},
    }
    print(json.dumps(settings, indent=2))
    typer.echo("Merge this into .claude/settings.local.json, or ~/.claude/settings.json for every project.", err=True)
    if mcp:
        typer.echo(f"Then add the server: claude mcp add stubble -- {own_command('mcp', *options)}", err=True)
    typer.echo("The hook only offloads. To mask history as well, start Claude Code with: stubble run claude", err=True)


def own_command(*arguments: str) -> str:
    """By its full path, since Claude Code may run without this environment on its PATH."""
    script = Path(sys.argv[0]).absolute()
    if script.stem == "stubble":
        return shlex.join([str(script), *arguments])
    # -P keeps a project's own modules from standing in for stubble's.
    return shlex.join([sys.executable, "-P", "-m", "stubble", *arguments])
