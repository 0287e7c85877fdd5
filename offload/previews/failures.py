"""The lines of a log that report a failure."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_WORDS = (
    "error", "err!", "fail", "fatal", "panic", "exception", "traceback", "critical", "not ok", "denied", "refused",
    "segmentation fault", "aborted", "killed", "timed out", "\u2715", "\u2716", "\u2717", "\u274c",
)  # fmt: skip
_NOT_NONE_OF = r"(?<!\b0 )(?<!\bno )"
_NOT_ZERO = r"(?![=:] ?(?:0|null|nil|None|false)\b)"
_QUIET = re.compile(
    rf"(?<![\w/.-]){_NOT_NONE_OF}(?i:errors|fail(?:ed|ures?|s)|{'|'.join(_WORDS)})(?![\w/-]|\.\w){_NOT_ZERO}"
    r"|[a-z](?:Error|Exception)\b"
)
_LOUD = re.compile(
    rf"{_NOT_NONE_OF}\b(?:ERROR|FAIL|FAILED|FAILURE|FATAL|CRITICAL|Traceback)\b{_NOT_ZERO}"
    rf"|(?:[Ee]rror|Exception|panic|fatal){_NOT_ZERO}(?:[:\[]| [A-Z]+:)|^\s*not ok\b|ERR!|Segmentation fault"
)
# Forms that a program prints, and that source code which merely handles errors does not hold.
_REPORT = re.compile(
    r"(?:E  |FAIL|--- FAIL|Traceback \(|\s*not ok |panic:|fatal:|(?:\S+ )?error[:\[]|[\w.]*(?:Error|Exception): )"
    r"|[\[\d].{0,60}\b(?:ERROR|FATAL|CRITICAL)\b|ERROR\b(?! ?=)|\S+ FAILED\b"
)
_NONZERO_NUMBER = re.compile(r"(?!0\b)\d+")
_BLOCK_LINES = 128
_PIECE_CHARS = 140
_LEAD_CHARS = 40
_SHOWN_ANYWAY_WITHIN = 110
_MOST_KINDS = 100


class Failure(NamedTuple):
    """`position` is the index of its line. `column` is where to start showing it, to bring the telling word in view.

    A `loud` failure is unmistakable, such as `ERROR:`. Any other line only mentions a word such as "failed".
    """

    position: int
    column: int
    loud: bool


class Failures(NamedTuple):
    """`examples` holds one line of each kind, the loud ones first. `indices` holds every line of a failure."""

    examples: list[Failure]
    indices: set[int]


def failures(lines: Sequence[str]) -> Failures:
    """Lines that differ only in their numbers are of one kind."""
    loud: dict[int, Failure] = {}
    quiet: dict[int, Failure] = {}
    indices = set()
    is_failure: dict[int, bool] = {}
    for index, column, piece in _suspects(lines):
        kind = _NONZERO_NUMBER.sub("1", piece)
        if hash(kind) not in is_failure:
            examples = loud if _LOUD.search(kind) else quiet if _QUIET.search(kind) else None
            is_failure[hash(kind)] = examples is not None
            if examples is not None and len(examples) < _MOST_KINDS:
                examples.setdefault(index, Failure(index, column, examples is loud))
        if is_failure[hash(kind)]:
            indices.add(index)
    return Failures([*loud.values(), *(failure for index, failure in quiet.items() if index not in loud)], indices)


def is_report(line: str) -> bool:
    return bool(_REPORT.match(line[:_PIECE_CHARS]))


def _suspects(lines: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Plain searches are many times faster than the patterns, and clear most of a log a block at a time."""
    for first in range(0, len(lines), _BLOCK_LINES):
        block = lines[first : first + _BLOCK_LINES]
        lowered = "\n".join(block).lower()
        if words := [word for word in _WORDS if word in lowered]:
            for index, (line, lower) in enumerate(zip(block, lowered.split("\n"), strict=True), first):
                found = {at for word in words if word in lower for at in (lower.find(word), lower.rfind(word))}
                for column in sorted({at - _LEAD_CHARS if at > _SHOWN_ANYWAY_WITHIN else 0 for at in found}):
                    yield index, column, line[column : column + _PIECE_CHARS]
