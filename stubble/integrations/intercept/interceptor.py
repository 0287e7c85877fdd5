"""One client's many conversations, and one request's round trip."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

from offload.backends.patience import Patience, limited_waiting
from stubble.catalog.catalog import Catalog
from stubble.conversation import Conversation, fallback_of
from stubble.errors import InvalidRequest
from stubble.formats import FormatName, format_named
from stubble.formats.neutral import Envelope
from stubble.formats.openai_chat import lacks_usage_option
from stubble.formats.plain import Json, digest
from stubble.formats.streams import JsonReader, Reader
from stubble.integrations.intercept.identity import cache_key, chosen_id, identify, ids_so_far
from stubble.integrations.intercept.links import Links
from stubble.integrations.pool import Pool, PoolArguments
from stubble.integrations.round_trip import RoundTrip
from stubble.pipeline.pipeline import Request
from stubble.report import Prepared, Report
from stubble.threads import in_thread

logger = logging.getLogger("stubble")

NAME_HEADER = "stubble-conversation"
# The statuses with which a provider refuses a request for what is in it.
REFUSAL_STATUSES = (400, 413, 422)
_NO_USAGE = (
    "A stream gave no usage, so its call is missing from the savings and sizes are not corrected. "
    'Send stream_options={"include_usage": true} with it.'
)
_told_of_no_usage: WeakSet[Conversation] = WeakSet()


class Response(Protocol):
    @property
    def id(self) -> str: ...


def named(conversation_id: str) -> dict[str, str]:
    """The `extra_headers` that put a request in this conversation. They are not sent on."""
    return {NAME_HEADER: conversation_id}


def header(headers: Mapping[str, object], name: str) -> str | None:
    value = {key.lower(): value for key, value in headers.items()}.get(name)
    if not isinstance(value, str):  # An SDK may hold a sentinel there, which leaves the header out.
        return None
    return value


class Outgoing(NamedTuple):
    """An HTTP body, and the further headers to send with it."""

    body: Json
    headers: dict[str, str]


@dataclass
class InterceptedTrip(RoundTrip[Outgoing]):
    """The round trip of a request that stubble sees as the provider will.

    `links` may be None if every request of the conversation names it, since none then has to be traced to it.
    """

    body: Json
    format: FormatName
    links: Links | None
    envelope: Envelope | None = None
    response_id: str | None = None
    patience: Patience = field(default_factory=Patience)

    reports_on_loop = True

    def outgoing(self, prepared: Prepared) -> Outgoing:
        """Splits a prepared request, which is written as an SDK's arguments, into an HTTP body and headers."""
        body = dict(prepared.request)
        headers, extra_body = body.pop("extra_headers", {}), body.pop("extra_body", {})
        if body.get("prompt_cache_key") != self.body.get("prompt_cache_key"):
            # A derived id changes after the first reply, and a new key would lose what is cached by then.
            body["prompt_cache_key"] = cache_key(self.conversation.id)
        return Outgoing(body | extra_body, headers)

    def should_retry(self, error: object, status: int | None = None) -> bool:
        """`status` is needed only if the error does not carry it as `status_code`."""
        status = status or getattr(error, "status_code", None)
        if status not in REFUSAL_STATUSES:  # The request was not at fault.
            return False
        with limited_waiting(self.patience):
            return self.conversation.observe_error(error, status=status)

    def fall_back(self, refused: Prepared | None = None, *, dry_run: bool = False) -> tuple[Outgoing, Prepared]:
        """What to send if the request could not be prepared, or in place of one that the provider `refused`."""
        request = Request(self.body, self.format, self.pool.clock(), self.envelope, dry_run=dry_run)
        with limited_waiting(self.patience):
            prepared = fallback_of(self.conversation, request, refused)
        return self.outgoing(prepared), prepared

    def reader(self) -> Reader:
        if self.body.get("stream"):
            return format_named(self.format).stream_reader()
        return JsonReader()

    def learn(self, snapshots: Iterable[Json]) -> None:
        with limited_waiting(self.patience):
            for response in snapshots:
                self._learn_from(response)

    def _learn_from(self, response: Json) -> None:
        self._link(response)
        # A stream that has begun cannot be retried, but the caller's next try can be made to fit.
        if error := response.get("error"):
            self.conversation.observe_error(error)
        if self.conversation.mode != "off" and lacks_usage_option(self.body, response):
            self._tell_of_no_usage()
        try:
            self.conversation.observe(response, self.prepared)
        except InvalidRequest as error:
            logger.warning("The usage of a response was not counted. %s", error)

    def _tell_of_no_usage(self) -> None:
        """stubble does not add the option, since it brings a chunk with no choices, on which many clients fail."""
        if self.conversation not in _told_of_no_usage:
            _told_of_no_usage.add(self.conversation)
            logger.warning(_NO_USAGE)

    def _prepare(self) -> tuple[Outgoing, Prepared]:
        with limited_waiting(self.patience):
            prepared = self.conversation.prepare(self.body, self.format, envelope=self.envelope)
            if self.links and prepared.report.edited:
                self.links.pin(self.conversation.id)
        return self.outgoing(prepared), prepared

    def _link(self, response: Json) -> None:
        """A later request may show whose it is only by this response's id, or by the summary in it."""
        if self.links is None:
            return
        response_id = response.get("id")
        if response_id and isinstance(response_id, str) and response_id != self.response_id:
            self.response_id = response_id
            self.links.add(response_id, self.conversation.id)
        server = format_named(self.format).server_context
        if server and (summary := server.summary_id(response)):
            self.links.add(summary, self.conversation.id)


class Interceptor(PoolArguments):
    """The base class of the integrations that see a provider's real requests."""

    def __post_init__(self) -> None:
        arguments = {field.name: getattr(self, field.name) for field in fields(PoolArguments)}
        arguments["on_report"] = self._on_report
        self.pool = Pool(**arguments)
        self._links = Links(self.pool.config, self.clock)

    @limited_waiting()
    def conversation_of(self, response: Response) -> Conversation:
        """The conversation in which the model gave this response."""
        return self.pool.conversation(self._links.conversation_id(response.id))

    def read_output(self, response: Response, arguments: Any) -> Any:
        """The content of the result for a call to `read_output` in this response, with images where they fit."""
        return self.conversation_of(response).read_output_content(arguments, self._format_of(response))

    async def aread_output(self, response: Response, arguments: Any) -> Any:
        return await in_thread(self.read_output, response, arguments)

    def _format_of(self, response: Response) -> FormatName:
        """Tells OpenAI's two formats apart. A host with another format overrides this."""
        if hasattr(response, "output"):
            return "openai-responses"
        return "openai-chat"

    @limited_waiting()
    def _conversation_for(self, body: Json, format: FormatName, name: str | None, nonce: str) -> Conversation:
        if name is not None:
            return self.pool.conversation(name)
        if self.catalog:
            return self._traced(body, format, nonce, self.catalog)
        return self.pool.conversation(identify(body, format, self._links, nonce))

    def _traced(self, body: Json, format: FormatName, nonce: str, catalog: Catalog) -> Conversation:
        """A derived id changes during the first turns, and what the catalog added by then must be sent again."""
        # Two users who open alike must not get each other's memory.
        salt = digest(*(str(path) for paths in catalog.sources.values() for path in paths))
        ids = ids_so_far(body, format, self._links, nonce, salt=f"{salt}-")
        conversation = self.pool.conversation(chosen_id(ids, self._links))
        # Nothing in a later request names the first. Any first request with the same words was given the same.
        opening = digest(ids[0].partition("~")[0], *catalog.tools)
        if ids[0].endswith(digest(nonce)):  # This is the first request.
            self._links.add(opening, conversation.id)
        elif len(ids) == 1:  # The id before this one was the first request's.
            conversation.adopt(self.pool.conversation(self._links.conversation_id(opening)))
        else:
            conversation.adopt(self.pool.conversation(ids[-2]))
        return conversation

    def _on_report(self, conversation_id: str, report: Report) -> None:
        """`on_report` is looked up each time, because a program may set it after it made this object."""
        if self.on_report is not None:
            self.on_report(conversation_id, report)
