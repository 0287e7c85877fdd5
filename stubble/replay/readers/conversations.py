"""Making transcripts of logged calls, whether a file or a recording holds them."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import cast

from stubble.formats import FORMATS, FormatName
from stubble.formats.logged import LoggedCall, reply_in
from stubble.formats.plain import Json
from stubble.replay import wire
from stubble.replay.readers.linking import Exchange, Request, Thread, exchanges, link
from stubble.replay.readers.messages import Known, Messages, check_pairs
from stubble.replay.readers.recorder import SECONDS_A_CALL, Counts
from stubble.replay.readers.source import Source
from stubble.replay.transcript import Call, Transcript

_NOT_LOGGED = "The reply was not logged."


class Conversations:
    def __init__(self, source: Source) -> None:
        self.messages = Messages()
        self._source = source
        # The histories that the provider held, by the id of a response or of a conversation.
        self._held: dict[str, list[Known]] = {}

    def transcripts(self, calls: Sequence[LoggedCall], *, is_log: bool = False) -> Iterator[Transcript]:
        """`is_log` says that each of the calls is known to be a request that was sent."""
        requests, is_timed = self._requests(calls), _are_timed(calls)
        threads = _linked(requests, is_timed=is_timed)
        # If most requests stand alone, this is no log: each line holds a whole conversation.
        is_log = is_log or sum(len(thread) == 1 for thread in threads) < len(requests) / 2
        for thread in threads:
            with self._source.skipping(thread[0].logged.name):
                yield self._transcript(thread, is_log=is_log, is_timed=is_timed)

    def threads(self, calls: Sequence[LoggedCall]) -> list[Thread]:
        """The requests of each conversation."""
        return _linked(self._requests(calls), is_timed=_are_timed(calls))

    def _requests(self, calls: Sequence[LoggedCall]) -> list[Request]:
        if _are_timed(calls):
            calls = sorted(calls, key=lambda call: (call.at, len(call.messages)))
        requests = []
        for call in calls:
            with self._source.skipping(call.name):
                requests.append(self._request(call))
        return requests

    def _request(self, call: LoggedCall) -> Request:
        """Where the provider held the history, it is put together again from the earlier responses."""
        earlier = self._held.get(call.previous_response or call.server_conversation or "", [])
        if call.previous_response and not earlier:
            raise ValueError(f"it goes on from the response {call.previous_response!r:.60}, which was not logged")
        if earlier:
            self._source.warn(
                f"In {self._source.path} the provider held the history. The replay sends all of it, so it shows what "
                "stubble would save if your agent did too."
            )
        messages = [*earlier, *map(self.messages.known, call.messages)]
        response = call.response or {}
        reply = [each for each in map(self.messages.known, reply_in(response)) if each.role == "assistant"]
        for name in (response.get("id"), call.server_conversation):
            if isinstance(name, str):
                self._held[name] = [*messages, *reply]
        counts = Counts()
        with self._source.skipping(call.name):  # The call counts even if its usage is malformed.
            counts = Counts.in_response(response)
        return Request.of(call, messages, reply, counts)

    def _transcript(self, thread: Thread, *, is_log: bool, is_timed: bool) -> Transcript:
        name = thread[0].logged.name
        # The longest request has the most to tell its format by.
        longest = max(thread, key=lambda request: len(request.messages))
        history = _bare([*longest.messages, *longest.reply])
        format = cast(FormatName, self.messages.read(history, longest.logged.format, longest.logged.name)[0])
        check_pairs(history, format, longest.logged.name)

        calls: list[Call] = []
        for before, request in zip([None, *thread], thread, strict=False):
            _add_calls(calls, request, before, is_log=is_log)
        if len(thread) == 1 and not is_log and not calls[-1].reply:  # A history may end with words that were not sent.
            calls.pop()
        if len(thread) == 1 and len(calls) > 1:  # One time for a whole conversation says nothing of its pace.
            is_timed = False
        for number, call in enumerate(calls):
            call.reply = call.reply or [FORMATS[format].text_message("assistant", _NOT_LOGGED)]
            self.messages.check([*call.added, *call.reply], format, name)
            if not is_timed:
                call.at = SECONDS_A_CALL * number
        # A request that continues a history at the provider need not repeat the tools.
        head = next((each.logged.head for each in reversed(thread) if any(each.logged.head)), longest.logged.head)
        return Transcript(name, format, calls, wire.head(format, head), thread[-1].logged.marked_ttl)


def _are_timed(calls: Sequence[LoggedCall]) -> bool:
    return all(call.at is not None for call in calls)


def _linked(requests: Sequence[Request], *, is_timed: bool) -> list[Thread]:
    if is_timed:
        return link(requests)
    # An export may have the newest request first.
    return min(link(requests), link(reversed(requests)), key=len)


def _add_calls(calls: list[Call], request: Request, before: Request | None, *, is_log: bool) -> None:
    """Adds the request's own call, after one for each earlier reply in it that no logged request accounts for."""
    restarts = False
    if before and (new := _added_since(before, request)):
        reply = list(takewhile(lambda message: message.role == "assistant", new))
        calls[-1].reply = _bare(reply)
        parts = exchanges(new[len(reply) :])
    elif before:
        if request.replies and not calls[-1].reply:
            calls[-1].reply = _bare(exchanges(request.messages)[-2].reply)
        parts, restarts = [Exchange(request.messages, [])], True
    elif is_log and not request.ends_in_reply:  # Its replies are worked examples, or were made before the log began.
        parts = [Exchange(request.messages, [])]
    else:
        parts = exchanges(request.messages)

    *unlogged, own = parts
    logged, at = request.logged, request.logged.at or 0
    for number, (added, reply) in enumerate(unlogged):
        calls.append(Call(at - SECONDS_A_CALL * (len(unlogged) - number), _bare(added), _bare(reply), logged.model))
    calls.append(Call(at, _bare(own.added), _bare(request.reply), logged.model, restarts, *request.counts))


def _added_since(before: Request, request: Request) -> list[Known]:
    """Nothing, unless the request is the one before with its reply and more."""
    size = len(before.messages)
    new = request.messages[size:]
    if not new or new[0].role != "assistant":
        return []
    if [each.key for each in request.messages[:size]] != [each.key for each in before.messages]:
        return []
    return new


def _bare(messages: Sequence[Known]) -> list[Json]:
    return [each.message for each in messages]
