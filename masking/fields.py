"""What a stub says of a result, kind by kind. What the tool did not give is left out."""

import difflib
import json
import re
from collections.abc import Callable, Iterator

from masking.kinds import Kind
from masking.process import status
from masking.result import Result
from offload.text import count_lines, counted, quote, split_line_number, split_lines

_PATH_CHARS = 200
_MAX_DIFFED_LINES = 2000
_MATCH_LINE = re.compile(r"(?:(?P<file>[^:\s][^:]{0,400}):)?\d+:")
_FILE_LINE = re.compile(r"[^\s:]*[./][^\s:]*")
_FOUND_FILES = re.compile(r"Found (\d+) files?\b")
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ b/)(.+)$", re.MULTILINE)


def fields(result: Result, kind: Kind) -> list[str]:
    return list(_FIELDS.get(kind, _general)(result))


def subject(result: Result) -> list[str]:
    """What the call was about, without anything of its result."""
    named = result.argument("command", "cmd", "commands", "pattern", "query", "url", "description", "ref")
    if result.path and not result.argument("pattern"):
        return [quote(result.path, _PATH_CHARS)]
    if isinstance(named, list):
        return [quote(" ".join(map(str, named)))]
    if named := named or result.arguments:
        return [quote(named if isinstance(named, str) else json.dumps(named, ensure_ascii=False, default=str))]
    return []


def _general(result: Result) -> Iterator[str]:
    """Any tool may have run a command, so any result may give a status."""
    exit_code, stderr = status(result)
    yield from subject(result)
    if exit_code is not None:
        yield f"exit={exit_code}"
    elif result.failed:
        yield "failed"
    yield counted(count_lines(result.text), "line")
    if stderr is not None:
        yield f"stderr: {quote(stderr) if stderr.strip() else 'none'}"


def _search(result: Result) -> Iterator[str]:
    lines = [line for line in split_lines(result.text) if line.strip()]
    if result.failed or not lines or status(result).exit_code is not None:
        yield from _general(result)
        return
    yield from subject(result)
    hits = [match for line in lines if (match := _MATCH_LINE.match(line))]
    if found := _FOUND_FILES.match(lines[0]):
        yield counted(int(found[1]), "file")
    elif hits:
        yield counted(len(hits), "match", "matches")
        if all(hit["file"] for hit in hits):
            yield counted(len({hit["file"] for hit in hits}), "file")
    elif all(len(line) < 1000 and _FILE_LINE.fullmatch(line.strip()) for line in lines):
        yield counted(len(lines), "file")
    else:
        yield counted(count_lines(result.text), "line")


def _read(result: Result) -> Iterator[str]:
    if result.failed:
        yield from _general(result)
        return
    yield from subject(result)
    lines = split_lines(result.text)
    # A host may put a line of its own before the numbered ones, and a reminder after them.
    first = next((n for line in lines[:2] if (n := split_line_number(line)[0]) is not None), None)
    last = next((n for line in lines[:-20:-1] if (n := split_line_number(line)[0]) is not None), None)
    start = result.argument("offset", "start_line")
    if first is not None and last is not None and 0 <= len(lines) - (last - first + 1) < 20:
        yield f"lines {first}-{last}"
    elif type(start) is int and start > 0 and lines:
        yield f"lines {start}-{start + len(lines) - 1}"
    elif lines:
        yield counted(len(lines), "line")


def _edit(result: Result) -> Iterator[str]:
    patch = result.arguments if isinstance(result.arguments, str) else result.argument("patch", "diff", "input")
    written = result.argument("content", "file_text")
    paths = [result.path] if result.path else _PATCHED_FILE.findall(patch) if isinstance(patch, str) else []
    yield from (quote(path, _PATH_CHARS) for path in paths[:3])
    if result.failed:
        yield "failed"
    elif isinstance(patch, str):
        signs = [line[:1] for line in split_lines(patch) if not line.startswith(("+++ ", "--- "))]
        yield f"+{signs.count('+')} -{signs.count('-')} lines"
    elif isinstance(written, str):
        yield f"+{counted(count_lines(written), 'line')}"
    elif change := _lines_changed(result):
        yield f"+{change[0]} -{change[1]} lines"


def _lines_changed(result: Result) -> tuple[int, int] | None:
    edits = result.argument("edits")
    added = removed = 0
    for arguments in edits if isinstance(edits, list) else [result.arguments]:
        edit = Result(result.tool, arguments, "")
        old, new = edit.argument("old_string", "old_str", "oldText"), edit.argument("new_string", "new_str", "newText")
        # Replacing every occurrence changes a number of lines that the call does not tell.
        if not isinstance(old, str) or not isinstance(new, str) or edit.argument("replace_all"):
            return None
        before, after = split_lines(old), split_lines(new)
        if len(before) + len(after) > _MAX_DIFFED_LINES:
            return None
        same = sum(block.size for block in difflib.SequenceMatcher(None, before, after).get_matching_blocks())
        added, removed = added + len(after) - same, removed + len(before) - same
    return added, removed


_FIELDS: dict[Kind, Callable[[Result], Iterator[str]]] = {"search": _search, "read": _read, "edit": _edit}
