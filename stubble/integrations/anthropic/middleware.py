"""The middleware, which the SDK runs around each attempt at a request."""

from collections.abc import Iterable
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
    Interceptor,
    Response,
    RoundTrip,
    header,
)
from stubble.integrations.intercept.tap import awatch, watch
from stubble.report import Report
from stubble.summarizers import summarizing
from stubble.threads import in_thread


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
        return [CatalogTool(tool) for tool in self.catalog.own_tools()] if self.catalog else []

    def async_catalog_tools(self) -> list[AsyncCatalogTool]:
        return [AsyncCatalogTool(tool) for tool in self.catalog.own_tools()] if self.catalog else []

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        if not _asks_for_a_reply(request):
            return call_next(_unnamed(request))
        trip = self._trip(request)
        last_conversation.set(trip.conversation.id)

        def send(*, is_repeat: bool) -> APIResponse[Any]:
            outgoing, report = self._prepare(request, trip)
            if report.edited or not is_repeat:
                self.pool.report(trip.conversation.id, report)
            return call_next(outgoing)

        response = send(is_repeat=request.retries_taken > 0)
        if response.status_code in REFUSAL_STATUSES and trip.can_mend(response.status_code, response.text()):
            response = send(is_repeat=False)
        if response.http_response.is_success:
            watch(response.http_response, trip.reader(), partial(self._learn, trip))
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        if not _asks_for_a_reply(request):
            return await call_next(_unnamed(request))
        trip = await in_thread(self._trip, request)
        last_conversation.set(trip.conversation.id)

        async def send(*, is_repeat: bool) -> AsyncAPIResponse[Any]:
            outgoing, report = await in_thread(self._prepare, request, trip)
            if report.edited or not is_repeat:
                self.pool.report(trip.conversation.id, report)
            return await call_next(outgoing)

        response = await send(is_repeat=request.retries_taken > 0)
        refused = response.status_code in REFUSAL_STATUSES
        if refused and await in_thread(trip.can_mend, response.status_code, await response.text()):
            response = await send(is_repeat=False)
        if response.http_response.is_success:
            await awatch(response.http_response, trip.reader(), partial(self._learn, trip))
        return response

    def _format_of(self, response: Response) -> FormatName:
        return "anthropic"

    def _trip(self, request: APIRequest) -> RoundTrip:
        body = dict(cast(Json, request.json))
        if betas := header(request.headers, BETA_HEADER):
            body["extra_headers"] = {BETA_HEADER: betas}
        # The SDK runs middleware once for each attempt, and gives the attempts of one call the same key.
        nonce = str(request.options.idempotency_key)
        return self._begin(body, "anthropic", header(request.headers, NAME_HEADER), nonce)

    def _prepare(self, request: APIRequest, trip: RoundTrip) -> tuple[APIRequest, Report]:
        body, headers, report = trip.prepare()
        self._open_calls.close(body)
        return request.copy(body=body, headers={**request.headers, **headers, NAME_HEADER: omit}), report

    def _learn(self, trip: RoundTrip, snapshots: Iterable[Json]) -> None:
        for response in snapshots:
            self._open_calls.open(trip.conversation.id, response)
            trip.learn([response])


def _asks_for_a_reply(request: APIRequest) -> bool:
    is_create = (request.method.lower(), request.path) == ("post", "/v1/messages")
    return is_create and isinstance(request.json, dict) and not summarizing.get()


def _unnamed(request: APIRequest) -> APIRequest:
    is_named = header(request.headers, NAME_HEADER) is not None
    return request.copy(headers={**request.headers, NAME_HEADER: omit}) if is_named else request
