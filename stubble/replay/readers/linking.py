"""Sorting a log's requests into conversations. A request belongs with the one that it goes on from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from stubble.formats.logged import LoggedCall
from stubble.formats.plain import digest
from stubble.replay.readers.messages import Known
from stubble.replay.readers.recorder import Counts


class Exchange(NamedTuple):
    """What the history gained ahead of a call, and the model's reply, which is empty if it is not known."""

    added: list[Known]
    reply: list[Known]


@dataclass(eq=False)
class Request:
    """`messages` are those that were sent. With `ends_in_reply`, they were logged as one list with the `reply`.

    `replies` has a hash of each earlier reply. `prefixes` has one of the dialogue ahead of each, and last one of all of
    it. System messages do not count, since they may hold the time.
    """

    logged: LoggedCall
    messages: list[Known]
    reply: list[Known]
    ends_in_reply: bool
    replies: list[str]
    prefixes: list[str]
    counts: Counts

    @classmethod
    def of(cls, logged: LoggedCall, messages: Sequence[Known], response: Sequence[Known], counts: Counts) -> "Request":
        *earlier, last = exchanges(messages)
        replies = [_key(each.reply) for each in earlier]
        inputs = [_key(each.added) for each in (*earlier, last)]
        prefixes = list(accumulate(map(digest, ["", *replies], inputs), digest))
        sent = list(messages[: len(messages) - len(last.reply)])
        return cls(logged, sent, last.reply or list(response), bool(last.reply), replies, prefixes, counts)


Thread = list[Request]


def exchanges(messages: Iterable[Known]) -> list[Exchange]:
    """Each run of the model's messages is one reply, unless it opens the conversation."""
    found = [Exchange([], [])]
    for message in messages:
        added, reply = found[-1]
        if message.role == "assistant" and any(each.role != "assistant" for each in added):
            reply.append(message)
        elif reply:
            found.append(Exchange([message], []))
        else:
            added.append(message)
    return found


def link(requests: Iterable[Request]) -> list[Thread]:
    linker = _Linker()
    for request in requests:
        linker.add(request)
    return linker.threads


class _Linker:
    """Many users open with the same words, so a hash may lead to several threads."""

    def __init__(self) -> None:
        self.threads: list[Thread] = []
        self._by_prefix: defaultdict[str, list[Thread]] = defaultdict(list)
        self._by_last_reply: defaultdict[str, list[Thread]] = defaultdict(list)

    def add(self, request: Request) -> None:
        thread = self._continued(request) or self._edited(request)
        if not thread and (thread := self._retried(request)):
            thread.pop()
        if thread is None:
            thread = self._forked(request)
        if thread is None:
            thread = []
            self.threads.append(thread)
        thread.append(request)
        self._by_prefix[request.prefixes[-1]].append(thread)
        if request.replies:
            self._by_last_reply[request.replies[-1]].append(thread)

    def _ending_in(self, prefix: str) -> list[Thread]:
        return [thread for thread in self._by_prefix[prefix] if thread[-1].prefixes[-1] == prefix]

    def _continued(self, request: Request) -> Thread | None:
        """The thread whose last request this one extends by one exchange, and best of all by the reply that it got."""
        if not request.replies:
            return None
        threads = self._ending_in(request.prefixes[-2])
        return max(threads, key=lambda thread: _key(thread[-1].reply) == request.replies[-1], default=None)

    def _edited(self, request: Request) -> Thread | None:
        """The host has dropped or rewritten older messages. The model's replies still show whose request it is."""
        earlier = request.replies[:-1]
        if not earlier or request.ends_in_reply:
            return None
        threads = self._by_last_reply[earlier[-1]]
        return next((thread for thread in threads if thread[-1].replies[-len(earlier) :] == earlier), None)

    def _retried(self, request: Request) -> Thread | None:
        """The same request was sent before, and got no reply. A first request may as well be another user's."""
        if not request.replies:
            return None
        for thread in self._ending_in(request.prefixes[-1]):
            last = thread[-1]
            if not last.reply and (last.logged.model, last.logged.head) == (request.logged.model, request.logged.head):
                return thread
        return None

    def _forked(self, request: Request) -> Thread | None:
        """The log has a gap, or the host went back to an earlier request."""
        for prefix in reversed(request.prefixes[:-1]):
            if threads := self._ending_in(prefix):
                return threads[0]
            if prefix != request.prefixes[0] and self._by_prefix.get(prefix):
                return self._by_prefix[prefix][0]
        return None


def _key(messages: Iterable[Known]) -> str:
    return digest(*(message.key for message in messages if message.key and message.role != "system"))
