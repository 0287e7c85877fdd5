"""What the proxy sends for a request that holds a prompt, and what it sends next if the provider refuses that."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import httpx2

from offload.backends.patience import Patience, limited_waiting
from offload.text import quote
from stubble.errors import cause_of
from stubble.formats import FormatName, format_named
from stubble.formats.anthropic_options import BETA_HEADER
from stubble.formats.neutral import Envelope
from stubble.formats.plain import Json
from stubble.formats.refusals import INVALID_THINKING, refusal
from stubble.integrations.intercept.identity import identify, opening_of
from stubble.integrations.intercept.interceptor import InterceptedTrip, Outgoing
from stubble.integrations.intercept.links import Links
from stubble.integrations.pool import Pool
from stubble.integrations.proxy.admission import Refused
from stubble.integrations.proxy.body import Body
from stubble.integrations.proxy.callers import Caller, caller_of, owner_of, whole_id
from stubble.integrations.proxy.compaction import CompactsAt, ModelInUse
from stubble.integrations.proxy.compression import Decoder
from stubble.integrations.proxy.listener import Listener
from stubble.integrations.proxy.projects import project_in
from stubble.integrations.proxy.routes import Purpose, Route
from stubble.integrations.proxy.status import Outcome
from stubble.ledger.calls import CallRecord, Side
from stubble.models import model_facts
from stubble.models.ids import canonical
from stubble.report import Prepared

logger = logging.getLogger("stubble")

_SENT_UNCHANGED = "A request was sent unchanged."
_ERROR_CHARS = 1000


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

    def __init__(
        self,
        pool: Pool,
        links: Links,
        route: Route,
        compacts_at: CompactsAt | None,
        *,
        single_user: bool,
        project: str,
        shared_ids: bool = False,
    ) -> None:
        self.rewrite: Rewrite | None = None
        # Why the request is not sent as prepared, for the metrics: stubble had an "error", or the provider "refused".
        self.fallback: str | None = None
        self._pool, self._links, self._route, self._single_user = pool, links, route, single_user
        self._compacts_at, self._project = compacts_at, project
        self._shared_ids = shared_ids
        self._trip: InterceptedTrip | None = None
        self._purpose: Purpose = route.purpose
        self._body: Body
        self._opening = ""
        self._has_notice = False
        self._was_mended = False
        self._cause_of_fallback: ErrorReply | None = None
        self._patience = Patience()
        self._caller = Caller()
        self._warning = ""

    @property
    def conversation_id(self) -> str | None:
        return self._trip.conversation.id if self._trip else None

    def begin(self, headers: Mapping[str, str], query: Mapping[str, str], content: bytes) -> None:
        with self._failing_open(_SENT_UNCHANGED):
            self._body = Body(content, headers, self._route.model)
            self._trip = self._trip_for(headers, query, self._body.arguments)
        if self._trip:
            self._trip.patience = self._patience
            self._prepare(self._trip)

    def error_for_client(self, error: ErrorReply) -> ErrorReply | None:
        """Takes the provider's refusal. Returns None if `rewrite` is now something else, which may pass."""
        logger.warning("The provider answered %d: %s", error.status, quote(error.text, _ERROR_CHARS))
        if first := self._cause_of_fallback:
            # Without the new decisions the request may be too long, which is not what went wrong with it.
            return first if error.is_about_the_history else error
        trip, refused = self._trip, self.rewrite
        if trip is None or trip.prepared is None:
            return error
        if self._mend(trip, error) and self.rewrite != refused:
            return None
        # Only a request without what stubble has just added can show who was at fault.
        if refused is None or self.fallback or error.is_about_the_history or trip.conversation.mode != "on":
            return error
        self._fall_back(trip, refused=trip.prepared)
        if self.rewrite == refused:
            return error
        self.fallback, self._cause_of_fallback = "refused", error
        return None

    def accepted(self, headers: Mapping[str, str]) -> Listener | None:
        """Takes a successful reply's headers. Returns None unless it answers a prepared turn or a compaction."""
        if error := self._cause_of_fallback:
            how = "with only the earlier ones" if self.rewrite else "unchanged"
            self._warn(f"The provider answered {error.status} to stubble's changes, so a request was sent {how}.")
        if self._trip is None or self._trip.prepared is None or self._purpose not in ("turn", "compaction"):
            return None
        return Listener(self._trip, headers)

    def outcome(self) -> Outcome | None:
        """What the status line is to tell. A sub-agent has no line, or it would pass for its project's latest."""
        trip = self._trip
        if trip is None or self._caller.parent or self._purpose not in ("turn", "compaction"):
            return None
        report = trip.prepared.report if trip.prepared else None
        return Outcome(trip.conversation, self._caller.conversation or "", self._project, report, self._warning)

    def _trip_for(self, headers: Mapping[str, str], query: Mapping[str, str], body: Json) -> InterceptedTrip | None:
        """Returns None for a side request that does not hold the conversation's history."""
        caller, format = caller_of(headers, body), format_named(self._route.format)
        self._caller, envelope = caller, format.envelope(body)
        if caller.is_aside:
            if not _has_reply(envelope, self._route.format):
                return None
            self._purpose = "compaction" if caller.may_compact else "aside"
        owner = "" if self._single_user or self._shared_ids else owner_of(headers, query, body)
        self._opening = owner + opening_of(envelope, self._route.format)
        if self._single_user and not self._project:
            self._project = project_in(headers, body)
        envelope = replace(envelope, relayed=True, id_is_derived=caller.conversation is None)
        envelope = replace(envelope, project=self._project, single_user=self._single_user)
        # In the other modes a conversation has no state, so a named one would be taken for another that opened alike.
        if caller.conversation is None or self._pool.config.mode == "on":
            self._has_notice = self._links.had_notice(self._opening)
            envelope = replace(envelope, had_notice=self._has_notice)
        compacts_at = self._where_client_compacts(envelope, headers)
        open_conversation = partial(self._pool.conversation, compacts_at=compacts_at, project=self._project)
        if caller.conversation is None:
            conversation = open_conversation(identify(body, self._route.format, self._links, uuid.uuid4().hex, owner))
            return InterceptedTrip(self._pool, conversation, body, self._route.format, self._links, envelope)
        conversation_id = whole_id(caller.conversation, owner, self._pool.config)
        conversation = open_conversation(conversation_id, parent=caller.parent and owner + caller.parent)
        return InterceptedTrip(self._pool, conversation, body, self._route.format, None, envelope)

    def _where_client_compacts(self, envelope: Envelope, headers: Mapping[str, str]) -> int | None:
        if self._compacts_at is None or self._pool.config.compacts_at:  # The user's own setting wins.
            return None
        facts = model_facts(envelope.model, self._pool.config.models)
        betas = headers.get(BETA_HEADER, "")
        return self._compacts_at(ModelInUse(canonical(envelope.model), facts, envelope.max_output, betas))

    def _mend(self, trip: InterceptedTrip, error: ErrorReply) -> bool:
        """Learns from the error. Returns whether that led to preparing the request again, which is done only once."""
        should_retry = False
        with self._failing_open("The provider's error could not be learnt from."):
            should_retry = self._purpose == "turn" and trip.should_retry(error.text, error.status)
        if not should_retry or self._was_mended:
            return False
        self._was_mended = True
        self._prepare(trip)
        return True

    def _prepare(self, trip: InterceptedTrip) -> None:
        with self._failing_open("A request was sent with no new edit."):
            if self._purpose == "turn":
                outgoing = trip.next_request()
            else:
                # These commit nothing, so the next turn finds the conversation as the last one left it.
                preview = trip.conversation.dry_run if self._purpose == "count" else trip.conversation.apply_decisions
                trip.prepared = preview(trip.body, trip.format)
                outgoing = trip.outgoing(trip.prepared)
                if self._purpose == "compaction":
                    self._pool.report(trip.conversation.id, trip.prepared.report)
            self._send_next(trip, outgoing)
            return
        self._fall_back(trip)

    def _fall_back(self, trip: InterceptedTrip, refused: Prepared | None = None) -> None:
        with self._failing_open(_SENT_UNCHANGED):
            outgoing, trip.prepared = trip.fall_back(refused, dry_run=self._purpose != "turn")
            self._send_next(trip, outgoing)
            return
        self.rewrite = trip.prepared = None

    def _send_next(self, trip: InterceptedTrip, outgoing: Outgoing) -> None:
        assert trip.prepared
        if self._purpose == "turn":
            self._remember_notice(trip, trip.prepared.has_notice)
        elif self._purpose == "compaction":
            trip.prepared = replace(trip.prepared, call=self._compaction_record(trip))
        if self._body.is_same(*outgoing):
            self.rewrite = None
        else:
            self.rewrite = Rewrite(self._body.encode(outgoing.body), outgoing.headers)

    def _remember_notice(self, trip: InterceptedTrip, has_notice: bool) -> None:
        """The next request may have another id: a derived one changes at first, and a client may fork a session."""
        assert trip.envelope
        if has_notice != self._has_notice and not _has_reply(trip.envelope, trip.format):
            self._links.set_notice(self._opening, was_given=has_notice)
            self._has_notice = has_notice

    def _compaction_record(self, trip: InterceptedTrip) -> CallRecord:
        unknown = Side(tokens=0, repeated=0)
        return CallRecord(
            at=self._pool.clock(),
            model=trip.body.get("model", ""),
            mode="shadow" if trip.conversation.mode == "shadow" else "on",
            edited=unknown,
            whole=unknown,
            is_host_compaction=True,
        )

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


def _has_reply(envelope: Envelope, format: FormatName) -> bool:
    return any(format_named(format).read(message).role == "assistant" for message in envelope.messages)
