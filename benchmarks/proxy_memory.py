"""The memory of a proxy that has served many large conversations, with the default `max_memory_bytes`.

Run with: python benchmarks/proxy_memory.py [screenshots|text] [CONVERSATIONS]    (Linux only)
"""

import base64
import json
import random
import re
import sys
import tempfile
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from proxy import first_byte_seconds, provider, proxy, request_of

LIMIT_MB = 500
SAMPLES = 5
SCREENSHOTS, SCREENSHOT_BYTES = 20, 300_000


def screenshots() -> bytes:
    messages: list[Any] = [{"role": "user", "content": "Fill in the form."}]
    for n in range(SCREENSHOTS):
        data = base64.b64encode(random.Random(n).randbytes(SCREENSHOT_BYTES)).decode()
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        use = {"type": "tool_use", "id": f"call_{n}", "name": "screenshot", "input": {"step": n}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": [image]}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return json.dumps({"model": "claude-opus-5-6", "max_tokens": 8000, "stream": True, "messages": messages}).encode()


def text() -> bytes:
    """Results that are short enough for their lines to be indexed, which takes the most memory."""
    request = json.loads(request_of(400, lines=390))
    return json.dumps(request | {"tools": [{"name": "Bash", "input_schema": {"type": "object"}}]}).encode()


def megabytes(pid: int, field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def main(kind: str = "screenshots", conversations: str = "500") -> None:
    body, count = {"screenshots": screenshots, "text": text}[kind](), int(conversations)
    with (
        tempfile.TemporaryDirectory() as directory,
        provider() as direct,
        proxy(["--upstream", f"http://{direct}", "--directory", directory]) as (proxied, pid),
        closing(HTTPConnection(proxied)) as connection,
    ):
        for number in range(1, count + 1):
            first_byte_seconds(connection, f"user {number}", body, pause=0)
            if number % max(1, count // SAMPLES) == 0:
                print(
                    f"{number} conversations of {len(body) / 1e6:.1f} MB: {megabytes(pid, 'VmRSS'):.0f} MB", flush=True
                )
        peak = megabytes(pid, "VmHWM")
    print(f"The peak was {peak:.0f} MB.")
    if peak > LIMIT_MB:
        sys.exit(f"That is over the target of {LIMIT_MB} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
