"""What the proxy costs: time to the first byte, many streams at once, memory, and the start of `stubble run`.

Run with: python benchmarks/proxy.py [CONVERSATIONS]    (Linux only)
"""

import json
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

STUBBLE = [sys.executable, "-m", "stubble"]
CALLS = 200  # About 150,000 tokens.
TIMED_REQUESTS = 40
STREAMS = 50
MEMORY_SAMPLES = 4

EVENTS = [
    b'data: {"type": "message_start", "message": {"id": "msg", "usage": {}}}\n\n',
    *(b'data: {"type": "ping", "number": %d}\n\n' % number for number in range(20)),
    b'data: {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 1}}\n\n',
    b'data: {"type": "message_stop"}\n\n',
]


class Provider(BaseHTTPRequestHandler):
    """Reads a request and streams the same events each time, with the pause between them that a header asks for."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(200)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in [*EVENTS, b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
            time.sleep(float(self.headers["pause"]))


@contextmanager
def provider() -> Iterator[str]:
    """It runs in a process of its own, so that it does not share an interpreter lock with the client."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.socket.listen(2 * STREAMS)
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        yield f"127.0.0.1:{server.server_port}"
        process.terminate()


@contextmanager
def proxy(options: list[str]) -> Iterator[tuple[str, int]]:
    """Gives its address and its process id."""
    with tempfile.NamedTemporaryFile("r") as log:
        process = subprocess.Popen([*STUBBLE, "proxy", "--port", "0", *options], stderr=log)
        try:
            while "http://" not in (text := Path(log.name).read_text()):
                assert process.poll() is None, text
                time.sleep(0.05)
            yield text.partition("http://")[2].strip(), process.pid
            assert "sent unchanged" not in Path(log.name).read_text(), "the proxy did not prepare every request"
        finally:
            process.terminate()
            process.wait()


def request_of(calls: int, lines: int = 36) -> bytes:
    messages: list[Any] = [{"role": "user", "content": "Tidy up."}]
    for n in range(calls):
        text = "\n".join(f"{line}\tvalue_{n} = compute(items[{line}], limit=limit)" for line in range(lines))
        use = {"type": "tool_use", "id": f"call_{n}", "name": "Bash", "input": {"command": f"cat file_{n}.py"}}
        messages.append({"role": "assistant", "content": [use]})
        messages.append(
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use["id"], "content": text}]}
        )
    return json.dumps({"model": "claude-opus-5-6", "max_tokens": 8000, "stream": True, "messages": messages}).encode()


def first_byte_seconds(connection: HTTPConnection, conversation: str, body: bytes, pause: float = 0.001) -> float:
    """Also checks that the whole stream arrives intact."""
    start = time.perf_counter()
    connection.request("POST", "/v1/messages", body, {"stubble-conversation": conversation, "pause": str(pause)})
    response = connection.getresponse()
    first, seconds = response.read(1), time.perf_counter() - start
    assert first + response.read() == b"".join(EVENTS)
    return seconds


def measure_first_byte(direct: str, proxied: str, calls: int) -> None:
    """Each request has one more exchange. The three timings take turns, so that a busy machine slows them alike."""
    samples = []
    with closing(HTTPConnection(direct)) as without, closing(HTTPConnection(proxied)) as through:
        for more in range(-TIMED_REQUESTS // 2, TIMED_REQUESTS // 2):
            body, start = request_of(calls + more), time.perf_counter()
            json.dumps(json.loads(body))
            parsing = time.perf_counter() - start
            samples.append(
                [parsing, *(first_byte_seconds(each, f"{calls} calls", body) for each in (without, through))]
            )
    parsing, alone, behind = (1000 * statistics.median(column) for column in zip(*samples, strict=True))
    print(f"{calls:,} calls, {len(body) / 1e6:.1f} MB: the proxy adds {behind - alone:.1f} ms to the first byte,")
    print(f"  {(behind - alone) / parsing:.1f} times one json.loads and json.dumps ({parsing:.1f} ms)")


def measure_streams(proxied: str) -> None:
    def stream(number: int) -> float:
        with closing(HTTPConnection(proxied)) as connection:
            return first_byte_seconds(connection, f"stream {number}", request_of(10), pause=0.1)

    with ThreadPoolExecutor(STREAMS) as threads:
        print(f"{len(list(threads.map(stream, range(STREAMS))))} streams at once finished intact")


def measure_memory(proxied: str, pid: int, conversations: int) -> None:
    """Each conversation has one result to offload."""
    body = request_of(1, lines=1000)
    with closing(HTTPConnection(proxied)) as connection:
        for number in range(1, conversations + 1):
            first_byte_seconds(connection, f"user {number}", body, pause=0)
            if number % max(1, conversations // MEMORY_SAMPLES) == 0:
                resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
                files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
                print(f"{number:,} conversations: {resident / 1e6:.0f} MB, {files} open files")


def measure_start(options: list[str]) -> None:
    def seconds_until_started(*launcher: str) -> float:
        start = time.time()
        return float(subprocess.check_output([*launcher, "date", "+%s.%N"], stderr=subprocess.DEVNULL)) - start

    added = [seconds_until_started(*STUBBLE, "run", *options) - seconds_until_started() for _ in range(5)]
    print(f"stubble run adds {statistics.median(added):.2f} s to a client's start")


def main(conversations: int = 2000) -> None:
    with tempfile.TemporaryDirectory() as directory, provider() as direct:
        options = ["--upstream", f"http://{direct}", "--directory", directory]
        with proxy(options) as (proxied, _):
            for calls in (CALLS, 14 * CALLS):  # The second history is ten times the default budget.
                measure_first_byte(direct, proxied, calls)
            measure_streams(proxied)
        with proxy(options) as (proxied, pid):
            measure_memory(proxied, pid, conversations)
        measure_start(options)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
