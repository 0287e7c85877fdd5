"""`stubble clean`: removing conversations from the store."""

import shutil
from typing import Annotated

import typer

from offload import Directory, StorageError, StubbleError
from offload.backends.directory import conversation_key
from offload.text import counted, quote
from stubble.cli.store_options import StoreDirectory, config_for
from stubble.errors import needs_extra

_REDIS_TIMEOUT_SECONDS = 5


def clean(
    conversation: Annotated[str | None, typer.Argument(metavar="[ID]", help="Remove this conversation.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove every conversation in the directory.")] = False,
    directory: StoreDirectory = None,
) -> None:
    """Remove the conversations that are past the caps on age and total size, or one, or all."""
    from stubble.stores import directory_of

    if everything and conversation is not None:
        raise typer.BadParameter("it cannot be given with a conversation's id.", param_hint="--all")
    config = config_for(directory)
    store = directory_of(config)
    if conversation is None:
        removed = _remove_folders(store) if everything else store.sweep().conversations
        if config.redis_url:
            typer.echo("Conversations in Redis expire by themselves. To remove one now, give its id.", err=True)
    else:
        in_redis = config.redis_url and _remove_from_redis(config.redis_url, conversation)
        removed = _remove_folders(store, conversation) or in_redis or 0
        if not removed:
            raise StubbleError(f"There is no conversation {quote(conversation)} to remove.")
    print(f"Removed {counted(removed, 'conversation')}.")


def _remove_folders(store: Directory, only: str | None = None) -> int:
    folders = [folder for folder in store.folders() if only is None or folder == store.folder_of(only)]
    own = [folder for folder in folders if folder.is_dir() and not folder.is_symlink()]
    for folder in own:
        shutil.rmtree(folder)
    return len(own)


def _remove_from_redis(url: str, conversation_id: str) -> int:
    with needs_extra("redis"):
        import redis
    try:
        with redis.Redis.from_url(url, socket_timeout=_REDIS_TIMEOUT_SECONDS) as client:
            return 1 if client.delete(f"stubble:{conversation_key(conversation_id)}") else 0
    except redis.RedisError as error:
        raise StorageError(f"Cannot use the Redis store: {error}") from error
    except ValueError:
        # The library's message can quote the URL's password.
        raise StorageError("Cannot use the Redis store: its URL is malformed.") from None
