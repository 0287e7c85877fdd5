"""What an agent has written and run, worked out from its calls alone."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from masking.fields import WRITTEN_TEXT, Edit, edit_failed, edited_paths, edits_in
from masking.kinds import Kind
from masking.result import COMMAND, Result
from masking.stubs import is_argument_stub
from offload.text import serialisable


@dataclass(frozen=True)
class Passage:
    """One item of a recap. `about` is the path for a file's text, and the tool's name for a call's arguments."""

    of: Literal["file", "call", "failed call", "name"]
    text: str
    about: str = ""

    def __post_init__(self) -> None:
        # A lone surrogate could be neither sent nor stored as JSON.
        object.__setattr__(self, "text", serialisable(self.text))
        object.__setattr__(self, "about", serialisable(self.about))


def work_after(earlier: Iterable[Passage], calls: Iterable[tuple[Result, Kind]]) -> list[Passage]:
    """Oldest first. A file's text is as the last edit left it, and a call that was repeated is given once.

    Calls that only look something up are left out, since they changed nothing.
    """
    work = _Work(earlier)
    for result, kind in calls:
        if kind in ("shell", "other") and result.arguments:
            work.add_call(_call(result))
        elif kind == "edit" and result.arguments and _took_effect(result):
            work.add_edit(result)
    passages = (passage for group in work.groups.values() for passage in group)
    return [each for each in passages if each.text.strip() and not is_argument_stub(each.text)]


class _Work:
    """The passages in groups: those of one file, or one call. A group that changes moves to the end, as the newest."""

    def __init__(self, earlier: Iterable[Passage]) -> None:
        self.groups: dict[str | tuple[str, str], list[Passage]] = {}
        for passage in earlier:
            if passage.of == "file":
                self.groups.setdefault(passage.about, []).append(passage)
            elif passage.of != "name":
                self.add_call(passage)

    def add_call(self, call: Passage) -> None:
        self.groups.pop((call.about, call.text), None)
        self.groups[call.about, call.text] = [call]

    def add_edit(self, result: Result) -> None:
        """Where an edit's effect is not known, the file's earlier text is forgotten, since it may be false by now."""
        written, edits = result.argument(*WRITTEN_TEXT), edits_in(result)
        if result.path and (written is not None or edits):
            texts = [each.text for each in self.groups.pop(result.path, [])]
            if written is None:
                for edit in edits:
                    texts = _after_edit(texts, edit)
            else:
                texts = [_as_text(written)]
            self.groups[result.path] = [Passage("file", text, result.path) for text in dict.fromkeys(texts)]
            return
        # A patch may name a file by the end of its path.
        paths = tuple(f"/{path.lstrip('/')}" for path in edited_paths(result))
        for path in [key for key in self.groups if isinstance(key, str) and f"/{key}".endswith(paths)]:
            del self.groups[path]
        self.add_call(_call(result))


def _took_effect(edit: Result) -> bool:
    return not edit_failed(edit) and not edit.argument("dryRun", "dry_run")


def _after_edit(texts: list[str], edit: Edit) -> list[str]:
    """`texts` are the known parts of one file. A history that is fed back may hold only stubs of an edit."""
    old, new, everywhere = edit
    if is_argument_stub(old) or is_argument_stub(new):
        return [new]
    edited = [text.replace(old, new, -1 if everywhere else 1) for text in texts if old and old in text]
    others = [_without_overlap(text, old) for text in texts if not (old and old in text) and text not in old]
    return [*others, *(edited or [new])]


def _without_overlap(text: str, old: str) -> str:
    """The replaced text may have begun in the last lines of `text`, or have ended in its first."""
    lines, replaced = text.split("\n"), old.strip("\n").split("\n")
    is_replaced = {"", *replaced}.__contains__
    if replaced[0] in (last := list(takewhile(is_replaced, reversed(lines)))):
        lines = lines[: -len(last)]
    if replaced[-1] in (first := list(takewhile(is_replaced, lines))):
        lines = lines[len(first) :]
    return "\n".join(lines)


def _call(result: Result) -> Passage:
    command = result.argument(*COMMAND)
    if not isinstance(command, str) or result.path:  # A command such as "insert" means nothing without its file.
        command = _as_text(result.arguments)
    return Passage("failed call" if result.failed else "call", command, result.tool)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
