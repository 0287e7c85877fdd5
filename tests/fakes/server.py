"""Serves a fake over HTTP on the loopback interface."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from tests.fakes.exchange import Json, Rejected, Request
from tests.fakes.provider import FakeProvider

Fake = TypeVar("Fake", bound=FakeProvider)


@contextmanager
def serve(fake: Fake) -> Iterator[Fake]:
    """Serve at `fake.base_url`. An error in the script, such as a failed assertion, is raised on leaving."""
    with _Server(fake) as server:
        fake.base_url = f"http://127.0.0.1:{server.server_port}{fake.base_path}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield fake
        finally:
            server.shutdown()
            if server.errors:
                raise server.errors[0]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, fake: FakeProvider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fake = fake
        self.errors: list[Exception] = []


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        fake = self.server.fake
        payload = self.rfile.read(int(self.headers.get("content-length", 0)))
        route = re.fullmatch(fake.route, unquote(urlsplit(self.path).path))
        if route is None:
            self._answer(404, fake.error_body(Rejected(f"Not found: {self.path}", 404)))
            return
        headers = {name.lower(): ",".join(self.headers.get_all(name)) for name in self.headers}
        try:
            request = Request(json.loads(payload) | route.groupdict(), headers)
            response = fake.receive(request)
        except Rejected as rejection:
            self._answer(rejection.status, rejection.body, {"retry-after-ms": "1"})
        except Exception as error:
            self.server.errors.append(error)
            self._answer(500, fake.error_body(Rejected(repr(error), 500)), {"x-should-retry": "false"})
        else:
            if request.body.get("stream"):
                stream = "".join(map(_event, fake.events(request, response)))
                self._answer(200, stream, {"content-type": "text/event-stream"})
            else:
                self._answer(200, response)

    def _answer(self, status: int, body: Json | str, headers: dict[str, str] | None = None) -> None:
        payload = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        defaults = {"content-type": "application/json", "content-length": str(len(payload))}
        for name, value in (defaults | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, format: str, *args: object) -> None:
        """The fake keeps its own record."""


def _event(data: Json | str) -> str:
    if isinstance(data, str):
        return f"data: {data}\n\n"
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
