"""One client's many conversations, and one request's round trip."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

from masking import Describe
from stubble.catalog.catalog import Catalog
from stubble.config import Config
from stubble.conversation import Conversation
from stubble.errors import InvalidRequest
from stubble.formats import FormatName, format_named
from stubble.formats.neutral import Envelope
from stubble.formats.plain import Json, digest
from stubble.formats.streams import JsonReader, Reader
from stubble.integrations.intercept.identity import cache_key, chosen_id, identify, ids_so_far
from stubble.integrations.intercept.links import Links
from stubble.integrations.pool import OnReport, Pool
from stubble.report import Prepared, Report
from stubble.summarizers import Summarizer
from stubble.threads import in_thread

logger = logging.getLogger("stubble")

NAME_HEADER = "stubble-conversation"
# The statuses with which a provider refuses a request for what is in it.
REFUSAL_STATUSES = (400, 413, 422)


class Response(Protocol):
    @property
    def id(self) -> str: ...


def named(conversation_id: str) -> dict[str, str]:
    """The `extra_headers` that put a request in this conversation. They are not sent on."""
    return {NAME_HEADER: conversation_id}


def header(headers: Mapping[str, object], name: str) -> str | None:
    return {key.lower(): value if isinstance(value, str) else None for key, value in headers.items()}.get(name)


@dataclass
class RoundTrip:
    """One call, from the body that the caller gave to the response.

    `links` may be None if every request of the conversation names it, since none then has to be traced to it.
    """

    conversation: Conversation
    body: Json
    format: FormatName
    links: Links | None
    prepared: Prepared | None = None
    response_id: str | None = None
    envelope: Envelope | None = None

    def prepare(self) -> tuple[Json, dict[str, str], Report]:
        """The body and the further headers to send."""
        self.prepared = self.conversation.prepare(self.body, self.format, envelope=self.envelope)
        if self.links and self.prepared.report.edited:
            self.links.pin(self.conversation.id)
        return *self.outgoing(self.prepared), self.prepared.report

    def outgoing(self, prepared: Prepared) -> tuple[Json, dict[str, str]]:
        """Splits a prepared request, which is written as an SDK's arguments, into an HTTP body and headers."""
        body = dict(prepared.request)
        headers, extra_body = body.pop("extra_headers", {}), body.pop("extra_body", {})
        if body.get("prompt_cache_key") != self.body.get("prompt_cache_key"):
            # A derived id changes after the first reply, and a new key would lose what is cached by then.
            body["prompt_cache_key"] = cache_key(self.conversation.id)
        return body | extra_body, headers

    def can_mend(self, status: int, error: object) -> bool:
        """Learns from an error. Returns True if preparing again gives another request, which may pass."""
        return status in REFUSAL_STATUSES and self.conversation.observe_error(error, status=status)

    def reader(self) -> Reader:
        return format_named(self.format).stream_reader() if self.body.get("stream") else JsonReader()

    def learn(self, snapshots: Iterable[Json]) -> None:
        server = format_named(self.format).server_context
        for response in snapshots:
            if self.links and isinstance(id_ := response.get("id"), str) and id_ and id_ != self.response_id:
                self.response_id = id_
                self.links.add(id_, self.conversation.id)
            if self.links and server and (summary := server.summary_id(response)):
                self.links.add(summary, self.conversation.id)
            # A stream that has begun cannot be retried, but the caller's next try can be made to fit.
            if error := response.get("error"):
                self.conversation.observe_error(error)
            try:
                self.conversation.observe(response, self.prepared)
            except InvalidRequest as error:
                logger.warning("The usage of a response was not counted. %s", error)


@dataclass(eq=False)
class Interceptor(ABC):
    """The arguments are those of `Pool`."""

    config: Config | None = None
    _: KW_ONLY
    on_report: OnReport | None = None
    summarizer: Summarizer | None = None
    stubs: Mapping[str, Describe] | None = None
    catalog: Catalog | None = None
    clock: Callable[[], float] = time.time
    size: int = 256

    def __post_init__(self) -> None:
        self.pool = Pool(
            self.config,
            on_report=self._on_report,
            summarizer=self.summarizer,
            stubs=self.stubs,
            catalog=self.catalog,
            clock=self.clock,
            size=self.size,
        )
        self._links = Links(self.pool.config, self.clock)

    def conversation_of(self, response: Response) -> Conversation:
        """The conversation in which the model gave this response."""
        return self.pool.conversation(self._links.conversation_id(response.id))

    def read_output(self, response: Response, arguments: Any) -> Any:
        """The content of the result for a call to `read_output` in this response, with images where they fit."""
        return self.conversation_of(response).read_output_content(arguments, self._format_of(response))

    async def aread_output(self, response: Response, arguments: Any) -> Any:
        return await in_thread(self.read_output, response, arguments)

    @abstractmethod
    def _format_of(self, response: Response) -> FormatName: ...

    def _begin(self, body: Json, format: FormatName, name: str | None, nonce: str) -> RoundTrip:
        if name is None and self.catalog:
            return RoundTrip(self._traced(body, format, nonce, self.catalog), body, format, self._links)
        conversation_id = identify(body, format, self._links, nonce) if name is None else name
        return RoundTrip(self.pool.conversation(conversation_id), body, format, self._links)

    def _traced(self, body: Json, format: FormatName, nonce: str, catalog: Catalog) -> Conversation:
        """A derived id changes during the first turns, and what the catalog added by then must be sent again."""
        # Two users who open alike must not get each other's memory.
        salt = digest(*(str(path) for paths in catalog.sources.values() for path in paths))
        ids = ids_so_far(body, format, self._links, nonce, salt=f"{salt}-")
        conversation = self.pool.conversation(chosen_id(ids, self._links))
        # Nothing in a later request names the first. Any first request with the same words was given the same.
        opening = digest(ids[0].partition("~")[0], *catalog.tools)
        if ids[0].endswith(digest(nonce)):
            self._links.add(opening, conversation.id)
        else:
            conversation.adopt(self.pool.conversation(ids[-2] if ids[1:] else self._links.conversation_id(opening)))
        return conversation

    def _on_report(self, conversation_id: str, report: Report) -> None:
        """`on_report` is looked up each time, because a program may set it after it made this object."""
        if self.on_report is not None:
            self.on_report(conversation_id, report)
