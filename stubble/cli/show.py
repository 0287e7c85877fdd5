"""`stubble show`: reading a stored output back."""

import sys
from typing import Annotated

import typer

from offload import Backend, Output, OutputEvicted, PageSize, Query, Store, answer
from offload.text import printable, to_bytes
from stubble.cli.store_options import StoreDirectory, config_for


def show(
    ref: Annotated[str, typer.Argument(metavar="REF", help="The id after ref= in a stub or preview.")],
    lines: Annotated[str | None, typer.Option(metavar="RANGE", help="Lines to show or search: 120-180, 120-.")] = None,
    grep: Annotated[str | None, typer.Option(metavar="REGEX", help="Search for a regular expression.")] = None,
    context: Annotated[int | None, typer.Option(metavar="N", help="Lines to show around each match.")] = None,
    offset: Annotated[int | None, typer.Option(metavar="N", help="The character to start from.")] = None,
    query: Annotated[str | None, typer.Option(metavar="JMESPATH", help="Select part of a JSON output.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Write the whole original, exact in a pipe or file.")] = False,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Look only in this conversation.")] = None,
    directory: StoreDirectory = None,
) -> None:
    """Print a stored output.

    Gives one page, as read_output does, or with --raw the whole original.
    """
    from offload.backends.read_only import ReadOnlyFolder
    from stubble.ledger.stored import match_conversation
    from stubble.stores import backend_to_read, owner_of

    selection = {"lines": lines, "grep": grep, "context": context, "offset": offset, "query": query}
    if raw and any(value is not None for value in selection.values()):
        raise typer.BadParameter("it writes the whole output, so no part can be selected.", param_hint="--raw")
    config = config_for(directory)
    backend: Backend
    if conversation is None:
        backend = owner_of(ref, config, ReadOnlyFolder)
    elif found := match_conversation(conversation, config):
        backend = found.backend
    else:
        backend = backend_to_read(config, conversation)
    output = Store(backend).get(ref)
    if raw:
        _write_original(output)
    else:
        print(printable(answer(output, Query.parse({"ref": ref, **selection}), PageSize())))


def _write_original(output: Output) -> None:
    if not output.whole:
        raise OutputEvicted(f"Only the ends of {output.origin} were kept. Leave out --raw to read them.")
    if sys.stdout.isatty():  # A tool's output must not be able to steer the terminal.
        typer.echo(printable(output.content), nl=False)
    else:
        typer.echo(to_bytes(output.content), nl=False)
