"""What the proxy sends for a request that holds a prompt, and what it sends next if the provider refuses that."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import httpx2

from offload.backends.patience import Patience, limited_waiting
from offload.text import quote
from stubble.errors import cause_of
from stubble.formats.refusals import INVALID_THINKING, refusal
from stubble.integrations.intercept.interceptor import InterceptedTrip, Outgoing
from stubble.integrations.proxy.admission import Refused
from stubble.integrations.proxy.body import Body
from stubble.integrations.proxy.compression import Decoder
from stubble.integrations.proxy.conversations import Conversations, Placed
from stubble.integrations.proxy.listener import Listener
from stubble.integrations.proxy.routes import Route
from stubble.integrations.proxy.status import Outcome
from stubble.ledger.calls import CallRecord, Side
from stubble.report import Prepared

logger = logging.getLogger("stubble")

_SENT_UNCHANGED = "A request was sent unchanged."
_ERROR_CHARS = 1000
_BILLED_PURPOSES = ("turn", "compaction")


@dataclass(frozen=True)
class Rewrite:
    """An uncompressed body to send in place of the client's, and the headers to set with it."""

    body: bytes
    headers: Mapping[str, str]


@dataclass(frozen=True)
class ErrorReply:
    """The provider's refusal of a request. `content` is as it came, and so may be compressed."""

    status: int
    headers: httpx2.Headers
    content: bytes

    @cached_property
    def text(self) -> str:
        with suppress(Exception):  # The client gets it all the same.
            return Decoder(self.headers.get("content-encoding")).decode(self.content).decode(errors="replace")
        return ""

    @property
    def is_about_the_history(self) -> bool:
        """Whether the prompt was too long or its thinking invalid. Taking edits back can mend neither."""
        return self.status == 413 or refusal(self.text) is not None or INVALID_THINKING in self.text


class ModelCall:
    """`rewrite` is what to send now. None stands for the client's own bytes.

    They go out if they need no change, or if not even the fallback can be worked out.
    """

    def __init__(self, conversations: Conversations, route: Route) -> None:
        self.rewrite: Rewrite | None = None
        # Why the request is not sent as prepared, for the metrics: stubble had an "error", or the provider "refused".
        self.fallback: str | None = None
        self._conversations, self._route = conversations, route
        self._body: Body
        self._placed: Placed | None = None
        self._was_mended = False
        self._cause_of_fallback: ErrorReply | None = None
        self._patience = Patience()
        self._warning = ""

    @property
    def conversation_id(self) -> str | None:
        return self._placed.trip.conversation.id if self._placed else None

    def begin(self, headers: Mapping[str, str], query: Mapping[str, str], content: bytes) -> None:
        with self._failing_open(_SENT_UNCHANGED):
            self._body = Body(content, headers, self._route.model)
            self._placed = self._conversations.place(self._route, headers, query, self._body.arguments)
        if self._placed:
            self._placed.trip.patience = self._patience
            self._prepare(self._placed)

    def error_for_client(self, error: ErrorReply) -> ErrorReply | None:
        """Takes the provider's refusal. Returns None if `rewrite` is now something else, which may pass."""
        logger.warning("The provider answered %d: %s", error.status, quote(error.text, _ERROR_CHARS))
        if first := self._cause_of_fallback:
            # Without the new decisions the request may be too long, which is not what went wrong with it.
            return first if error.is_about_the_history else error
        placed, refused = self._placed, self.rewrite
        if placed is None or placed.trip.prepared is None:
            return error
        if self._mend(placed, error) and self.rewrite != refused:
            return None
        # Only a request without what stubble has just added can show who was at fault.
        if refused is None or self.fallback or error.is_about_the_history or placed.trip.conversation.mode != "on":
            return error
        self._fall_back(placed, refused=placed.trip.prepared)
        if self.rewrite == refused:
            return error
        self.fallback, self._cause_of_fallback = "refused", error
        return None

    def accepted(self, headers: Mapping[str, str]) -> Listener | None:
        """Takes a successful reply's headers. Returns None unless it answers a prepared turn or a compaction."""
        if error := self._cause_of_fallback:
            how = "with only the earlier ones" if self.rewrite else "unchanged"
            self._warn(f"The provider answered {error.status} to stubble's changes, so a request was sent {how}.")
        placed = self._placed
        if placed is None or placed.trip.prepared is None or placed.purpose not in _BILLED_PURPOSES:
            return None
        return Listener(placed.trip, headers)

    def outcome(self) -> Outcome | None:
        """What the status line is to tell. A sub-agent has no line, or it would pass for its project's latest."""
        placed = self._placed
        if placed is None or placed.caller.parent or placed.purpose not in _BILLED_PURPOSES:
            return None
        trip = placed.trip
        report = trip.prepared.report if trip.prepared else None
        return Outcome(trip.conversation, placed.caller.conversation or "", placed.project, report, self._warning)

    def _mend(self, placed: Placed, error: ErrorReply) -> bool:
        """Learns from the error. Returns whether that led to preparing the request again, which is done only once."""
        should_retry = False
        with self._failing_open("The provider's error could not be learnt from."):
            should_retry = placed.purpose == "turn" and placed.trip.should_retry(error.text, error.status)
        if not should_retry or self._was_mended:
            return False
        self._was_mended = True
        self._prepare(placed)
        return True

    def _prepare(self, placed: Placed) -> None:
        trip = placed.trip
        with self._failing_open("A request was sent with no new edit."):
            if placed.purpose == "turn":
                outgoing = trip.next_request()
            else:
                # These commit nothing, so the next turn finds the conversation as the last one left it.
                preview = trip.conversation.dry_run if placed.purpose == "count" else trip.conversation.apply_decisions
                trip.prepared = preview(trip.body, trip.format)
                outgoing = trip.outgoing(trip.prepared)
                if placed.purpose == "compaction":
                    trip.pool.report(trip.conversation.id, trip.prepared.report)
            self._send_next(placed, outgoing)
            return
        self._fall_back(placed)

    def _fall_back(self, placed: Placed, refused: Prepared | None = None) -> None:
        trip = placed.trip
        with self._failing_open(_SENT_UNCHANGED):
            outgoing, trip.prepared = trip.fall_back(refused, dry_run=placed.purpose != "turn")
            self._send_next(placed, outgoing)
            return
        self.rewrite = trip.prepared = None

    def _send_next(self, placed: Placed, outgoing: Outgoing) -> None:
        trip = placed.trip
        assert trip.prepared
        if placed.purpose == "turn":
            self._conversations.remember_notice(placed, has_notice=trip.prepared.has_notice)
        elif placed.purpose == "compaction":
            trip.prepared = replace(trip.prepared, call=_compaction_record(trip))
        if self._body.is_same(*outgoing):
            self.rewrite = None
        else:
            self.rewrite = Rewrite(self._body.encode(outgoing.body), outgoing.headers)

    @contextmanager
    def _failing_open(self, consequence: str) -> Iterator[None]:
        """Wraps all of stubble's work on the request, whose trouble must neither fail it nor hold it up for long."""
        try:
            with limited_waiting(self._patience):
                yield
        except Refused:
            raise
        except Exception as error:
            self.fallback = "error"
            self._warn(f"{consequence} {cause_of(error)}")
            logger.debug("The traceback:", exc_info=True)

    def _warn(self, warning: str) -> None:
        self._warning = warning
        logger.warning("%s", warning)


def _compaction_record(trip: InterceptedTrip) -> CallRecord:
    unknown = Side(tokens=0, repeated=0)
    return CallRecord(
        at=trip.pool.clock(),
        model=trip.body.get("model", ""),
        mode="shadow" if trip.conversation.mode == "shadow" else "on",
        edited=unknown,
        whole=unknown,
        is_host_compaction=True,
    )
