"""How many matches and files a search reported, where its output leaves no doubt."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from offload.search_output import CONTEXT_NUMBER, LINE_OF_ONE_FILE, LISTED_FILE, NUMBERED_MATCH

_NOTHING_FOUND = re.compile(r"No (matches|files) found\.?")
_FOUND_FILES = re.compile(r"Found (\d{1,9}) files?\b")
_FOUND_OCCURRENCES = re.compile(r"Found (\d{1,9}) total occurrences? across (\d{1,9}) files?\b")
_NOTE = re.compile(r"--$|[\[(](?:Showing|Results|Truncated|Omitted)")
_FILE_NAME = re.compile(r".*[A-Za-z.][/\\].*|[/\\].*|.*\.[A-Za-z]\w*|\S*/\S*[A-Za-z]|[A-Za-z_]+")


class Counts(NamedTuple):
    """None stands for what the output does not tell."""

    matches: int | None = None
    files: int | None = None


def search_counts(lines: Sequence[str], *, may_list_files: bool) -> Counts:
    lines = [line.rstrip() for line in lines if line.strip() and not _NOTE.match(line)]
    if not lines:
        return Counts()
    if nothing := _NOTHING_FOUND.fullmatch(lines[0]):
        return Counts(matches=0) if nothing[1] == "matches" else Counts(files=0)
    if found := _FOUND_FILES.match(lines[0]):
        return Counts(files=int(found[1]))
    if found := _FOUND_OCCURRENCES.match(lines[-1]):
        return Counts(int(found[1]), int(found[2]))
    if may_list_files and all(len(line) < 1000 and LISTED_FILE.fullmatch(line) for line in lines):
        return Counts(files=len(lines))
    return _in_one_file(lines) or _in_named_files(lines) or Counts()


def _in_one_file(lines: Sequence[str]) -> Counts | None:
    """`12:match` and `13-context`. Line numbers rise, which tells them from times and dates."""
    numbered = [match for line in lines if (match := LINE_OF_ONE_FILE.match(line))]
    if len(numbered) < len(lines) or not all(int(a[1]) < int(b[1]) for a, b in pairwise(numbered)):
        return None
    matches = sum(match[2] == ":" for match in numbered)
    return Counts(matches) if matches else None


def _in_named_files(lines: Sequence[str]) -> Counts | None:
    """`file:12:match` and `file-13-context`. Every line must be one of the two."""
    parsed = [NUMBERED_MATCH.match(line) for line in lines]
    names = {name for name in {match[1] for match in parsed if match} if _FILE_NAME.fullmatch(name)}
    # Claude Code gives a match's path as relative and its context's as absolute.
    base_names = {name.rpartition("/")[2] for name in names}
    matched = []
    for line, match in zip(lines, parsed, strict=True):
        marks = CONTEXT_NUMBER.finditer(line, 0, match.end(1) if match else 420)
        if any(line[: mark.start()].rpartition("/")[2] in base_names for mark in marks):
            continue
        if not match or match[1] not in names:
            return None
        matched.append(match[1])
    return Counts(len(matched), len(set(matched))) if matched else None
