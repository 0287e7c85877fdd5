"""stubble around a client of the OpenAI SDK: `client = StubbleWrapper().wrap(OpenAI())`.

That SDK takes no middleware. All its calls go through the client's `request` method, above its retries and its
signing, so a subclass overrides that one method. `with_options` keeps a client's class, and so keeps stubble.
"""

import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar, cast

from offload import tool_definition
from stubble.catalog.openai_streams import with_ordinary_calls
from stubble.errors import ConfigError, needs_extra
from stubble.formats import FormatName, format_named
from stubble.formats.plain import Json, plain
from stubble.integrations.intercept.interceptor import (
    NAME_HEADER,
    InterceptedTrip,
    Interceptor,
    Outgoing,
    header,
    named,
)
from stubble.integrations.intercept.tap import awatch, watch
from stubble.summarizers import summarizing
from stubble.threads import in_thread

with needs_extra("openai"):
    from openai import AsyncOpenAI, AsyncStream, NotGiven, Omit, OpenAI, Stream, omit
    from openai._models import FinalRequestOptions as Options
    from openai.types.chat import ChatCompletionFunctionToolParam
    from openai.types.responses import FunctionToolParam

__all__ = ["StubbleWrapper", "named"]

Client = TypeVar("Client", bound=OpenAI | AsyncOpenAI)

_FORMAT_OF_PATH: dict[str, FormatName] = {"/chat/completions": "openai-chat", "/responses": "openai-responses"}


class StubbleWrapper(Interceptor):
    """One of these serves any number of clients, sync and async, and of conversations."""

    def wrap(self, client: Client) -> Client:
        """A copy of the client whose `chat.completions` and `responses` go through stubble."""
        base: Any = type(client)
        if hasattr(base, "_stubble"):
            raise ConfigError("This client is already wrapped by stubble.")

        def request(client: Client, cast_to: type, options: Options, **streaming: Any) -> Any:
            call_next = partial(base.request, client, cast_to, **streaming)
            if isinstance(client, AsyncOpenAI):
                return self._handle_async(client, options, call_next)
            return self._handle(client, options, call_next)

        wrapped = cast(Client, client.copy())
        wrapped.__class__ = type(base.__name__, (base,), {"request": request, "_stubble": self})
        return wrapped

    def chat_tool(self, *, strict: bool = False) -> ChatCompletionFunctionToolParam:
        """The definition of `read_output` for `chat.completions`, whose `parse` takes only strict tools."""
        tool = format_named("openai-chat").tool(tool_definition())
        if strict:
            tool["function"] |= {"strict": True, "parameters": _strict(tool["function"]["parameters"])}
        return cast(ChatCompletionFunctionToolParam, tool)

    def responses_tool(self) -> FunctionToolParam:
        """The definition of `read_output` for `responses`."""
        return cast(FunctionToolParam, format_named("openai-responses").tool(tool_definition()))

    def _handle(self, client: Client, options: Options, call_next: Callable[[Options], Any]) -> Any:
        options, name = _unnamed(client, options)
        if not (format := _format_asked_for(options)):
            return call_next(options)
        trip = self._trip(options, format, name)
        result = trip.send(lambda outgoing: call_next(_with_request(options, outgoing, trip)))
        if response := _http_response(result):
            watch(response, trip.reader(), trip.learn)
        else:
            _learn_parsed(trip, result)
        return result

    async def _handle_async(
        self, client: Client, options: Options, call_next: Callable[[Options], Awaitable[Any]]
    ) -> Any:
        options, name = _unnamed(client, options)
        if not (format := _format_asked_for(options)):
            return await call_next(options)
        trip = await in_thread(self._trip, options, format, name)
        result = await trip.asend(lambda outgoing: call_next(_with_request(options, outgoing, trip)))
        if response := _http_response(result):
            await awatch(response, trip.reader(), trip.learn)
        else:
            await in_thread(_learn_parsed, trip, result)
        return result

    def _trip(self, options: Options, format: FormatName, name: str | None) -> InterceptedTrip:
        fields = {**cast(Json, options.json_data), **(options.extra_json or {})}
        body = {key: value for key, value in fields.items() if not isinstance(value, Omit | NotGiven)}
        conversation = self._conversation_for(body, format, name, uuid.uuid4().hex)
        return InterceptedTrip(self.pool, conversation, body, format, self._links)


def _format_asked_for(options: Options) -> FormatName | None:
    """None for a request that passes through: one to another endpoint, or the summariser's own."""
    if summarizing.get():
        return None
    if options.method.lower() != "post" or not isinstance(options.json_data, dict):
        return None
    return _FORMAT_OF_PATH.get(options.url.partition("?")[0])


def _unnamed(client: OpenAI | AsyncOpenAI, options: Options) -> tuple[Options, str | None]:
    """The options without the header that names the conversation, and the name."""
    headers = dict(options.headers or {})
    name = header({**client.default_headers, **headers}, NAME_HEADER)
    if name is None:
        return options, None
    others = {key: value for key, value in headers.items() if key.lower() != NAME_HEADER}
    return options.model_copy(update={"headers": {**others, NAME_HEADER: omit}}), name


def _with_request(options: Options, outgoing: Outgoing, trip: InterceptedTrip) -> Options:
    headers = {**(options.headers or {}), **outgoing.headers}
    changes = {"json_data": outgoing.body, "extra_json": None, "headers": headers}
    return cast(Options, with_ordinary_calls(options.model_copy(update=changes), trip.conversation))


def _http_response(result: Any) -> Any:
    """The HTTP response behind a stream or a raw response. A parsed one has none."""
    if isinstance(result, Stream | AsyncStream):
        return result.response
    return getattr(result, "http_response", None)


def _learn_parsed(trip: InterceptedTrip, result: Any) -> None:
    # The SDK hands over a body that is not JSON as text.
    if isinstance(response := plain(result), dict):
        trip.learn([response])


def _strict(schema: Json) -> Json:
    """Strict mode wants every argument, so the optional ones may be null."""
    properties = dict(schema["properties"])
    for name, field in schema["properties"].items():
        if name not in schema["required"]:
            properties[name] = {**field, "type": [field["type"], "null"]}
    return {**schema, "properties": properties, "required": list(properties), "additionalProperties": False}
