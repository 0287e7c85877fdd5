"""What the proxy sends for a request that holds a prompt, and what it sends next if the provider refuses that."""

import json
import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from pydantic_core import PydanticSerializationError, to_json

from offload import StubbleError
from stubble.formats import FormatName, format_named
from stubble.formats.anthropic_options import BETA_HEADER
from stubble.formats.neutral import Envelope
from stubble.formats.plain import Json
from stubble.formats.refusals import refusal
from stubble.formats.streams import JsonReader
from stubble.integrations.intercept.identity import identify, opening_of
from stubble.integrations.intercept.interceptor import InterceptedTrip
from stubble.integrations.intercept.links import Links
from stubble.integrations.pool import Pool
from stubble.integrations.proxy.admission import Refused
from stubble.integrations.proxy.callers import Caller, caller_of, owner_of, whole_id
from stubble.integrations.proxy.compaction import CompactsAt, ModelInUse
from stubble.integrations.proxy.compression import Decoder
from stubble.integrations.proxy.projects import project_in
from stubble.integrations.proxy.routes import Purpose, Route
from stubble.integrations.proxy.status import Outcome
from stubble.ledger.calls import CallRecord, Side
from stubble.models import model_facts
from stubble.models.ids import canonical
from stubble.threads import in_thread

logger = logging.getLogger("stubble")

# `prepare` takes these for arguments of an SDK. In a body they are ordinary fields, so they are kept away from it.
_SDK_ARGUMENTS = ("extra_headers", "extra_body", "betas")
# Gemini's countTokens may hold the whole request in this field.
_WRAPPER = "generateContentRequest"


@dataclass(frozen=True)
class Rewrite:
    """An uncompressed body to send in place of the client's, and the headers to set with it."""

    body: bytes
    headers: Mapping[str, str]


class ModelCall:
    """`rewrite` is what to send now. None stands for the client's own bytes, which go out whenever stubble fails."""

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
        self._is_prepared = False
        self._was_mended = False
        self._refused_with: int | None = None
        self._caller = Caller()
        self._warning = ""

    @property
    def conversation_id(self) -> str | None:
        return self._trip.conversation.id if self._trip else None

    def begin(self, headers: Mapping[str, str], query: Mapping[str, str], content: bytes) -> None:
        with self._failing_open():
            self._body = Body(content, headers, self._route.model)
            self._trip = self._trip_for(headers, query, self._body.arguments)
        self._prepare()

    def try_again(self, status: int, headers: Mapping[str, str], content: bytes) -> bool:
        """Takes the provider's refusal. Returns True if `rewrite` is now something else, which may pass."""
        if self._trip is None or not self._is_prepared:
            return False
        refused, is_too_long = self.rewrite, status == 413
        with self._failing_open():
            error = Decoder(headers.get("content-encoding")).decode(content).decode(errors="replace")
            is_too_long = is_too_long or refusal(error) is not None
            should_retry = self._purpose == "turn" and self._trip.should_retry(error, status)
            if should_retry and not self._was_mended:
                self._was_mended = True
                self._prepare()
                if self.rewrite != refused:
                    return True
        # The client's own request is the longer one. For any other error, only sending it shows who was at fault.
        if refused is None or is_too_long:
            return False
        self.rewrite, self._is_prepared, self._refused_with = None, False, status
        self.fallback = "refused"
        return True

    def accepted(self, headers: Mapping[str, str]) -> "Listener | None":
        """Takes a successful reply's headers. Returns None unless it answers a prepared turn or a compaction."""
        if status := self._refused_with:
            self._warn(f"The provider answered {status} to stubble's changes, so a request was sent unchanged.")
        if self._trip is None or not self._is_prepared or self._purpose not in ("turn", "compaction"):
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
            envelope = replace(envelope, had_notice=self._links.had_notice(self._opening))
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

    def _prepare(self) -> None:
        self.rewrite, self._is_prepared = None, False
        if (trip := self._trip) is None:
            return
        with self._failing_open():
            if self._purpose == "turn":
                body, headers = trip.next_request()
                self._remember_notice(trip)
            else:
                # These commit nothing, so the next turn finds the conversation as the last one left it.
                preview = trip.conversation.dry_run if self._purpose == "count" else trip.conversation.apply_decisions
                prepared = preview(trip.body, trip.format)
                body, headers = trip.outgoing(prepared)
                if self._purpose == "compaction":
                    trip.prepared = replace(prepared, call=self._compaction_record(trip))
                    self._pool.report(trip.conversation.id, prepared.report)
            if not self._body.is_same(body, headers):
                self.rewrite = Rewrite(self._body.encode(body), headers)
            self._is_prepared = True

    def _remember_notice(self, trip: InterceptedTrip) -> None:
        """The next request may have another id: a derived one changes at first, and a client may fork a session."""
        assert trip.prepared
        assert trip.envelope
        if trip.prepared.has_notice == trip.envelope.had_notice:
            return
        if not _has_reply(trip.envelope, trip.format):
            self._links.set_notice(self._opening, was_given=trip.prepared.has_notice)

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
    def _failing_open(self) -> Iterator[None]:
        try:
            yield
        except Refused:
            raise
        except Exception as error:
            self.fallback = "error"
            self._warn(f"A request was sent unchanged. {_cause(error)}")
            logger.debug("The traceback:", exc_info=True)

    def _warn(self, warning: str) -> None:
        self._warning = warning
        logger.warning("%s", warning)


class Body:
    """An HTTP body as the arguments that `Conversation.prepare` takes. `model` is the one that the path names."""

    def __init__(self, content: bytes, headers: Mapping[str, str], model: str | None) -> None:
        fields = json.loads(Decoder(headers.get("content-encoding")).decode(content))
        self._outer: Json | None = None
        self.arguments: Json = fields
        if model and _WRAPPER in fields:
            self._outer, self.arguments = fields, fields[_WRAPPER]
        self._set_aside = {name: self.arguments.pop(name) for name in _SDK_ARGUMENTS if name in self.arguments}
        self._adds_model = bool(model) and "model" not in self.arguments
        if self._adds_model:
            self.arguments["model"] = model
        if betas := headers.get(BETA_HEADER):
            self.arguments["extra_headers"] = {BETA_HEADER: betas}

    def is_same(self, fields: Json, headers: Mapping[str, str]) -> bool:
        """Whether these prepared fields and headers are what the client sent."""
        if headers:
            fields = {**fields, "extra_headers": headers}
        return fields == self.arguments

    def encode(self, fields: Json) -> bytes:
        fields = fields | self._set_aside
        if self._adds_model:
            del fields["model"]
        if self._outer:
            fields = self._outer | {_WRAPPER: fields}
        try:
            return to_json(fields)
        except PydanticSerializationError:
            # The json module takes five times as long, but can write an emoji that a client has cut in half.
            return json.dumps(fields).encode()


class Listener:
    """Learns from a reply while it is relayed. Trouble here ends the learning, and never the reply."""

    def __init__(self, trip: InterceptedTrip, headers: Mapping[str, str]) -> None:
        is_stream = trip.body.get("stream") or "text/event-stream" in headers.get("content-type", "")
        self._reader = format_named(trip.format).stream_reader() if is_stream else JsonReader()
        self._decoder = Decoder(headers.get("content-encoding"))
        self._trip = trip
        self._has_failed = False

    async def hear(self, chunk: bytes, *, is_last: bool) -> None:
        if self._has_failed:
            return
        try:
            snapshots = self._reader.feed(self._decoder.decode(chunk)) + (self._reader.finish() if is_last else [])
            if snapshots:
                await in_thread(self._trip.learn, snapshots)
        except Exception as error:
            self._has_failed = True
            logger.warning("The usage of a response was not counted. %s", _cause(error))


def _has_reply(envelope: Envelope, format: FormatName) -> bool:
    return any(format_named(format).read(message).role == "assistant" for message in envelope.messages)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, StubbleError) else f"{type(error).__name__}: {error}"
