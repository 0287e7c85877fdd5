"""The processor time of the first `prepare` of a long history, as on a resume, beside an earlier commit's.

    python benchmarks/first_sight.py COMMIT [FOLDER]

It times generated histories, and the longest transcripts in FOLDER if one is given. Each timing has a process of its
own, which has prepared a short request first, so that imports are not counted. The two commits take turns.
"""

import gc
import json
import logging
import random
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

from stubble import Config, Conversation
from stubble.replay import read_transcripts

PROJECT = Path(__file__).parent.parent
MODEL = "claude-opus-5-6"
ROUNDS = 5
GENERATED_CALLS = (500, 2500)
TRANSCRIPTS = 4

Json = dict[str, Any]


def generated(calls: int) -> list[Json]:
    """A coding agent that reads, searches, edits and tests, and sometimes reads a file again."""
    chance = random.Random(calls)

    def name() -> str:
        return "_".join(chance.sample(["load", "order", "price", "tax", "user", "cart", "item", "total", "rate"], 3))

    def code(lines: int) -> list[str]:
        return [f"    {name()} = {name()}(items[{chance.randrange(999)}], limit=limit)" for _ in range(lines)]

    files: dict[str, list[str]] = {}
    messages: list[Json] = [{"role": "user", "content": "Tidy up the shop."}]
    for number in range(calls):
        path = f"src/shop/part_{chance.randrange(calls)}.py"
        lines = files.setdefault(path, code(chance.randrange(40, 200)))
        tool, arguments, output = chance.choice(
            [
                ("Read", {"file_path": path}, [f"{n}\t{line}" for n, line in enumerate(lines, 1)]),
                ("Grep", {"pattern": name()}, [f"{path}:{n}:{line}" for n, line in enumerate(lines[:30], 1)]),
                ("Edit", {"file_path": path, "old_string": lines[0], "new_string": "\n".join(code(12))}, ["Edited."]),
                ("Bash", {"command": "pytest -v"}, [f"tests/test_{name()}.py::test_{name()} PASSED" for _ in lines]),
            ]
        )
        call = {"type": "tool_use", "id": f"call_{number}", "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": "\n".join(output)}
        messages.append({"role": "assistant", "content": [{"type": "text", "text": f"Next, {path}."}, call]})
        messages.append({"role": "user", "content": [result]})
    return messages


def histories(folder: Path | None) -> Iterator[tuple[str, list[Json]]]:
    for calls in GENERATED_CALLS:
        yield f"generated, {calls} calls", generated(calls)
    if folder is None:
        return
    recorded = {}
    for transcript in read_transcripts([folder], print):
        if transcript.format == "anthropic":
            messages = [message for call in transcript.calls for message in (*call.added, *call.reply)]
            recorded[transcript.name] = messages[: -len(transcript.calls[-1].reply)]
    yield from sorted(recorded.items(), key=lambda named: -len(json.dumps(named[1])))[:TRANSCRIPTS]


def time_here(history: Path) -> float:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:

        def prepare(name: str, messages: list[Json]) -> float:
            conversation = Conversation(name, Config(directory=directory, budget=200_000))
            tools = [conversation.retrieval_tool()]
            gc.collect()  # Or the call would pay for collecting what loading the history left behind.
            start = time.process_time()
            conversation.prepare({"model": MODEL, "max_tokens": 8000, "tools": tools, "messages": messages})
            return time.process_time() - start

        prepare("short", generated(3))
        return prepare("long", json.loads(history.read_text()))


def time_with(tree: Path, history: Path) -> float:
    command = [sys.executable, __file__, "--time", str(history)]
    return float(subprocess.check_output(command, env={"PYTHONPATH": str(tree)}))


def main(commit: str, folder: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        earlier, history = Path(scratch, "earlier"), Path(scratch, "history.json")
        with tarfile.open(fileobj=BytesIO(subprocess.check_output(["git", "archive", commit], cwd=PROJECT))) as archive:
            archive.extractall(earlier, filter="data")
        for name, messages in histories(folder):
            megabytes = history.write_text(json.dumps(messages)) / 1e6
            rounds = [(time_with(earlier, history), time_with(PROJECT, history)) for _ in range(ROUNDS)]
            before, now = (min(seconds) / megabytes for seconds in zip(*rounds, strict=True))
            print(f"{name}, {megabytes:.1f} MB: {now:.2f} s for each MB, {commit} {before:.2f} s: {before / now:.1f}x")


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        print(time_here(Path(sys.argv[2])))
    else:
        main(sys.argv[1], Path(sys.argv[2]) if len(sys.argv) > 2 else None)
