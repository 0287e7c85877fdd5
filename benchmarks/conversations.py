"""Memory and open files while one middleware serves many conversations. Linux only.

Run with: python benchmarks/conversations.py [COUNT]
"""

import gc
import itertools
import json
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import httpx2
from anthropic import Anthropic
from anthropic.types import MessageParam

from stubble import Config, Conversation
from stubble.integrations.anthropic import StubbleMiddleware

SAMPLES = 5
_serials = itertools.count()


class Sample(NamedTuple):
    conversations: int
    resident_bytes: int
    objects: int
    open_files: int


def provider(request: httpx2.Request) -> httpx2.Response:
    """Calls a tool and then stops. It keeps nothing, so that whatever grows is stubble's."""
    call = {"type": "tool_use", "id": f"call_{next(_serials)}", "name": "run_tests", "input": {}}
    is_first = len(json.loads(request.content)["messages"]) == 1
    content = [call if is_first else {"type": "text", "text": "Done."}]
    usage = {"input_tokens": len(request.content) // 3, "output_tokens": 10}
    return httpx2.Response(200, json={"id": f"msg_{next(_serials)}", "content": content, "usage": usage})


def converse(client: Anthropic, stubble: StubbleMiddleware, number: int) -> None:
    """Two requests, the second with a result of about 45 KB to offload."""
    history: list[MessageParam] = [{"role": "user", "content": "Run the tests."}]
    tools = [stubble.retrieval_tool()]
    (call,) = client.messages.create(model="claude-opus-5-6", max_tokens=100, tools=tools, messages=history).content
    assert call.type == "tool_use"
    log = "\n".join(f"user {number}: test_{line} PASSED" for line in range(1700))
    history.append({"role": "assistant", "content": [call]})
    history.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": log}]})
    client.messages.create(model="claude-opus-5-6", max_tokens=100, tools=tools, messages=history)


def serve(stubble: StubbleMiddleware, count: int) -> Iterator[Sample]:
    in_process = httpx2.Client(transport=httpx2.MockTransport(provider))
    with Anthropic(api_key="unused", base_url="http://127.0.0.1", http_client=in_process, middleware=[stubble]) as api:
        for number in range(1, count + 1):
            converse(api, stubble, number)
            if number % max(1, count // SAMPLES) == 0:
                gc.collect()
                resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
                yield Sample(number, resident, len(gc.get_objects()), len(list(Path("/proc/self/fd").iterdir())))


def main(count: int = 10_000) -> None:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as directory:
        config = Config(directory=Path(directory))
        for done, resident, objects, files in serve(StubbleMiddleware(config), count):
            print(f"{done:>7,} conversations: {resident / 1e6:.0f} MB, {objects:,} objects, {files} open files")
        served = time.perf_counter()
        print(f"{(served - started) / count * 1000:.0f} ms a conversation")
        stores = len(list(config.directory.glob("c-*")))
        Conversation("erased", config).erase()
        seconds = time.perf_counter() - served
        print(f"One erasure among {stores:,} stores: {seconds:.2f} s, or {seconds / (served - started):.1%} of the run")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
