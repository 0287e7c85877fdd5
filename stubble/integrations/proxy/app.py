"""The proxy as an ASGI application. It relays each request, and lets a `ModelCall` rewrite those that hold a prompt."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote

from stubble.errors import needs_extra

with needs_extra("proxy"):
    import anyio
    import httpx2
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.types import Message, Receive, Scope, Send

    from stubble.integrations.proxy.compression import readable_encodings
    from stubble.integrations.proxy.metrics import Metrics
    from stubble.integrations.proxy.network import Network

from stubble.integrations.intercept.interceptor import NAME_HEADER, REFUSAL_STATUSES
from stubble.integrations.pool import Pool
from stubble.integrations.proxy.admission import Refused, admit, read_body
from stubble.integrations.proxy.conversations import Conversations, KnownClient
from stubble.integrations.proxy.headers import end_to_end, joined
from stubble.integrations.proxy.model_call import ErrorReply, ModelCall
from stubble.integrations.proxy.own_routes import own_response
from stubble.integrations.proxy.routes import ChooseUpstream, route_of, unmanaged_api
from stubble.integrations.proxy.status import StatusLines
from stubble.threads import in_thread

logger = logging.getLogger("stubble")

_CONNECT_SECONDS = 30
_LOOK_FOR_ERASURES_SECONDS = 10.0
_NO_UPSTREAM = (
    "This request does not show which provider it is for, or is for Azure, Vertex AI or Bedrock. "
    "Start the proxy with --upstream."
)


class Proxy:
    """With `single_user` or `shared_ids`, conversations are not kept apart by API key, and keep the client's ids."""

    def __init__(
        self,
        pool: Pool,
        upstream: ChooseUpstream,
        *,
        single_user: bool = False,
        allowed_hosts: Collection[str] = (),
        shared_ids: bool = False,
        client: KnownClient | None = None,
    ) -> None:
        client = client or KnownClient()
        self._pool, self._upstream = pool, upstream
        self._conversations = Conversations(pool, client, single_user=single_user, shared_ids=shared_ids)
        self._allowed_hosts = [host.lower() for host in allowed_hosts]
        self._status_lines = StatusLines()
        self.metrics = Metrics()
        self._unmanaged_apis: set[str] = set()
        self._http = httpx2.AsyncClient(
            # A model may think for many minutes. It is for the client to give up, which closes the call.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            transport=Network(client.network),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, has_begun = Request({**scope, "headers": joined(scope["headers"])}, receive), False

        async def send_and_count(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                self._count(request, message["status"])
            await send(message)

        try:
            await self._answer(request, receive, send_and_count)
        except asyncio.CancelledError:  # The server does this when it stops, once it has waited long enough.
            logger.warning("A request was cut off, because the proxy had to stop.")
            if not has_begun:
                await Refused(503, "The proxy has stopped. Try again.").response()(scope, receive, send_and_count)

    def _count(self, request: Request, status: int) -> None:
        path = request.scope["path"]
        if route := route_of(request.method, path):
            self.metrics.requests.labels(route.format, status).inc()
        elif not path.startswith("/stubble/"):  # Probes and scrapes would drown the rest.
            self.metrics.requests.labels("other", status).inc()

    async def _answer(self, request: Request, receive: Receive, send: Send) -> None:
        scope = request.scope
        try:
            admit(request, self._allowed_hosts)
            if response := own_response(request, self.metrics):
                return await response(scope, receive, send)
            if (request.method, scope["path"]) == ("DELETE", "/stubble/conversation"):
                await in_thread(self._conversations.erase, request.headers, request.query_params)
                return await Response(status_code=204)(scope, receive, send)
            content = await read_body(request)
        except Refused as refused:
            return await refused.response()(scope, receive, send)
        except ClientDisconnect:
            return None

        async with anyio.create_task_group() as tasks:

            async def stop_on_hang_up() -> None:
                await receive()  # The body has been read, so the only message left is the disconnection.
                tasks.cancel_scope.cancel()

            tasks.start_soon(stop_on_hang_up)
            try:
                await self._relay(request, content, send)
            except Refused as refused:
                await refused.response()(scope, receive, send)
            tasks.cancel_scope.cancel()
        return None

    async def watch_for_erasures(self) -> None:
        """Runs until it is cancelled. No request may ever come for a conversation that another process has erased."""
        while True:
            await asyncio.sleep(_LOOK_FOR_ERASURES_SECONDS)
            await in_thread(self._pool.forget_erased)

    async def aclose(self) -> None:
        await self._http.aclose()
        await in_thread(self._status_lines.close)

    async def _relay(self, request: Request, content: bytes, send: Send) -> None:
        url, call = self._target(request), None
        if route := route_of(request.method, request.scope["path"]):
            call = ModelCall(self._conversations, route)
            with self.metrics.added_latency.time():
                await in_thread(call.begin, request.headers, request.query_params, content)
        else:
            self._warn_once_if_a_model_call(request)
        try:
            await self._exchange(request, url, content, call, send)
        finally:
            if call and call.fallback:
                self.metrics.fallbacks.labels(call.fallback).inc()
            if call and (outcome := call.outcome()):
                self._status_lines.update(outcome)

    def _warn_once_if_a_model_call(self, request: Request) -> None:
        api = unmanaged_api(request.method, request.scope["path"])
        if api and api not in self._unmanaged_apis:
            self._unmanaged_apis.add(api)
            logger.warning("Calls to %s are only relayed. stubble does not shorten or count them.", api)

    async def _exchange(
        self, request: Request, url: httpx2.URL, content: bytes, call: ModelCall | None, send: Send
    ) -> None:
        while True:
            response = await self._open(_outgoing(request, url, content, call))
            try:
                chunks: AsyncIterator[bytes] = response.aiter_raw()
                if call and response.status_code in REFUSAL_STATUSES:
                    refusal = ErrorReply(response.status_code, response.headers, b"".join([c async for c in chunks]))
                    if (error := await in_thread(call.error_for_client, refusal)) is None:
                        continue
                    head = httpx2.Response(error.status, headers=error.headers)
                    return await _send_on(head, _once(error.content), call, send)
                return await _send_on(response, chunks, call, send)
            except httpx2.TransportError as error:
                # The reply is left unfinished, so the server drops the connection and the client sees the break too.
                return logger.warning("The upstream broke off a reply (%s).", type(error).__name__)
            finally:
                with anyio.CancelScope(shield=True):
                    await response.aclose()

    def _target(self, request: Request) -> httpx2.URL:
        path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
        if (upstream := self._upstream(f"{path}?{query}", request.headers)) is None:
            raise Refused(404, _NO_UPSTREAM)
        with suppress(httpx2.InvalidURL):
            return httpx2.URL(upstream.target(path, query))
        raise Refused(400, "The request's path does not make a valid URL.")

    async def _open(self, outgoing: httpx2.Request) -> httpx2.Response:
        try:
            return await self._http.send(outgoing, stream=True)
        except httpx2.TransportError as error:
            # The text of a protocol error may quote a header, and so a key.
            cause = error if isinstance(error, httpx2.NetworkError | httpx2.ProxyError) else ""
            message = f"The upstream {outgoing.url.netloc.decode()} did not answer ({type(error).__name__}). {cause}"
            logger.warning("%s", message.strip())
            raise Refused(502, message.strip()) from None


def _outgoing(request: Request, url: httpx2.URL, content: bytes, call: ModelCall | None) -> httpx2.Request:
    headers = httpx2.Headers(end_to_end(request.headers.raw, "host", "content-length", "expect", NAME_HEADER))
    if call and call.conversation_id and "accept-encoding" in headers:
        headers["accept-encoding"] = readable_encodings(headers["accept-encoding"])
    if call and call.rewrite:
        content = call.rewrite.body
        headers.pop("content-encoding", None)
        headers.update(call.rewrite.headers)
    return httpx2.Request(request.method, url, headers=headers, content=content)


async def _send_on(response: httpx2.Response, chunks: AsyncIterator[bytes], call: ModelCall | None, send: Send) -> None:
    headers = end_to_end(response.headers.raw)
    if call and call.conversation_id:
        headers.append((NAME_HEADER.encode(), quote(call.conversation_id, safe="/:", errors="replace").encode()))
    unsent: list[Message] = [{"type": "http.response.start", "status": response.status_code, "headers": headers}]

    async def send_unsent() -> None:
        while unsent:
            await send(unsent.pop(0))

    listener = call.accepted(response.headers) if call and response.is_success else None
    length, is_last = response.headers.get("content-length"), False
    # A client may hang up or ask again as soon as it has what it needs. So each chunk is learnt before it is sent on,
    # and a reply that is not streamed is learnt before even its status is.
    is_held_back = listener is not None and length is not None
    try:
        if not is_held_back:
            await send_unsent()
        async for chunk in chunks:
            if listener:
                is_last = str(response.num_bytes_downloaded) == length
                await listener.hear(chunk, is_last=is_last)
            unsent.append({"type": "http.response.body", "body": chunk, "more_body": True})
            if not is_held_back:
                await send_unsent()
    finally:
        with anyio.CancelScope(shield=True):
            if listener and not is_last:  # A reply is billed even if either side breaks it off.
                await listener.hear(b"", is_last=True)
            await send_unsent()
    await send({"type": "http.response.body"})


async def _once(chunk: bytes) -> AsyncIterator[bytes]:
    yield chunk
