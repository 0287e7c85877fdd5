"""The callback, and the wrappers that do for LiteLLM's SDK what a callback cannot.

LiteLLM lets a callback change an async call, once the model behind an alias is chosen. That is enough for its proxy
server. It has no such hook for a sync call, and none that sends a call again, so `install` also wraps its functions.
"""

import inspect
import logging
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger

from offload import tool_definition
from stubble.errors import ConfigError, ContextOverflow, InvalidRequest
from stubble.formats import FormatName, format_named
from stubble.formats.plain import Json, plain
from stubble.integrations.intercept.interceptor import InterceptedTrip, Interceptor, Outgoing
from stubble.integrations.litellm.arguments import envelope_of, request_in, unnamed, with_request
from stubble.report import Prepared
from stubble.summarizers import summarizing
from stubble.threads import in_thread

logger = logging.getLogger("stubble")

_SDK_FORMATS: dict[str, FormatName] = {
    "completion": "openai-chat",
    "acompletion": "openai-chat",
    "responses": "openai-responses",
    "aresponses": "openai-responses",
}
_FORMATS: dict[str, FormatName] = {**_SDK_FORMATS, "anthropic_messages": "anthropic"}
# A request that stubble cannot read is left for LiteLLM to judge.
_UNREADABLE = "A request goes to LiteLLM unchanged. %s"

# LiteLLM calls its own functions to retry a request or to translate it. By then the request is prepared.
_in_prepared_call = ContextVar("in_prepared_call", default=False)


class _Trip(InterceptedTrip):
    reports_on_loop = False

    def should_retry(self, error: object, status: int | None = None) -> bool:
        """LiteLLM gives some providers' refusals another status, so every error is read."""
        return self.conversation.observe_error(error, status=status)

    def _prepare(self) -> tuple[Outgoing, Prepared]:
        try:
            return super()._prepare()
        except ContextOverflow as error:
            # This is the error that LiteLLM's fallbacks, and the agents built on it, know how to handle.
            raise litellm.ContextWindowExceededError(str(error), self.body["model"], "stubble") from error


class StubbleCallback(Interceptor, CustomLogger):  # type: ignore[misc]
    """One of these serves every model and conversation in a process."""

    def __post_init__(self) -> None:
        super().__post_init__()
        CustomLogger.__init__(self)
        self._trips: dict[str, _Trip] = {}
        self._replaced: dict[str, Callable[..., Any]] = {}

    def install(self) -> None:
        """Send `litellm.completion`, `litellm.responses` and their async forms through stubble, from now on."""
        if any(isinstance(each, StubbleCallback) for each in litellm.callbacks):
            raise ConfigError("A StubbleCallback is already among LiteLLM's callbacks. Uninstall it first.")
        litellm.callbacks.append(self)
        for name, format in _SDK_FORMATS.items():
            function = self._replaced[name] = getattr(litellm, name)
            if inspect.iscoroutinefunction(function):
                wrapper = self._wrap_async(function, format)
            else:
                wrapper = self._wrap(function, format)
            setattr(litellm, name, wraps(function)(wrapper))

    def uninstall(self) -> None:
        litellm.logging_callback_manager.remove_callback_from_all_lists(self)
        while self._replaced:
            setattr(litellm, *self._replaced.popitem())

    def tool(self, format: FormatName = "openai-chat") -> Json:
        """The definition of `read_output`."""
        return format_named(format).tool(tool_definition())

    async def async_pre_call_deployment_hook(self, kwargs: Json, call_type: Any) -> Json | None:
        format, log = _format_called(call_type), kwargs["litellm_logging_obj"]
        if format is None or _passes_through(kwargs):
            return None
        earlier = self._trips.get(log.litellm_call_id)
        if earlier and earlier.format != format:  # This is LiteLLM's translation of a request that is already prepared.
            return None
        arguments, name = unnamed({"model": log.model, **kwargs})
        try:
            trip = await in_thread(self._trip, arguments, format, name)
            arguments = with_request(arguments, await trip.anext_request())
            self._remember(log, trip)
        except InvalidRequest as error:
            logger.warning(_UNREADABLE, error)
        if "model" not in kwargs:  # The caller gave it by position, and LiteLLM will pass it that way again.
            del arguments["model"]
        return arguments

    async def async_post_call_success_deployment_hook(self, request_data: Json, response: Any, call_type: Any) -> None:
        if trip := self._trip_of(request_data, _format_called(call_type)):
            await in_thread(trip.learn, [plain(response)])

    async def async_post_call_failure_deployment_hook(
        self, request_data: Json, exception: Exception, call_type: Any, fallback_depth: int | None = None
    ) -> None:
        if trip := self._trip_of(request_data, _format_called(call_type)):
            await in_thread(trip.conversation.observe_error, exception)

    def log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        """LiteLLM adds up a stream's usage only for its loggers, which it calls in the background."""
        if kwargs.get("stream") and (trip := self._trips.pop(kwargs["litellm_call_id"], None)):
            trip.learn([plain(response_obj)])

    async def async_log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        await in_thread(self.log_success_event, kwargs, response_obj, start_time, end_time)

    def log_pre_api_call(self, model: str, messages: Any, kwargs: Json) -> None:
        is_sync = kwargs.get("call_type") in ("completion", "responses")
        if is_sync and not self._replaced and kwargs.get("litellm_call_id") not in self._trips:
            warnings.warn("stubble cannot see LiteLLM's sync calls until you call its install().", stacklevel=1)

    def _wrap(self, function: Callable[..., Any], format: FormatName) -> Callable[..., Any]:
        def call(*positional: Any, **keywords: Any) -> Any:
            # For a sync call with `fallbacks`, newer versions of LiteLLM have run the async hook already.
            if _passes_through(keywords) or self._trip_of(keywords, format):
                return function(*positional, **keywords)
            arguments, name = unnamed(_by_name(function, positional, keywords))
            with _prepared_call():
                try:
                    trip = self._trip(arguments, format, name)
                    result = trip.send(lambda outgoing: function(**with_request(arguments, outgoing)))
                except InvalidRequest as error:
                    logger.warning(_UNREADABLE, error)
                    return function(**arguments)
            return self._learn(trip, result)

        return call

    def _wrap_async(self, function: Callable[..., Any], format: FormatName) -> Callable[..., Any]:
        async def call(*positional: Any, **keywords: Any) -> Any:
            if _passes_through(keywords):
                return await function(*positional, **keywords)
            arguments, name = unnamed(_by_name(function, positional, keywords))
            with _prepared_call():
                try:
                    trip = await in_thread(self._trip, arguments, format, name)
                    result = await trip.asend(lambda outgoing: function(**with_request(arguments, outgoing)))
                except InvalidRequest as error:
                    logger.warning(_UNREADABLE, error)
                    return await function(**arguments)
            return await in_thread(self._learn, trip, result)

        return call

    def _trip(self, arguments: Json, format: FormatName, name: str | None) -> _Trip:
        body = request_in(arguments)
        conversation = self._conversation_for(body, format, name, uuid.uuid4().hex)
        return _Trip(self.pool, conversation, body, format, self._links, envelope_of(arguments, format))

    def _learn(self, trip: _Trip, result: Any) -> Any:
        if hasattr(result, "logging_obj"):  # A stream, whose usage comes later to `log_success_event`.
            self._remember(result.logging_obj, trip)
            _watch_ids(result, lambda response_id: self._links.add(response_id, trip.conversation.id))
            return result
        trip.learn([plain(result)])
        return trip.conversation.ordinary_calls(result)

    def _remember(self, log: Any, trip: _Trip) -> None:
        """Keep the trip for as long as LiteLLM keeps its own record of the call, however the call ends."""
        self._trips[log.litellm_call_id] = trip
        weakref.finalize(log, self._trips.pop, log.litellm_call_id, None)

    def _trip_of(self, arguments: Json, format: FormatName | None) -> _Trip | None:
        trip = self._trips.get(getattr(arguments.get("litellm_logging_obj"), "litellm_call_id", ""))
        if trip and trip.format == format:
            return trip
        return None


def _format_called(call_type: Any) -> FormatName | None:
    if not call_type:
        return None
    return _FORMATS.get(call_type.value)


def _passes_through(keywords: Json) -> bool:
    """Given `fallbacks`, LiteLLM makes a call for each model in turn, and it is those that are prepared."""
    return _in_prepared_call.get() or bool(summarizing.get()) or bool(keywords.get("fallbacks"))


def _by_name(function: Callable[..., Any], positional: tuple[Any, ...], keywords: Json) -> Json:
    return dict(**inspect.signature(function).bind_partial(*positional).arguments, **keywords)


def _watch_ids(stream: Any, found: Callable[[str], None]) -> None:
    """Calls `found` with the id of a stream's response, before the stream's reader can act on that response.

    The stream stays the same object, since LiteLLM and its users check its type.
    """
    base: Any = type(stream)
    seen: set[str] = set()

    def new_id(chunk: Any) -> str | None:
        response_id = getattr(getattr(chunk, "response", chunk), "id", None)
        if not isinstance(response_id, str) or response_id in seen:
            return None
        seen.add(response_id)
        return response_id

    def next_chunk(self: Any) -> Any:
        chunk = base.__next__(self)
        if response_id := new_id(chunk):
            found(response_id)
        return chunk

    async def anext_chunk(self: Any) -> Any:
        chunk = await base.__anext__(self)
        if response_id := new_id(chunk):
            await in_thread(found, response_id)
        return chunk

    stream.__class__ = type(base.__name__, (base,), {"__next__": next_chunk, "__anext__": anext_chunk})


@contextmanager
def _prepared_call() -> Iterator[None]:
    token = _in_prepared_call.set(True)
    try:
        yield
    finally:
        _in_prepared_call.reset(token)
