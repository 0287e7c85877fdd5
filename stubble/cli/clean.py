"""`stubble clean`: removing conversations from the store."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from offload import StubbleError
from offload.text import counted, quote
from stubble.cli.store_options import StoreDirectory, config_for

if TYPE_CHECKING:
    from stubble.config import Config
    from stubble.ledger.stored import StoredConversation

_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# These names are random, so this much of one is hardly the whole id of another conversation.
_UUID_START_CHARS, _FOLDER_START_CHARS = 8, 6


def clean(
    conversation: Annotated[str | None, typer.Argument(metavar="ID", help="Its whole id.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove every conversation.")] = False,
    directory: StoreDirectory = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Remove every conversation whose id starts with this.")
    ] = None,
) -> None:
    """Remove conversations from the store, with their sub-agents.

    Without an id, --prefix or --all, only those that are past the caps on age and total size.
    """
    from stubble.ledger.erasure import erase_all, erase_starting_with

    if everything and conversation is not None:
        raise typer.BadParameter("it cannot be given with a conversation's id.", param_hint="--all")
    if prefix is not None and (everything or conversation is not None):
        raise typer.BadParameter("it cannot be given with a conversation's id or --all.", param_hint="--prefix")
    if prefix == "":  # That is more likely an unset shell variable than a wish to remove everything.
        raise typer.BadParameter("it is empty. To remove every conversation, give --all.", param_hint="--prefix")
    config = config_for(directory)
    if conversation is not None:
        removed = _erase_one(conversation, config)
    elif prefix is not None:
        removed = erase_starting_with(config, prefix)
    elif everything:
        removed = erase_all(config)
        if config.redis_url:  # The directory may hold those from before Redis was set.
            removed += erase_all(config.replace(redis_url=None))
    else:
        removed = _sweep(config)
    print(f"Removed {counted(removed, 'conversation')}.")


def _sweep(config: "Config") -> int:
    from stubble.stores import directories_of, remove_pages

    removed = sum(each.sweep().conversations for each in directories_of(config))
    remove_pages(config)
    if config.redis_url:
        typer.echo("Conversations in Redis expire by themselves. To remove one now, give its id.", err=True)
    return removed


def _erase_one(typed: str, config: "Config") -> int:
    from offload.backends.directory import FOLDER_NAME
    from stubble.ledger.erasure import erase, erase_key
    from stubble.ledger.stored import listed, not_found, stored_conversations

    if removed := erase(config, typed):
        return removed
    if FOLDER_NAME.fullmatch(typed) and (removed := erase_key(config, typed.removeprefix("c-"))):
        return removed
    similar = [each for each in stored_conversations(config) if typed and _is_similar(each.name, typed)]
    if not similar:
        raise not_found(quote(typed), config)
    if len(similar) == 1 and _is_meant(similar[0], typed):
        typer.echo(f"{quote(typed)} stood for {quote(similar[0].name, 200)}.", err=True)
        return erase_key(config, similar[0].key)
    heading = f"There is no conversation {quote(typed)}, and nothing was removed."
    advice = f"It is part of {counted(len(similar), 'id')}. Give a whole one, or their start with --prefix:"
    raise StubbleError(listed(f"{heading} {advice}", similar))


def _is_similar(name: str, typed: str) -> bool:
    """The proxy puts a hash of the API key before the id that its client gave."""
    return name.startswith(typed) or name.endswith(f"/{typed}")


def _is_meant(found: "StoredConversation", typed: str) -> bool:
    """A job that is retried names a conversation that is gone, and `user-1` must not then stand for `user-12`."""
    if _UUID.fullmatch(found.name) and len(typed) >= _UUID_START_CHARS:
        return True
    if found.id is None and len(typed) >= _FOLDER_START_CHARS:
        return True
    if not sys.stdin.isatty():
        return False
    return typer.confirm(f"There is no conversation {quote(typed)}. Remove {quote(found.name, 200)}?", err=True)
