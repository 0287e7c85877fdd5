"""The conversations in a store, for the commands that look at them. Looking does not renew a conversation's age."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from offload import Backend, NewerFormat, StorageError, Store, StubbleError
from offload.backends import Shelf
from offload.backends.directory import conversation_key
from offload.text import from_bytes, quote, serialisable
from stubble.config import Config
from stubble.ledger.calls import CallRecord
from stubble.ledger.ledger import SHADOW, event_keys, events_from, load, stored_calls
from stubble.ledger.records import Event, State, append_event
from stubble.projects import project_root
from stubble.stores import backend_to_read, backends_to_read

logger = logging.getLogger("stubble")

T = TypeVar("T")

_CANDIDATES_SHOWN = 10
_PREFIXES = {"on": "", "shadow": SHADOW}


class Contents(NamedTuple):
    """`events` holds what was decided in each mode."""

    calls: list[CallRecord]
    events: dict[str, list[Event]]


class About(NamedTuple):
    """What tells a conversation from the others. A text is empty where it was not recorded."""

    project: str
    first_words: str
    last_used: float | None
    is_sub_agent: bool


@dataclass(frozen=True)
class StoredConversation:
    """`key` is the hash of the id. A store of format version 1 holds only that, until the conversation next goes on."""

    key: str
    id: str | None
    backend: Backend

    @property
    def folder_name(self) -> str:
        return f"c-{self.key}"

    @property
    def name(self) -> str:
        return self.id or self.folder_name

    def calls(self) -> list[CallRecord]:
        return _read(self.backend, stored_calls)

    def contents(self) -> Contents:
        return _read(self.backend, _contents)

    def about(self) -> About:
        return _read(self.backend, _about)


def stored_conversations(config: Config) -> Iterator[StoredConversation]:
    """One that cannot be read is left out with a warning, so that it does not hide the others."""
    for key, backend in backends_to_read(config).items():
        try:
            if _read(backend, is_conversation):
                stored_id = _read(backend, lambda shelf: shelf.get("id"))
                yield StoredConversation(key, from_bytes(stored_id) if stored_id else None, backend)
        except (NewerFormat, StorageError) as error:
            logger.warning("The conversation c-%s is left out. %s", key, error)


def conversation_with_id(conversation_id: str, config: Config) -> StoredConversation | None:
    backend = backend_to_read(config, conversation_id)
    return StoredConversation(conversation_key(conversation_id), conversation_id, backend) if backend.exists() else None


def find_conversation(typed: str, config: Config) -> StoredConversation:
    """By its id, by its folder's name, or by a start of its `name` that no other conversation shares."""
    if found := match_conversation(typed, config):
        return found
    raise not_found(quote(typed), config)


def latest_conversation(config: Config) -> StoredConversation:
    """Of the working folder's project, or else of those whose project is not known. A sub-agent's does not count."""
    here = serialisable(project_root())
    abouts = [(each.about(), each) for each in stored_conversations(config)]
    abouts.sort(key=lambda pair: pair[0].last_used or 0, reverse=True)
    for project in (here, ""):
        for about, conversation in abouts:
            if about.project == project and not about.is_sub_agent:
                return conversation
    raise not_found(f"of the project {quote(here, 200)}", config)


def match_conversation(typed: str, config: Config) -> StoredConversation | None:
    """`find_conversation`, but None if nothing matches."""
    if exact := conversation_with_id(typed, config):
        return exact
    # An empty id is more likely an unset shell variable than a wish to match everything.
    everything = stored_conversations(config) if typed else ()
    matches = [each for each in everything if each.name.startswith(typed) or each.folder_name == typed]
    if len(matches) > 1:
        heading = f"{quote(typed)} is the start of {len(matches)} ids. Give more of the one that you mean:"
        raise StubbleError(listed(heading, matches))
    return next(iter(matches), None)


def listed(heading: str, conversations: Iterable[StoredConversation]) -> str:
    names = sorted(quote(each.name, 200) for each in conversations)
    more = [f"and {len(names) - _CANDIDATES_SHOWN} more"] if len(names) > _CANDIDATES_SHOWN else []
    return "\n  ".join([heading, *names[:_CANDIDATES_SHOWN], *more])


def not_found(which: str, config: Config) -> StubbleError:
    place = "the Redis store" if config.redis_url else config.directory
    return StubbleError(f"There is no conversation {which} in {place}. `stubble list` shows those there are.")


def _read(backend: Backend, work: Callable[[Shelf], T]) -> T:
    return Store(backend).transact(lambda shelf, epoch: work(shelf))


def is_conversation(shelf: Shelf) -> bool:
    """The SDK integrations keep their links in stores of the same kind, which hold no ledger and no outputs."""
    return any(map(shelf.get, ("state", f"{SHADOW}state", "event:0"))) or bool(shelf.file_names())


def _contents(shelf: Shelf) -> Contents:
    events: dict[str, list[Event]] = {mode: [] for mode in _PREFIXES}
    for mode, prefix in _PREFIXES.items():
        for event in filter(None, events_from(shelf, prefix, 0)):
            append_event(events[mode], event)
    return Contents([call for call in stored_calls(shelf) if not call.is_host_compaction], events)


def _about(shelf: Shelf) -> About:
    """This parses only a few records, since it is asked of every conversation."""
    states = [state for prefix in _PREFIXES.values() if (state := load(shelf, f"{prefix}state", State))]
    last_keys = [key for prefix in _PREFIXES.values() for key in list(event_keys(shelf, prefix))[-1:]]
    last_events = [load(shelf, key, Event) for key in last_keys]
    times = [each.at for each in (*last_events, *(state.sent for state in states)) if each]
    first_call = load(shelf, "call:0", CallRecord)
    return About(
        project=next((state.project for state in states if state.project), ""),
        first_words=next((state.first_words for state in states if state.first_words), ""),
        last_used=max(times, default=None),
        is_sub_agent=bool(first_call and first_call.parent_key),
    )
