"""A unified diff: each changed file, with its added and removed lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from offload.previews.failures import failures
from offload.previews.folders import by_folder, short_path
from offload.previews.lines import Lines, size
from offload.previews.log import summary_and_ends
from offload.text import counted

_GIT_HEADER = re.compile(r'diff --(?:git .{1,1000}? "?[bwi]/|git \S+ |cc )(.{1,1000}?)"?')
_NOTES = {"new file": "new", "deleted file": "deleted", "rename from": "renamed", "Binary files": "binary"}


@dataclass(slots=True)
class _File:
    position: int
    added: int = 0
    removed: int = 0
    note: str = ""


def diff_excerpt(lines: Lines, chars: int) -> str:
    if "@@ -" not in lines.text and "diff --" not in lines.text:
        return ""
    files, others = _parse(lines.content)
    # A log may quote a small diff, and is a log all the same.
    if not files or sum(map(bool, others)) * 2 > len(lines):
        return ""
    added, removed = sum(file.added for file in files.values()), sum(file.removed for file in files.values())
    heading = f"Diff of {counted(len(files), 'file')}, +{added} -{removed}:"
    found = [failure for failure in failures(others).examples if failure.loud]
    room = chars * 2 // 3 if found else chars  # Failures get a third.
    return summary_and_ends([heading, *_file_lines(lines, files, room - len(heading))], lines, found, chars)


def _file_lines(lines: Lines, files: dict[str, _File], room: int) -> list[str]:
    """The fullest form that fits. Naming every file matters more than its counts."""
    counts = [f"{short_path(path)} +{f.added} -{f.removed} {f.note}".rstrip() for path, f in files.items()]
    placed = [f"{lines.label(file.position)}: {line}" for file, line in zip(files.values(), counts, strict=True)]
    names: dict[str, list[str]] = {}
    for path in files:
        folder, slash, name = path.rpartition("/")
        names.setdefault(folder + slash or "./", []).append(short_path(name))
    grouped = [f"{short_path(folder)}: {' '.join(inside)}" for folder, inside in names.items()]
    for form in (placed, counts, grouped):
        if size(form) <= room:
            return form
    changed = {path: file.added + file.removed for path, file in files.items()}
    return ["Changed lines, by folder:", *by_folder(changed, room * 3 // 4)]


def _parse(lines: Sequence[str]) -> tuple[dict[str, _File], list[str]]:
    """The changes by path, and the same lines with all that belongs to the diff blanked."""
    files: dict[str, _File] = {}
    others = [""] * len(lines)
    file, in_hunk, named_by_git = None, False, False
    for index, line in enumerate(lines):
        header = _GIT_HEADER.fullmatch(line)
        if header:
            file = files.setdefault(header[1], _File(index))
            in_hunk, named_by_git = False, True
        elif not named_by_git and (path := _plain_header(lines, index)):
            file = files.setdefault(path, _File(index))
            in_hunk = False
        elif file and line.startswith("@@"):
            in_hunk, named_by_git = True, False
        elif file and in_hunk and line[:1] in ("+", "-", " ", "\\", ""):
            if line.startswith("+"):
                file.added += 1
            elif line.startswith("-"):
                file.removed += 1
        elif file and named_by_git:
            file.note = next((note for start, note in _NOTES.items() if line.startswith(start)), file.note)
        else:
            in_hunk, others[index] = False, line
    return files, others


def _plain_header(lines: Sequence[str], index: int) -> str:
    """The path, if a header starts here. A removed line can start with `--- ` too, so all three lines must fit."""
    if not lines[index].startswith("--- ") or [line[:4] for line in lines[index + 1 : index + 3]] != ["+++ ", "@@ -"]:
        return ""
    old, new = (line[4:].partition("\t")[0] for line in lines[index : index + 2])
    return old.removeprefix("a/") if new == "/dev/null" else new.removeprefix("b/")
