"""Finding where a pattern matches, within a time limit.

`offload.search` also runs this file as a program, for patterns that may be costly. To start quickly, it imports
nothing from the rest of the package.
"""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from typing import Any, Literal

import regex

LINE_CHARS = 400
_SECONDS_PER_STRETCH = 0.6
_SECONDS_PER_MILLION_CHARS = 0.1
_STRETCH_CHARS = 500_000
_OVERLAP_CHARS = 10_000
_SPARE_BYTES = 200_000_000

Finding = tuple[Literal["compiled", "match", "slow", "invalid", "done"], Any]
"""What happened, and its detail: a match's position and where to go on, the offset reached, or the error."""


def seconds_for(chars: int) -> float:
    return _SECONDS_PER_STRETCH + _SECONDS_PER_MILLION_CHARS * chars / 1e6


def findings(text: str, pattern: str, start: int, end: int) -> Iterator[Finding]:
    """Gives at most one match for each line, or for each window of a long line."""
    try:
        compiled = regex.compile(pattern, regex.MULTILINE, cache_pattern=False)
    except (regex.error, RecursionError, ValueError, LookupError, OverflowError) as error:
        yield "invalid", str(error)
        return
    yield "compiled", None
    deadline = time.monotonic() + seconds_for(end - start)
    try:
        while start < end and (at := _next_match(compiled, text, start, end, deadline)) is not None:
            _, line_end, window = locate(text, at)
            # The window's last part is searched again, or a match that begins there would be shown only in part.
            start = line_end + 1 if window + LINE_CHARS >= line_end else window + LINE_CHARS * 3 // 4
            yield "match", (at, start)
    except TimeoutError as stopped:
        yield "slow", stopped.args[0]
    else:
        yield "done", None


def locate(text: str, at: int) -> tuple[int, int, int]:
    """Returns where the line around `at` starts and ends, and where the part of it that is shown starts."""
    line_start, line_end = text.rfind("\n", 0, at) + 1, end_of_line(text, at)
    is_short = line_end - line_start <= LINE_CHARS
    return line_start, line_end, line_start if is_short else max(line_start, at - LINE_CHARS // 4)


def end_of_line(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _next_match(compiled: Any, text: str, start: int, end: int, deadline: float) -> int | None:
    """Searching stretch by stretch stops an endless pattern as soon in a large output as in a small one."""
    while True:
        stop = min(end, start + _STRETCH_CHARS)
        seconds = min(_SECONDS_PER_STRETCH, deadline - time.monotonic())
        if seconds <= 0:
            raise TimeoutError(start)
        try:
            match = compiled.search(text, start, stop, timeout=seconds)
        except (TimeoutError, MemoryError):
            raise TimeoutError(start) from None
        if stop == end:
            past_last_line = match is not None and match.start() == end and text[end - 1] == "\n"
            return None if match is None or past_last_line else int(match.start())
        # A pattern takes the end of a stretch for the end of the text, so a match that touches it is tried again.
        if match and (match.end() < stop or match.start() == start):
            return int(match.start())
        start = min(stop - _OVERLAP_CHARS, match.start() if match else stop)


def _limit_this_process(text: str) -> None:
    """Where the system has no such limits, the parent's timer still ends the process."""
    with contextlib.suppress(ImportError):
        import resource

        memory, seconds = sys.getsizeof(text) + _SPARE_BYTES, 5 + round(seconds_for(len(text)))
        for kind, limit in ((resource.RLIMIT_DATA, memory), (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_CORE, 0)):
            with contextlib.suppress(ValueError, OSError):  # A lower limit is in force already.
                resource.setrlimit(kind, (limit, limit))


def _main() -> None:
    """Reads a line of JSON arguments and then the text, and writes a line of JSON for each finding."""
    pattern, start, end = json.loads(sys.stdin.buffer.readline())
    text = sys.stdin.buffer.read().decode(errors="surrogatepass")
    _limit_this_process(text)
    print(flush=True)  # The parent's clock starts here, so a slow start is not held against the pattern.
    for finding in findings(text, pattern, start, end):
        print(json.dumps(finding), flush=True)


if __name__ == "__main__":
    _main()
