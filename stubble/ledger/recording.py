"""How a conversation's traffic is stored for `stubble replay`: a numbered entry for each request and response.

A request is a chain of parts: its system prompt and tools, then each message. An entry holds only the parts that no
earlier one had, and the links between parts that have changed. So the recording grows with the conversation, even
where the host slides a window over its history, rewrites the system prompt or runs sub-agents under one id.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from pydantic import BaseModel

from cachestake import Ttl
from offload.backends import Shelf
from stubble.formats.logged import Head, LoggedCall
from stubble.ledger.ledger import load

_START = "start"
_BEFORE_CHARS = 8


class RecordingEntry(BaseModel, frozen=True):
    """A request of `length` parts, or else a `response` as JSON, to the request that was made `at` that time.

    `parts` has the JSON of each new part by its digest. `links` says which part follows which.
    """

    at: float
    format: str = ""
    model: str = ""
    marked_ttl: Ttl | None = None
    previous_response: str | None = None
    server_conversation: str | None = None
    length: int = 0
    parts: dict[str, str] = {}
    links: dict[str, str] = {}
    response: str | None = None


class Recording:
    """What the entries that have been read so far add up to."""

    def __init__(self, epoch: str = "") -> None:
        self.epoch = epoch
        self.size_in_bytes = 0
        self.digests: set[str] = set()
        self._links: dict[str, str] = {}
        self._count = 0

    def read_on(self, shelf: Shelf) -> Iterator[RecordingEntry]:
        """Takes in the entries that are new, whichever worker wrote them."""
        while (data := shelf.get(self._next_key)) is not None:
            entry = load(shelf, self._next_key, RecordingEntry)
            self._count += 1
            self.size_in_bytes += len(data)
            if entry:
                self.digests.update(entry.parts)
                self._links |= entry.links
                yield entry

    def catch_up(self, shelf: Shelf) -> None:
        for _ in self.read_on(shelf):
            pass

    def append(self, shelf: Shelf, entry: RecordingEntry, chain: Iterable[str] = ()) -> None:
        """`chain` has the digests of a request's parts. The entry is taken in later, if its transaction succeeds."""
        self.catch_up(shelf)
        links = {one: other for one, other in pairwise(_names(chain)) if self._links.get(one) != other}
        entry = entry.model_copy(update={"links": links})
        shelf.set(self._next_key, entry.model_dump_json(exclude_defaults=True).encode())

    def chain(self, length: int) -> Iterator[str]:
        """The digests of the latest request's parts."""
        name = _START
        for _ in range(length):
            name = self._links[name]
            yield name.partition("#")[0]

    @property
    def _next_key(self) -> str:
        return f"recording:{self._count}"


def _names(digests: Iterable[str]) -> Iterator[str]:
    """Equal messages each have their own follower. So they are told apart by the one before, and then by a number."""
    yield _START
    seen: Counter[tuple[str, str]] = Counter()
    for before, each in pairwise([_START, *digests]):
        seen[before, each] += 1
        yield f"{each}#{before[:_BEFORE_CHARS]}#{seen[before, each]}"


def recorded_calls(shelf: Shelf, name: str) -> list[LoggedCall]:
    """Raises `KeyError` if an entry that a later one builds on is damaged."""
    recording, calls = Recording(), list[LoggedCall]()
    parts: dict[str, Any] = {}
    for entry in recording.read_on(shelf):
        parts |= {digest: json.loads(text) for digest, text in entry.parts.items()}
        if entry.response is None:
            head, *messages = (parts[digest] for digest in recording.chain(entry.length))
            call = LoggedCall(name, entry.format, entry.model, Head(*head), messages, entry.marked_ttl, entry.at)
            call.previous_response, call.server_conversation = entry.previous_response, entry.server_conversation
            calls.append(call)
        elif asked := next((call for call in reversed(calls) if call.at == entry.at and not call.response), None):
            asked.response = json.loads(entry.response)
    return calls
