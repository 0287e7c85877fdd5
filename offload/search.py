"""Regular-expression search through an output, within a time limit."""

import math
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import regex

from offload.query import BadQuery
from offload.text import clip, fragment, printable

_TIME_LIMIT_SECONDS = 0.6
_MAX_REPEATS = 200_000
_REPEAT = re.compile(r"\{(\d+)")
_MAX_CONTEXT = 20
_LINE_CHARS = 400


class Hit(NamedTuple):
    """A match's line, the numbered lines around it, and the offset at which the search goes on."""

    number: int
    matched: str
    around: list[tuple[int, str]]
    resume_at: int


def search(text: str, pattern: str, start: int, end: int, context: int) -> Iterator[Hit]:
    compiled = _compile(pattern)
    context = min(context, _MAX_CONTEXT)
    deadline = time.monotonic() + _TIME_LIMIT_SECONDS
    number, counted_to = 1, 0
    while start < end:
        try:
            match = compiled.search(text, start, end, timeout=max(0.001, deadline - time.monotonic()))
        except (TimeoutError, MemoryError):
            raise BadQuery(
                "The search took too long. Simplify grep (avoid nested repeats such as (a+)+), or narrow it with lines."
            ) from None
        if match is None or match.start() == len(text):
            return
        at = match.start()
        number += text.count("\n", counted_to, at)
        counted_to = at
        line_start, line_end = text.rfind("\n", 0, at) + 1, _end_of_line(text, at)
        if line_end - line_start <= _LINE_CHARS:
            shown, start = f"{number}: {_shown(text[line_start:line_end])}", line_end + 1
        else:
            window = max(line_start, at - _LINE_CHARS // 4)
            start = min(line_end + 1, window + _LINE_CHARS)
            shown = f"{number} (offset {window}): {printable(text[window : min(start, line_end)])}"
        before = text[max(0, line_start - context * _LINE_CHARS) : line_start].split("\n")[:-1]
        after = text[line_end : line_end + context * _LINE_CHARS].removesuffix("\n").split("\n")[1:]
        before, after = before[len(before) - min(context, len(before)) :], after[:context]
        yield Hit(number, shown, _context(before, number - len(before)) + _context(after, number + 1), start)


def _compile(pattern: str) -> Any:
    # The time limit covers matching only, and the library unrolls counted repeats as it compiles.
    if math.prod(max(1, int(count)) for count in _REPEAT.findall(pattern)) > _MAX_REPEATS:
        raise BadQuery("The counted repeats in grep are too large. Use + or * instead.")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        problem = fragment(str(error), 120)
        raise BadQuery(f"grep is not a valid regular expression: {problem}. Escape literals with \\.") from None


def _end_of_line(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _context(lines: list[str], first: int) -> list[tuple[int, str]]:
    return [(n, f"{n}- {_shown(clip(line, _LINE_CHARS))}") for n, line in enumerate(lines, first)]


def _shown(line: str) -> str:
    return printable(line.removesuffix("\r"))
