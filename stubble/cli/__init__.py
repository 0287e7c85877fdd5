"""The command line. Each command is a function in the file of its name."""

import sys

import typer

from offload import StubbleError
from offload.text import printable
from stubble.cli.demo import demo
from stubble.cli.replay import replay
from stubble.cli.tune import tune

app = typer.Typer(
    help="Offload large tool results, mask old ones, stake the prompt cache.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, replay, tune):
    app.command()(command)


def run() -> None:
    try:
        app(prog_name="stubble")
    except (StubbleError, OSError) as error:
        sys.exit(f"stubble: {printable(str(error))}")
