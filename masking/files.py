"""Which files a call reads or edits, and whether it changes anything, as far as its arguments tell."""

import re
import shlex
from contextlib import suppress

from masking.kinds import calls_in, kind_by_name
from masking.result import Result

APPLY_PATCH_HEADER = r"\*\*\* (?:Add|Update|Delete) File: "

_PATCH = re.compile(rf"^(?:@@|{APPLY_PATCH_HEADER})", re.MULTILINE)
_PATCHED_FILE = re.compile(rf"^(?:{APPLY_PATCH_HEADER}|\+\+\+ b/)(.+)$", re.MULTILINE)
_PRINTING = re.compile(r"(?:^|&&|;|\n)[ \t]*(?:cat|nl|head|tail|sed -n) ([^;&|<>\n]{1,500})(?=$|[;&|\n])")
_FILE_NAME = re.compile(r"(?!-).*(?:/|\.[A-Za-z])[\w.-]*")
_LOOKING = re.compile(
    r"(?:cd|pwd|ls|tree|find|grep|rg|cat|nl|head|tail|sed -n|wc|sort|uniq|cut|echo|which|diff|stat|file"
    r"|git (?:status|log|diff|show|grep|blame|ls-files))(?:\s|$)"
)
# Quoted words, unless they run a command, and output that is thrown away.
_HARMLESS_PARTS = re.compile(r"""'[^']*'|"(?:[^"\\`$]|\\.|\$(?!\())*"|2>&1|2?> ?/dev/null""")
_WRITES_OR_RUNS = re.compile(
    r"[>`]|[$<]\(| -(?:exec|ok|delete|fprint|fls|-output|-in-place)"
    r"|\b(?:sort|tree)\b[^;&|\n]* -\w*o|\bsed\b[^;&|\n]* -i"
)
# A longer command is a script. Taking it apart would be slow.
_LONGEST_LOOK_CHARS = 4000
_RANGE_ARGUMENTS = ("offset", "limit", "view_range", "start_line", "end_line", "startLine", "endLine")
_PRINTS_A_RANGE = re.compile(r"(?:^|[;&|\n])[ \t]*(?:sed -n|head|tail) ")


def files_read(result: Result) -> list[str]:
    """The files whose text the result shows, from a tool that reads or from a command such as `cat`."""
    paths = []
    for call in calls_in(result):
        kind = kind_by_name(call)
        if kind == "read" and call.path:
            paths.append(call.path)
        elif kind == "shell":
            paths += _printed_by(call.command)
    return paths


def files_edited(result: Result) -> list[str]:
    """The files that the call set out to edit, whatever came of it."""
    edits = [call for call in calls_in(result) if kind_by_name(call) == "edit"]
    return [path for call in edits for path in edited_paths(call)]


def edited_paths(edit: Result) -> list[str]:
    if path := edit.path:
        return [path]
    return patched_files(patch_in(edit))


def patched_files(text: str) -> list[str]:
    return _PATCHED_FILE.findall(text)


def patch_in(result: Result) -> str:
    given = result.arguments
    if not isinstance(given, str):
        given = result.argument("patch", "patchText", "diff", "input")
    if isinstance(given, str) and _PATCH.search(given):
        return given
    return ""


def reads_a_range(result: Result) -> bool:
    for call in calls_in(result):
        if call.argument(*_RANGE_ARGUMENTS) is not None or _PRINTS_A_RANGE.search(call.command):
            return bool(files_read(call))
    return False


def only_looks(result: Result) -> bool:
    """Whether each call is a command that is made only of programs which change nothing."""
    for call in calls_in(result):
        if len(call.command) > _LONGEST_LOOK_CHARS:
            return False
        bare = _HARMLESS_PARTS.sub("", call.command)
        if not bare.strip() or _WRITES_OR_RUNS.search(bare):
            return False
        if not all(_LOOKING.match(part.strip()) for part in re.split(r"[;&|\n]+", bare) if part.strip()):
            return False
    return True


def first_line_asked_for(read: Result) -> int:
    match read.argument("offset", "start_line", "startLine", "view_range"):
        case int(first) | [int(first), *_]:
            return max(1, first)
    return 1


def is_same_file(one: str, other: str) -> bool:
    """A command or a patch may give only the end of a path. A bare name is too little, since folders share them."""
    short, long = sorted((one.removeprefix("./"), other.removeprefix("./")), key=len)
    if short == long:
        return True
    return "/" in short and long.startswith("/") and long.endswith(f"/{short}")


def _printed_by(command: str) -> list[str]:
    if "<<" in command:  # What follows is a text to write, and not more commands.
        return []
    words: list[str] = []
    for arguments in _PRINTING.findall(command):
        with suppress(ValueError):
            words += shlex.split(arguments)
    return [word for word in words if _FILE_NAME.fullmatch(word)]
