"""The line that stands for a run of lines which an earlier result already shows."""

from collections.abc import Sequence

import masking
from offload.text import fragment, quote, serialisable
from stubble.prompt.messages import ToolResult
from stubble.prompt.repeats import Lines, Repeat

_CALL_ID_CHARS = 40
_OPENING_CHARS = 40


def with_pointers(text: str, lines: Lines, repeats: Sequence[Repeat[ToolResult]], citations: tuple[str, str]) -> str:
    """`citations` are for the first pointer, which may name a file, and for the others."""
    shown: list[str] = []
    original, done = text.split("\n"), 0
    for repeat in repeats:
        shown += [*original[done : repeat.start], _pointer(lines, repeat, citations[bool(done)])]
        done = repeat.end
    return serialisable("\n".join([*shown, *original[done:]]))


def _pointer(lines: Lines, repeat: Repeat[ToolResult], citation: str) -> str:
    source, call_id = repeat.source, repeat.source.block.call_id
    call = masking.origin(source.value) + (f" ({fragment(call_id, _CALL_ID_CHARS)})" if call_id else "")
    theirs = _range(repeat.source_lines, repeat.source_start, repeat.length)
    # A model cannot count lines well, so it is told how a run without numbers begins.
    if repeat.source_lines.numbers[repeat.source_start] is None:
        call += f", starting at {quote(lines.texts[repeat.start], _OPENING_CHARS)}"
    part = f"{quote(source.argument)} argument" if source.argument else "result"
    ours = _range(lines, repeat.start, repeat.length)
    return f"[{ours.capitalize()} are the same as {theirs} in the earlier {part} of {call} | repeated, {citation}]"


def _range(lines: Lines, start: int, length: int) -> str:
    """By the numbers that the lines carry, or else by their place in the result."""
    number = lines.numbers[start]
    name, first = ("output lines", start + 1) if number is None else ("lines", number)
    return f"{name} {first}-{first + length - 1}"
