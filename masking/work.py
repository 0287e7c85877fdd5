"""What an agent has written, read and run, worked out from its calls alone."""

import json
import re
from collections.abc import Iterable
from itertools import takewhile

from masking.fields import WRITTEN_TEXT, Edit, edits_in
from masking.files import files_edited, is_same_file, patch_in, reads_a_range
from masking.kept import own_output
from masking.kinds import Kind
from masking.outcome import may_have_changed_files, outcome, without_frame
from masking.passages import Passage, Sort
from masking.result import COMMAND, Result
from masking.scripts import inner_calls
from masking.stubs import is_argument_stub

SORTS: tuple[Sort, ...] = ("file", "read", "call", "failed call")

_NUMBERED = re.compile(r" *(\d+)(?:\t|→|: |:?$)")
# Where a host does not flag errors, a shorter answer may be one.
_FEWEST_LINES_OF_A_FILE = 3


def work_after(earlier: Iterable[Passage], calls: Iterable[tuple[Result, Kind]]) -> list[Passage]:
    """Oldest first. A file's text is as the last edit left it, and a call that was repeated is given once.

    Calls that only look something up are left out, since they changed nothing.
    """
    work = _Work(earlier)
    for result, kind in calls:
        if outcome(result, kind) == "refused by the user":
            continue
        if kind in ("shell", "other") and result.arguments:
            work.add_call(_call(result))
        elif kind == "edit" and result.arguments and may_have_changed_files(result):
            work.add_edit(result)
    passages = (passage for group in work.groups.values() for passage in group)
    return [each for each in passages if each.text.strip() and not is_argument_stub(each.text)]


def reads_after(earlier: Iterable[Passage], calls: Iterable[tuple[Result, Kind]]) -> list[Passage]:
    """What was read of each file, as later edits left it. The file that was touched last comes last."""
    files: dict[str, list[str]] = {}
    for passage in earlier:
        if passage.of == "read":
            files.setdefault(passage.about, []).append(passage.text)
    for result, kind in calls:
        if kind == "read" and result.path:
            files[result.path] = _after_read(files.pop(result.path, []), result)
        elif kind == "edit" and may_have_changed_files(result):
            edited = [result.path, *files_edited(result)]
            for path in [path for path in files if any(is_same_file(path, each) for each in edited)]:
                texts, edits = files.pop(path), edits_in(result)
                if edits and outcome(result, kind) == "done":  # After any other edit, the text may be false.
                    for edit in edits:
                        texts = [text for text in _after_edit(texts, edit) if text != edit.new]
                    files[path] = texts
    return [Passage("read", text, path) for path, texts in files.items() for text in texts if text.strip()]


class _Work:
    """The passages in groups: those of one file, or one call. A group that changes moves to the end, as the newest."""

    def __init__(self, earlier: Iterable[Passage]) -> None:
        self.groups: dict[str | tuple[str, str], list[Passage]] = {}
        for passage in earlier:
            if passage.of == "file":
                self.groups.setdefault(passage.about, []).append(passage)
            elif passage.of in ("call", "failed call"):
                self.add_call(passage)

    def add_call(self, call: Passage) -> None:
        self.groups.pop((call.about, call.text), None)
        self.groups[call.about, call.text] = [call]

    def add_edit(self, result: Result) -> None:
        """Where an edit's effect is not known, the file's earlier text is forgotten, since it may be false by now."""
        written, edits = result.argument(*WRITTEN_TEXT), edits_in(result)
        is_done = outcome(result, "edit") == "done"
        if is_done and result.path and (written is not None or edits):
            texts = [each.text for each in self.groups.pop(result.path, [])]
            if written is None:
                for edit in edits:
                    texts = _after_edit(texts, edit)
            else:
                texts = [_as_text(written)]
            self.groups[result.path] = [Passage("file", text, result.path) for text in dict.fromkeys(texts)]
            return
        # A patch may name a file by the end of its path.
        paths = tuple(f"/{path.lstrip('/')}" for path in [result.path, *files_edited(result)] if path)
        for path in [key for key in self.groups if isinstance(key, str) and f"/{key}".endswith(paths)]:
            del self.groups[path]
        if is_done:  # Inside a script a patch is full of escapes, so it is taken out.
            patches = [call for call in inner_calls(result) if patch_in(call)]
            for call in patches or [result]:
                self.add_call(_call(call))


def _after_read(texts: list[str], read: Result) -> list[str]:
    text = _unnumbered(without_frame(own_output(read).text))
    came = outcome(read, "read")
    if came not in ("done", "not known"):
        return texts
    if came == "not known" and text.count("\n") < _FEWEST_LINES_OF_A_FILE:
        return texts
    # A host may answer a second read with a one-line notice, such as that the file is unchanged.
    if "\n" not in text or any(text in each for each in texts):
        return texts
    if not reads_a_range(read):
        return [text]
    return [*(each for each in texts if each not in text), text]


def _unnumbered(text: str) -> str:
    """Numbers that do not count up line by line are the file's own."""
    lines = text.split("\n")
    numbered = list(filter(None, takewhile(bool, map(_NUMBERED.match, lines))))
    if not numbered or any(int(each[1]) != int(numbered[0][1]) + n for n, each in enumerate(numbered)):
        return text
    if any(_NUMBERED.match(line) for line in lines[len(numbered) :]) or len(numbered) < len(lines) / 2:
        return text
    return "\n".join(each.string[each.end() :] for each in numbered)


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
