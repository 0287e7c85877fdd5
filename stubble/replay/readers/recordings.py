"""The traffic that stubble has recorded in the store."""

from collections.abc import Iterator
from pathlib import Path

from offload import Store
from stubble.config import Config
from stubble.formats.logged import LoggedCall
from stubble.ledger.recording import recorded_calls
from stubble.ledger.stored import StoredConversation, stored_conversations
from stubble.replay.readers.conversations import Conversations
from stubble.replay.readers.source import Source
from stubble.replay.transcript import ReplayError, Transcript, Warn


def read_recordings(config: Config, warn: Warn) -> Iterator[Transcript]:
    """All that the store holds. They are read as one log, since a derived id changes during the first turns."""
    place = "the Redis store" if config.redis_url else str(config.directory)
    calls: list[LoggedCall] = []
    for conversation in stored_conversations(config):
        try:
            calls += _calls_of(conversation)
        except (KeyError, ValueError):
            warn(f"The recording of {conversation.name} is damaged, and is left out.")
    if not calls:
        raise ReplayError(f"Nothing is recorded in {place}. Run your agent with `record = true` first.")
    source = Source(Path(place), warn)
    yield from Conversations(source).transcripts(calls, is_log=True)
    source.warn_of_faults()


def _calls_of(conversation: StoredConversation) -> list[LoggedCall]:
    return Store(conversation.backend).transact(lambda shelf, epoch: recorded_calls(shelf, conversation.name))
