"""What a stub says of a result, kind by kind. What the tool did not give is left out."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from masking.files import edited_paths, patch_in, patched_files
from masking.kinds import Kind
from masking.outcome import Outcome, first_line, may_have_changed_files, outcome
from masking.process import status
from masking.result import COMMAND, Result
from masking.search_counts import search_counts
from offload.text import count_lines, counted, line_number, quote, split_lines

REPLACED_TEXT = ("old_string", "old_str", "oldString", "oldText")
WRITTEN_TEXT = ("content", "file_text", "insert_text")

_SEARCHED_FOR = ("pattern", "regex", "query")
_SUBJECT_CHARS = 80
_PATH_CHARS = 200
_PATHS_NAMED = 20
_MAX_DIFFED_LINES = 2000
_DIFF_HEADER = re.compile(r"^--- .*\n\+\+\+ .*$", re.MULTILINE)


class Edit(NamedTuple):
    old: str
    new: str
    everywhere: bool


def edits_in(result: Result) -> list[Edit]:
    """The replacements that a call makes in a file. Empty unless each of them has a known shape."""
    listed = result.argument("edits")
    if not isinstance(listed, list):
        listed = [result.arguments]
    edits = []
    for arguments in listed:
        call = Result(result.tool, arguments, "")
        old = call.argument(*REPLACED_TEXT)
        new = call.argument("new_string", "new_str", "newString", "newText")
        if not isinstance(old, str) or not isinstance(new, str):
            return []
        edits.append(Edit(old, new, bool(call.argument("replace_all", "replaceAll"))))
    return edits


def fields(result: Result, kind: Kind, subject_chars: int = _SUBJECT_CHARS) -> list[str]:
    about = named_paths(edited_paths(result)) if kind == "edit" else subject(result, subject_chars)
    came = outcome(result, kind)
    if came == "refused by the user":
        return [*about, came]
    if kind == "edit":
        return [*about, *_edit(result, came)]
    if came == "failed" or kind not in ("search", "read"):
        return [*about, *_general(result, came)]
    if kind == "search":
        return [*about, *(_search(result) or _general(result, came))]
    return [*about, *_read(result)]


def subject(result: Result, chars: int = _SUBJECT_CHARS) -> list[str]:
    """What the call was about, without anything of its result."""
    if (path := result.path) and not result.argument(*_SEARCHED_FOR):
        return [quote(path, _PATH_CHARS)]
    if paths := patched_files(patch_in(result)):
        return named_paths(paths)
    named = result.argument(*COMMAND, *_SEARCHED_FOR, "url", "description", "ref")
    if isinstance(named, list):
        return [quote(" ".join(map(str, named)), chars)]
    named = named or result.arguments
    if not named:
        return []
    if isinstance(named, str):
        return [quote(named, chars)]
    return [quote(json.dumps(named, ensure_ascii=False, default=str), chars)]


def named_paths(paths: Sequence[str]) -> list[str]:
    named = [quote(path, _PATH_CHARS) for path in paths[:_PATHS_NAMED]]
    if len(paths) > _PATHS_NAMED:
        named.append(counted(len(paths) - _PATHS_NAMED, "more file"))
    return named


def _general(result: Result, came: Outcome) -> Iterator[str]:
    """Any tool may have run a command, so any result may give a status."""
    exit_code, stderr = status(result)
    if exit_code is not None:
        yield f"exit={exit_code}"
    elif came == "failed":
        yield "failed"
    yield counted(count_lines(result.text), "line")
    if stderr is not None:
        yield f"stderr: {quote(stderr) if stderr.strip() else 'none'}"


def _search(result: Result) -> list[str]:
    may_list_files = result.argument("output_mode") != "content"
    matches, files = search_counts(split_lines(result.text), may_list_files=may_list_files)
    counts = []
    if matches is not None:
        counts.append(counted(matches, "match", "matches"))
    if files is not None:
        counts.append(counted(files, "file"))
    return counts


def _read(result: Result) -> Iterator[str]:
    lines = split_lines(result.text)
    if span := _numbered_span(lines) or _requested_span(result, len(lines)):
        yield f"lines {span[0]}-{span[1]}"
    elif lines:
        yield counted(len(lines), "line")


def _numbered_span(lines: list[str]) -> tuple[int, int] | None:
    """A host may put a line of its own before the numbered ones, and a note after them."""
    if lines and line_number(lines[0]) is None:
        lines = lines[1:]
    if not lines or (first := line_number(lines[0])) is None:
        return None
    run = 0
    for line in lines:
        if line_number(line) != first + run:
            break
        run += 1
    if all(line.strip().isdigit() for line in lines[:run]):  # A bare column of numbers is the file's content.
        return None
    note = next((line.lstrip() for line in lines[run:] if line.strip()), "")
    if note and not note.startswith(("<", "[", "(", "...")):  # The file goes on, so the numbers were its own.
        return None
    return first, first + run - 1


def _requested_span(result: Result, lines: int) -> tuple[int, int] | None:
    """Only where the result is as long as the call asked: an offset alone could as well count bytes."""
    match result.argument("view_range") or [result.argument("start_line"), result.argument("end_line")]:
        case [int(first), int(last)] if first > 0 and 0 < lines == last - first + 1:
            return first, last
    first = result.argument("offset")
    if type(first) is int and first > 0 and 0 < lines == result.argument("limit"):
        return first, first + lines - 1
    return None


def _edit(result: Result, came: Outcome) -> Iterator[str]:
    """A count of changed lines says that they were changed, so it is given only if that is known."""
    if came == "failed":
        yield came
    elif came != "done":
        yield f"answered {quote(first_line(result), _PATH_CHARS)}"
    elif not may_have_changed_files(result):
        yield "dry run"
    elif patch := patch_in(result):
        signs = [line[:1] for line in split_lines(_DIFF_HEADER.sub("", patch))]
        # A patch that deletes a file does not say how many lines that had.
        if "*** Delete File: " not in patch:
            yield f"+{signs.count('+')} -{signs.count('-')} lines"
    elif isinstance(written := result.argument(*WRITTEN_TEXT), str):
        yield f"+{counted(count_lines(written), 'line')}"
    elif change := _lines_changed(result):
        yield f"+{change[0]} -{change[1]} lines"


def _lines_changed(result: Result) -> tuple[int, int] | None:
    if not (edits := edits_in(result)):
        return None
    added = removed = 0
    for old, new, everywhere in edits:
        before, after = split_lines(old), split_lines(new)
        # Replacing every occurrence changes a number of lines that the call does not tell.
        if everywhere or len(before) + len(after) > _MAX_DIFFED_LINES:
            return None
        same = sum(block.size for block in difflib.SequenceMatcher(None, before, after).get_matching_blocks())
        added += len(after) - same
        removed += len(before) - same
    return added, removed
