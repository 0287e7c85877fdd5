"""The command line. Each command is a function in the file of its name."""

import io
import sys
from typing import Annotated

import typer

from offload import StubbleError
from offload.text import printable
from stubble.cli.clean import clean
from stubble.cli.demo import demo
from stubble.cli.doctor import doctor
from stubble.cli.hook import hook, hook_settings
from stubble.cli.install import install, uninstall
from stubble.cli.listing import list_conversations
from stubble.cli.log import log
from stubble.cli.mcp import mcp
from stubble.cli.proxy import proxy
from stubble.cli.replay import replay
from stubble.cli.run import run_client
from stubble.cli.savings import savings
from stubble.cli.show import show
from stubble.cli.status import status
from stubble.cli.tune import tune
from stubble.cli.view import view

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("run", context_settings={"allow_interspersed_args": False})(run_client)
app.command()(status)
app.command()(install)
app.command()(uninstall)
app.command()(doctor)
app.command("list")(list_conversations)
for command in (savings, proxy, demo, replay, tune, show, log, view, clean, hook, hook_settings, mcp):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stubble {version('stubble')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Keep an AI agent's prompts small and cached, by moving large and old tool output to files."""


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # With each line flushed, a closed pipe fails inside the command, where typer ends quietly, and not at exit.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(prog_name="stubble")
    except (StubbleError, OSError) as error:
        sys.exit(f"stubble: {printable(str(error))}")
