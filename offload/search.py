"""Regular-expression search through an output, within a time limit."""

import math
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import regex

from offload.query import BadQuery
from offload.text import clip, fragment, printable

_SECONDS_PER_STRETCH = 0.6
_SECONDS_PER_MILLION_CHARS = 0.1
_STRETCH_CHARS = 500_000
_OVERLAP_CHARS = 10_000
_MAX_REPEATS = 50_000
_REPEAT = re.compile(r"([)}]?)\s*\{\s*(\d+)")
_MAX_CONTEXT = 20
_LINE_CHARS = 400


class TooSlow(BadQuery):
    def __init__(self, offset: int) -> None:
        super().__init__(
            f"The search took too long, and stopped at offset={offset}. "
            "Simplify grep (avoid nested repeats such as (a+)+), or go on from that offset."
        )


class Hit(NamedTuple):
    """A match's line, the numbered lines around it, and the offset at which the search goes on."""

    number: int
    matched: str
    around: list[tuple[int, str]]
    resume_at: int


def search(text: str, pattern: str, start: int, end: int, context: int) -> Iterator[Hit]:
    compiled = _compile(pattern)
    context = min(context, _MAX_CONTEXT)
    deadline = time.monotonic() + _SECONDS_PER_STRETCH + _SECONDS_PER_MILLION_CHARS * (end - start) / 1e6
    number, counted_to = 1, 0
    while start < end and (at := _next_match(compiled, text, start, end, deadline)) is not None:
        number += text.count("\n", counted_to, at)
        counted_to = at
        line_start, line_end = text.rfind("\n", 0, at) + 1, _end_of_line(text, at)
        if line_end - line_start <= _LINE_CHARS:
            shown, start = f"{number}: {printable(text[line_start:line_end])}", line_end + 1
        else:
            window = max(line_start, at - _LINE_CHARS // 4)
            # The window's last part is searched again, or a match that begins there would be shown only in part.
            start = line_end + 1 if window + _LINE_CHARS >= line_end else window + _LINE_CHARS * 3 // 4
            shown = f"{number} (offset {window}): {printable(text[window : min(window + _LINE_CHARS, line_end)])}"
        yield Hit(number, shown, _around(text, number, line_start, line_end, context), start)


def _next_match(compiled: Any, text: str, start: int, end: int, deadline: float) -> int | None:
    """Searching stretch by stretch stops an endless pattern as soon in a large output as in a small one."""
    while True:
        stop = min(end, start + _STRETCH_CHARS)
        seconds = min(_SECONDS_PER_STRETCH, deadline - time.monotonic())
        if seconds <= 0:
            raise TooSlow(start)
        try:
            match = compiled.search(text, start, stop, timeout=seconds)
        except (TimeoutError, MemoryError):
            raise TooSlow(start) from None
        if stop == end:
            past_last_line = match is not None and match.start() == end and text[end - 1] == "\n"
            return None if match is None or past_last_line else int(match.start())
        # A pattern takes the end of a stretch for the end of the text, so a match that touches it is tried again.
        if match and (match.end() < stop or match.start() == start):
            return int(match.start())
        start = min(stop - _OVERLAP_CHARS, match.start() if match else stop)


def _compile(pattern: str) -> Any:
    # The time limit covers matching only, and the library unrolls counted repeats as it compiles.
    repeats = [(bool(closer), max(1, int(count))) for closer, count in _REPEAT.findall(pattern)]
    of_atoms = len(pattern) // 8 + 1 + sum(count for nested, count in repeats if not nested)
    if of_atoms * math.prod(count for nested, count in repeats if nested) > _MAX_REPEATS:
        raise BadQuery("The counted repeats in grep are too large. Use + or * instead.")
    try:
        return regex.compile(pattern, regex.MULTILINE, cache_pattern=False)
    except (regex.error, RecursionError, ValueError, LookupError, OverflowError) as error:
        problem = fragment(str(error), 120)
        raise BadQuery(f"grep is not a valid regular expression: {problem}. Escape literals with \\.") from None


def _end_of_line(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _around(text: str, number: int, line_start: int, line_end: int, context: int) -> list[tuple[int, str]]:
    spans = {}
    for distance in range(1, context + 1):
        if line_start > 0:
            line_start, stop = text.rfind("\n", 0, line_start - 1) + 1, line_start - 1
            spans[number - distance] = line_start, stop
        if line_end + 1 < len(text):
            start, line_end = line_end + 1, _end_of_line(text, line_end + 1)
            spans[number + distance] = start, line_end
    lines = {n: text[start : min(stop, start + _LINE_CHARS + 1)] for n, (start, stop) in spans.items()}
    return [(n, f"{n}- {printable(clip(lines[n], _LINE_CHARS))}") for n in sorted(lines)]
