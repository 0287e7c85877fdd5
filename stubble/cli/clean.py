"""`stubble clean`: removing conversations from the store."""

from typing import Annotated

import typer

from offload import FolderBackend, StubbleError
from offload.text import counted, quote
from stubble.cli.store_options import StoreDirectory, config_for


def clean(
    conversation: Annotated[str | None, typer.Argument(metavar="ID", help="Its id, or the start of that.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove every conversation in the directory.")] = False,
    directory: StoreDirectory = None,
) -> None:
    """Remove conversations from the store.

    Without an id or --all, only those that are past the caps on age and total size.
    """
    from stubble.ledger.stored import find_conversation
    from stubble.stores import all_folders, directories_of

    if everything and conversation is not None:
        raise typer.BadParameter("it cannot be given with a conversation's id.", param_hint="--all")
    config = config_for(directory)
    if conversation is not None:
        found = find_conversation(conversation, config)
        if not found.backend.remove():
            raise StubbleError(f"There is no conversation {quote(conversation)} to remove.")
        removed = 1
        if found.name != conversation:
            typer.echo(f"{quote(conversation)} stood for {quote(found.name, 200)}.", err=True)
    elif everything:
        removed = sum(FolderBackend(*place).remove() for place in all_folders(config))
    else:
        removed = sum(each.sweep().conversations for each in directories_of(config))
    if config.redis_url and conversation is None:
        typer.echo("Conversations in Redis expire by themselves. To remove one now, give its id.", err=True)
    print(f"Removed {counted(removed, 'conversation')}.")
