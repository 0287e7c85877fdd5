"""Regular-expression search through an output, within limits on time and memory."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import regex

from offload import matching
from offload.matching import LINE_CHARS, Finding, end_of_line, locate
from offload.pdf_text import PageStarts
from offload.query import BadQuery
from offload.text import clip, fragment, printable

_MAX_CONTEXT = 20
_SECONDS_TO_START = 20
_SECONDS_TO_COMPILE = 1
_NO_CHILD = "This grep cannot be run here. Write it without repeated groups, large counts or unusual flags."

# The library's timeout covers matching only, but it unrolls repeats as it compiles, and that can take gigabytes. A
# pattern made of these pieces alone cannot grow much. Any other is compiled and run in a process that can be killed.
_PLAINLY_CHEAP = re.compile(
    r"""(?:
        [^(){]                                          # Text, classes, and * + ? on one character
      | \( (?: \?[:=!] | \?<[=!] | \?[ims]+(?=[:)]) | (?![?*]) )  # The start of an ordinary group, or common flags
      | \) (?![*+{])                                    # The end of a group that is not repeated
      | \{ (?: \d{1,2} (?:,\d{0,3})? \} (?![*+{]) | (?![\w,<}]) )  # A small count, or a literal brace
    )*+""",
    re.VERBOSE,
)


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


def search(text: str, pattern: str, start: int, end: int, context: int, first_line: int = 1) -> Iterator[Hit]:
    number, counted_to = first_line, 0
    pages = PageStarts(text)
    for at, resume_at in matches(text, pattern, start, end):
        number, counted_to = number + text.count("\n", counted_to, at), at
        hit = _hit(text, number, at, resume_at, context)
        if page := pages.page_at(at):
            hit = hit._replace(matched=f"{hit.matched} [page {page}]")
        yield hit


def matches(text: str, pattern: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The offset of each match, and the one at which the search goes on."""
    find = matching.findings if _PLAINLY_CHEAP.fullmatch(pattern) else _findings_of_child
    compiled = False
    for finding in find(text, pattern, start, end):
        match finding:
            case "compiled", _:
                compiled = True
            case "match", (at, start):
                yield at, start
            case "slow", offset:
                raise TooSlow(offset)
            case "invalid", problem:
                raise BadQuery(
                    f"grep is not a valid regular expression: {fragment(problem, 120)}. Escape literals with \\."
                )
            case "done", _:
                return
    # The child was stopped at one of its limits.
    if compiled:
        raise TooSlow(start)
    raise BadQuery("grep is too large once its repeats are written out. Use fewer counted or nested repeats.")


def _findings_of_child(text: str, pattern: str, start: int, end: int) -> Iterator[Finding]:
    with _child() as child:
        assert child.stdin is not None
        assert child.stdout is not None
        with _killed_after(_SECONDS_TO_START, child):
            with suppress(OSError), child.stdin:
                child.stdin.write(json.dumps([pattern, start, end]).encode() + b"\n")
                child.stdin.write(text.encode(errors="surrogatepass"))
            if not child.stdout.readline():
                raise BadQuery(_NO_CHILD)
        with _killed_after(_SECONDS_TO_COMPILE + matching.seconds_for(end - start), child):
            yield from (json.loads(line) for line in child.stdout if line.endswith(b"\n"))


@contextmanager
def _child() -> Iterator["subprocess.Popen[bytes]"]:
    # In a frozen program, the executable is the program itself and not Python.
    if not sys.executable or getattr(sys, "frozen", False):
        raise BadQuery(_NO_CHILD)
    # -P and -S keep the working folder and the site's start-up code out, so the child is told where the library is.
    command = [sys.executable, "-P", "-S", matching.__file__]
    environment = {**os.environ, "PYTHONPATH": str(Path(regex.__file__).parents[1])}
    try:
        child = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except OSError:
        raise BadQuery(_NO_CHILD) from None
    with child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def _killed_after(seconds: float, child: "subprocess.Popen[bytes]") -> Iterator[None]:
    timer = threading.Timer(seconds, child.kill)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _hit(text: str, number: int, at: int, resume_at: int, context: int) -> Hit:
    line_start, line_end, window = locate(text, at)
    label = number if line_end - line_start <= LINE_CHARS else f"{number} (offset {window})"
    shown = f"{label}: {printable(text[window : min(window + LINE_CHARS, line_end)])}"
    return Hit(number, shown, around(text, number, line_start, line_end, context), resume_at)


def around(text: str, number: int, line_start: int, line_end: int, context: int) -> list[tuple[int, str]]:
    spans = {}
    for distance in range(1, min(context, _MAX_CONTEXT) + 1):
        if line_start > 0:
            line_start, stop = text.rfind("\n", 0, line_start - 1) + 1, line_start - 1
            spans[number - distance] = line_start, stop
        if line_end + 1 < len(text):
            start, line_end = line_end + 1, end_of_line(text, line_end + 1)
            spans[number + distance] = start, line_end
    lines = {n: text[start : min(stop, start + LINE_CHARS + 1)] for n, (start, stop) in spans.items()}
    return [(n, f"{n}- {printable(clip(lines[n], LINE_CHARS))}") for n in sorted(lines)]
