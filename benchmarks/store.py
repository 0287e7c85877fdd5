"""How storing, previewing and searching grow with a result's size, and how quickly the limits refuse.

Run with: python benchmarks/store.py
"""

import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from offload import (
    Directory,
    FolderBackend,
    LimitExceeded,
    MemoryBackend,
    Output,
    PageSize,
    Query,
    Store,
    answer,
    preview,
)
from offload.json_shape import MAX_JSON_CHARS, parse_json
from offload.output import MAX_OUTPUT_CHARS

LARGE = 40_000_000
# A summary reads every line in Python, which is too slow to trace at the full size.
LARGE_FOR_SUMMARIES = 2_000_000
RUNS = 3
NEEDLE = "FATAL: the needle"


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def log(size: int) -> str:
    line = "2026-03-01 12:00:00 INFO worker finished job {:09} in 12 ms, and found nothing to report\n"
    return "".join(map(line.format, range(size // len(line.format(0))))) + NEEDLE


def json_records(size: int) -> str:
    def record(number: int) -> dict[str, object]:
        return {"id": f"{number:09}", "name": "a record of middling size", "tags": ["one", "two"], "open": True}

    count = size // len(json.dumps(record(0)) + ", ")
    return json.dumps({"items": [record(number) for number in range(count)], "last": NEEDLE})


def log_in_json(size: int) -> str:
    return json.dumps({"exit_code": 1, "stdout": log(size)})


def repeated(form: str, start: str = "") -> Callable[[int], str]:
    """Makes a text of `form` again and again, with a rising number in it."""
    return lambda size: start + "".join(map(form.format, range(size // len(form.format(100_000))))) + NEEDLE


def giant_line(size: int) -> str:
    return "word " * (size // 5) + NEEDLE


KINDS = {"log": log, "JSON": json_records, "log in JSON": log_in_json, "one line": giant_line}
SUMMARISED_KINDS = {
    "diff": repeated(
        "--- a/shop/part_{0}.py\n+++ b/shop/part_{0}.py\n@@ -1,9 +1,9 @@\n" + "-rate = 1\n+rate = 2\n" * 9
    ),
    "search": repeated("shop/orders/part_{}.py:12:    total = rate * amount, rounded to the nearest cent\n"),
    "listing": repeated("./node_modules/package_{}/dist/components/forms/index.js\n"),
    "HTML": repeated("<h2>Part {}</h2><p>Some words about it, and <a href='/more'>a link</a>.</p>\n", "<html>"),
    "Markdown": repeated("## Part {}\n\nSome words about it, at the length of a line.\n```sh\n# Build it\nmake\n```\n"),
}


def store_preview_search(text: str) -> None:
    with tempfile.TemporaryDirectory() as path:
        directory = Directory(Path(path))
        store = Store(FolderBackend(directory, directory.folder_of("benchmark")))
        stored = store.put(Output(text))
        preview(text, stored)
        found = answer(store.get(stored.ref), Query.parse({"ref": stored.ref, "grep": r"FATAL: \w+"}), PageSize())
    if NEEDLE not in found:
        raise RuntimeError(f"The search missed the last line: {found}")


def refusal(work: Callable[[str], object], text: str) -> None:
    try:
        work(text)
    except LimitExceeded:
        return
    raise RuntimeError("An input past the limit was accepted.")


def measure(work: Callable[[], object]) -> Cost:
    """The least processor time of a few runs. Memory is traced in a run of its own, because tracing is slow."""
    times = []
    for _ in range(RUNS):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return Cost(min(times), peak)


def growth(kinds: Mapping[str, Callable[[int], str]], largest: int) -> Table:
    sizes = (largest // 10, largest)
    labels = [f"{size / 1e6:g} MB" for size in sizes]
    table = Table("Result", *labels, "Ratio", *(f"Peak, {label}" for label in labels), "Ratio")
    table.title = "Store, preview and search"
    for name, make in kinds.items():
        small, large = (measure(partial(store_preview_search, make(size))) for size in sizes)
        table.add_row(
            name,
            *(f"{cost.seconds:.3f} s" for cost in (small, large)),
            f"{large.seconds / small.seconds:.1f}",
            *(f"{cost.peak_bytes / 1e6:.0f} MB" for cost in (small, large)),
            f"{large.peak_bytes / small.peak_bytes:.1f}",
        )
    return table


def refusals() -> Table:
    def put(text: str) -> object:
        return Store(MemoryBackend()).put(Output(text))

    table = Table("Input", "Time", "Peak", title="Refusals")
    for name, work, character, size in (
        (f"Output over {MAX_OUTPUT_CHARS:,} characters", put, "x", MAX_OUTPUT_CHARS + 1),
        (f"JSON over {MAX_JSON_CHARS:,} characters", parse_json, "[", MAX_JSON_CHARS + 1),
        (f"JSON nested {LARGE:,} deep", parse_json, "[", LARGE),
    ):
        cost = measure(partial(refusal, work, character * size))
        table.add_row(name, f"{cost.seconds * 1000:.3f} ms", f"{cost.peak_bytes / 1000:.0f} kB")
    return table


if __name__ == "__main__":
    tables = growth(KINDS, LARGE), growth(SUMMARISED_KINDS, LARGE_FOR_SUMMARIES), refusals()
    Console().print(*tables, "Times are processor time. Peak is memory allocated beyond the input itself.")
