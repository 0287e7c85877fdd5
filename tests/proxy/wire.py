"""An upstream that records the bytes it gets and answers with the bytes that a test gives, and requests to send it."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.loop import lines_of

BASH = {"name": "Bash", "input_schema": {"type": "object"}}
MESSAGE = {"id": "msg_1", "type": "message", "content": [], "usage": {"input_tokens": 10, "output_tokens": 1}}


def messages_request(results=1, tokens=12_000, **fields):
    """A Messages request with so many results of Bash. At the default size, each is large enough to be offloaded."""
    messages = [{"role": "user", "content": "Fix the build."}]
    for number in range(results):
        call = {"type": "tool_use", "id": f"call_{number}", "name": "Bash", "input": {"command": f"cat {number}.log"}}
        result = {"type": "tool_result", "tool_use_id": f"call_{number}", "content": lines_of(tokens, f"log{number}")}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return {"model": "claude-opus-5-6", "max_tokens": 100, "tools": [BASH], "messages": messages, **fields}


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.received = Received(self.command, self.path, headers, content)
        self.server.received.append(self.received)
        self.server.answer(self)

    do_GET = do_PUT = do_POST  # noqa: N815

    def reply(self, status=200, body=MESSAGE, headers=()):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, [*headers, ("content-length", str(len(content)))])
        self.wfile.write(content)

    def begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def begin_stream(self, *headers):
        self.begin(200, [("content-type", "text/event-stream"), ("transfer-encoding", "chunked"), *headers])

    def chunk(self, data):
        """An empty chunk ends the stream."""
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def upstream(answer=Handler.reply, port=0, tls=None):
    with Server(("127.0.0.1", port), Handler) as server:
        server.answer, server.received, server.origin = answer, [], f"http://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.origin = server.origin.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
