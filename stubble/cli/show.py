"""`stubble show`: reading a stored output back."""

import sys
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from offload import Backend, Output, OutputEvicted, Query, Store, StubbleError
from offload.text import printable, to_bytes
from stubble.cli.store_options import StoreDirectory, config_for

if TYPE_CHECKING:
    from stubble.config import Config


def show(
    ref: Annotated[list[str] | None, typer.Argument(metavar="REF", help="The ids after ref= in stubs.")] = None,
    lines: Annotated[str | None, typer.Option(metavar="RANGE", help="Lines to show or search: 120-180, 120-.")] = None,
    grep: Annotated[str | None, typer.Option(metavar="REGEX", help="Search for a regular expression.")] = None,
    context: Annotated[int | None, typer.Option(metavar="N", help="Lines to show around each match.")] = None,
    offset: Annotated[int | None, typer.Option(metavar="N", help="The character to start from.")] = None,
    query: Annotated[str | None, typer.Option(metavar="JMESPATH", help="Select part of a JSON output.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Write the whole original, exact in a pipe or file.")] = False,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Look only in this conversation.")] = None,
    directory: StoreDirectory = None,
    search: Annotated[str | None, typer.Option(metavar="WORDS", help="Search for words, best matches first.")] = None,
    pages: Annotated[str | None, typer.Option(metavar="RANGE", help="Pages of a PDF: 3-5.")] = None,
    source: Annotated[bool, typer.Option("--source", help="Show HTML as it came.")] = False,
) -> None:
    """Print a stored output, or search them all.

    Gives one page, as read_output does, or with --raw the whole original.
    With no REF, --search and --grep look through everything that one conversation has stored.
    """
    from stubble.ledger.ledger import Ledger
    from stubble.replacing.originals import Originals
    from stubble.replacing.reader import Reader

    selection = {"search": search, "lines": lines, "grep": grep, "context": context, "offset": offset, "query": query}
    selection["pages"] = pages
    if not ref and not search and not grep:
        raise typer.BadParameter("give one, or --search or --grep to look through all.", param_hint="REF")
    if raw and (any(value is not None for value in selection.values()) or len(ref or ()) != 1):
        raise typer.BadParameter("it writes one whole output, so no part can be selected.", param_hint="--raw")
    config, asked = config_for(directory), Query.parse({"ref": ref, "source": source, **selection})
    store = Store(_backend(config, conversation, asked.refs))
    if raw:
        _write_original(store.get(asked.refs[0]))
        return
    originals = Originals(store, Ledger(store))
    if originals.ledger.is_stored():
        originals.ledger.sync()
    print(printable(Reader(originals, config).read(asked).text))


def _backend(config: "Config", conversation: str | None, refs: list[str]) -> Backend:
    from offload.backends.read_only import ReadOnlyFolder
    from stubble.ledger.stored import match_conversation, stored_conversations
    from stubble.stores import backend_to_read, owner_of

    if conversation is not None:
        found = match_conversation(conversation, config)
        return found.backend if found else backend_to_read(config, conversation)
    if refs:
        return owner_of(refs[0], config, ReadOnlyFolder)
    match list(islice(stored_conversations(config), 2)):
        case [only]:
            return only.backend
    raise StubbleError("Name the conversation to search with --conversation. `stubble list` shows those there are.")


def _write_original(output: Output) -> None:
    if not output.whole:
        raise OutputEvicted(f"Only the ends of {output.origin} were kept. Leave out --raw to read them.")
    if sys.stdout.isatty():  # A tool's output must not be able to steer the terminal.
        typer.echo(printable(output.content), nl=False)
    else:
        typer.echo(to_bytes(output.content), nl=False)
