"""One call of a model, in the order that every host follows."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from stubble.conversation import Conversation
from stubble.integrations.pool import Pool
from stubble.report import Prepared, Report
from stubble.threads import in_thread

Request = TypeVar("Request")
Response = TypeVar("Response")


@dataclass
class RoundTrip(ABC, Generic[Request]):
    """Prepares a request, reports it and sends it. If an error shows how to make it pass, does that once more.

    The host then observes the response against `prepared`, since only it knows when a stream's usage has arrived.
    """

    pool: Pool
    conversation: Conversation
    prepared: Prepared | None = field(default=None, init=False)

    # Whether an async call runs `on_report` on the event loop, and not in the thread that prepared the request.
    reports_on_loop: ClassVar[bool] = False

    def send(self, call: Callable[[Request], Response]) -> Response:
        request = self.next_request()
        try:
            return call(request)
        except Exception as error:
            if not self.should_retry(error):
                raise
            return call(self.next_request())

    async def asend(self, call: Callable[[Request], Awaitable[Response]]) -> Response:
        request = await self.anext_request()
        try:
            return await call(request)
        except Exception as error:
            if not await in_thread(self.should_retry, error):
                raise
            return await call(await self.anext_request())

    def next_request(self) -> Request:
        request, self.prepared = self._prepare()
        self._report(self.prepared.report)
        return request

    async def anext_request(self) -> Request:
        if not self.reports_on_loop:
            return await in_thread(self.next_request)
        request, self.prepared = await in_thread(self._prepare)
        self._report(self.prepared.report)
        return request

    def should_retry(self, error: object) -> bool:
        """Learns from an error. Returns True if preparing again gives another request, which may pass."""
        return self.conversation.observe_error(error)

    @abstractmethod
    def _prepare(self) -> tuple[Request, Prepared]:
        """The request as the host's call takes it, and what the conversation made of it."""

    def _report(self, report: Report) -> None:
        self.pool.report(self.conversation.id, report)
