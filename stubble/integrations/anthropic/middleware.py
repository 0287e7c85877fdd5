"""The middleware, which the SDK runs around each attempt at a request."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware, omit
from anthropic.types import ToolParam

from offload import tool_definition
from stubble.formats import FormatName
from stubble.formats.anthropic_options import BETA_HEADER
from stubble.formats.plain import Json
from stubble.integrations.anthropic.runner import (
    AsyncCatalogTool,
    AsyncReadOutput,
    CatalogTool,
    OpenCalls,
    ReadOutput,
    last_conversation,
)
from stubble.integrations.intercept.interceptor import (
    NAME_HEADER,
    REFUSAL_STATUSES,
    InterceptedTrip,
    Interceptor,
    Outgoing,
    Response,
    header,
)
from stubble.integrations.intercept.tap import awatch, watch
from stubble.integrations.pool import own_tools
from stubble.report import Report
from stubble.summarizers import summarizing
from stubble.threads import in_thread


@dataclass
class _Trip(InterceptedTrip):
    """`is_repeat` is set if the SDK is retrying a request, which was reported on its first attempt."""

    is_repeat: bool = False

    def _report(self, report: Report) -> None:
        if report.edited or not self.is_repeat:
            super()._report(report)
        self.is_repeat = False


class _Refusal(Exception):
    """Middleware is given a refusal as a response, and a round trip needs it as an error."""

    def __init__(self, response: Any, text: str) -> None:
        super().__init__(text)
        self.response = response
        self.status_code = response.status_code


class StubbleMiddleware(Interceptor, Middleware):
    """One of these serves any number of clients, sync and async, and of conversations."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._open_calls = OpenCalls(self.pool)

    def retrieval_tool(self) -> ToolParam:
        """The definition of `read_output`, for a loop of your own. Answer its calls with `read_output`."""
        return cast(ToolParam, tool_definition())

    def runnable_tool(self) -> ReadOutput:
        """`read_output` for `tool_runner`. Any number of runners can share it."""
        return ReadOutput(self._open_calls)

    def async_runnable_tool(self) -> AsyncReadOutput:
        return AsyncReadOutput(self._open_calls)

    def catalog_tools(self) -> list[CatalogTool]:
        """The tools that the catalog adds, for `tool_runner`, which warns of a call to any that it does not know."""
        return [CatalogTool(tool) for tool in own_tools(self.catalog)]

    def async_catalog_tools(self) -> list[AsyncCatalogTool]:
        return [AsyncCatalogTool(tool) for tool in own_tools(self.catalog)]

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        if not _asks_for_a_reply(request):
            return call_next(_unnamed(request))
        trip = self._trip(request)
        last_conversation.set(trip.conversation.id)

        def call(outgoing: Outgoing) -> APIResponse[Any]:
            response = call_next(self._with_request(request, outgoing))
            if response.status_code in REFUSAL_STATUSES:
                raise _Refusal(response, response.text())
            return response

        try:
            response = trip.send(call)
        except _Refusal as refusal:
            response = refusal.response
        if response.http_response.is_success:
            watch(response.http_response, trip.reader(), partial(self._learn, trip))
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        if not _asks_for_a_reply(request):
            return await call_next(_unnamed(request))
        trip = await in_thread(self._trip, request)
        last_conversation.set(trip.conversation.id)

        async def call(outgoing: Outgoing) -> AsyncAPIResponse[Any]:
            response = await call_next(self._with_request(request, outgoing))
            if response.status_code in REFUSAL_STATUSES:
                raise _Refusal(response, await response.text())
            return response

        try:
            response = await trip.asend(call)
        except _Refusal as refusal:
            response = refusal.response
        if response.http_response.is_success:
            await awatch(response.http_response, trip.reader(), partial(self._learn, trip))
        return response

    def _format_of(self, response: Response) -> FormatName:
        return "anthropic"

    def _trip(self, request: APIRequest) -> _Trip:
        body = dict(cast(Json, request.json))
        if betas := header(request.headers, BETA_HEADER):
            body["extra_headers"] = {BETA_HEADER: betas}
        # The SDK runs middleware once for each attempt, and gives the attempts of one call the same key.
        nonce = str(request.options.idempotency_key)
        conversation = self._conversation_for(body, "anthropic", header(request.headers, NAME_HEADER), nonce)
        return _Trip(self.pool, conversation, body, "anthropic", self._links, is_repeat=request.retries_taken > 0)

    def _with_request(self, request: APIRequest, outgoing: Outgoing) -> APIRequest:
        self._open_calls.close(outgoing.body)
        return request.copy(body=outgoing.body, headers={**request.headers, **outgoing.headers, NAME_HEADER: omit})

    def _learn(self, trip: _Trip, snapshots: Iterable[Json]) -> None:
        for response in snapshots:
            self._open_calls.open(trip.conversation.id, response)
            trip.learn([response])


def _asks_for_a_reply(request: APIRequest) -> bool:
    is_create = (request.method.lower(), request.path) == ("post", "/v1/messages")
    return is_create and isinstance(request.json, dict) and not summarizing.get()


def _unnamed(request: APIRequest) -> APIRequest:
    if header(request.headers, NAME_HEADER) is None:
        return request
    return request.copy(headers={**request.headers, NAME_HEADER: omit})
