"""What must stay in a prompt, though it came in a tool's result. Every technique asks here, and takes only the rest.

A tool's output can forge a client's wording. So what is kept stays with its result, and has a cap in size.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from masking import wordings
from masking.files import files_read
from masking.kinds import calls_in, matches
from masking.outcome import is_refused
from masking.result import Result
from offload.text import shortened

KEPT_CHARS = 30_000
_SHORTEST_SHARE_CHARS = 200
_BARE_REASON_CHARS, _BARE_REASON_LINES = 2000, 3

Sort = Literal["typed", "answer", "refusal", "plan", "instructions"]


class Kept(NamedTuple):
    """`text` is as it came, with the client's wording around it."""

    sort: Sort
    text: str


class Parts(NamedTuple):
    """`output` is the tool's own text, without what is `kept` and without the client's passing remarks."""

    output: str
    kept: tuple[Kept, ...] = ()

    def kept_text(self, chars: int = KEPT_CHARS) -> str:
        """What has to follow a preview or a stub.

        A person's words have first claim on the room. Among them the last do, since a client appends last.
        """
        texts = {}
        for index, each in sorted(enumerate(self.kept), key=lambda it: (it[1].sort == "instructions", -it[0])):
            if chars < _SHORTEST_SHARE_CHARS:
                break
            texts[index] = f"\n\n{shortened(each.text, chars - 2)}"
            chars -= len(texts[index])
        return "".join(texts[index] for index in sorted(texts))


def parts_of(result: Result) -> Parts:
    output, kept = without_attachments(result.text)
    if sort := _sort_of_whole(result, output):
        return Parts("", (Kept(sort, output), *kept))
    return Parts(output, kept)


def own_output(result: Result) -> Result:
    """The result as its tool gave it, before the client appended to it."""
    return replace(result, text=without_attachments(result.text).output)


def without_attachments(text: str) -> Parts:
    """Parts a text from what a client has attached to it."""
    if not any(mark in text for mark in wordings.ATTACHMENT_MARKS):
        return Parts(text)
    found = list(_attachments_in(text))
    if not found:
        return Parts(text)
    outputs, kept = [text[: found[0].start()].rstrip("\n")], []
    for match, end in zip(found, [*(each.start() for each in found[1:]), len(text)], strict=True):
        attachment = wordings.attachment_of(match)
        part = text[match.start() : end]
        if attachment.sort == "passing":
            _, is_closed, rest = part.partition(attachment.closing)
            rest = rest if is_closed else part  # A mark that is never closed must not hide all that follows it.
        else:
            body, rest = _up_to(attachment.closing, part)
            kept.append(Kept(attachment.sort, body.rstrip()))
        outputs.append(rest.strip("\n"))
    return Parts("\n".join(each for each in outputs if each.strip()), tuple(kept))


def pinned(results: Sequence[Result], patterns: Iterable[str]) -> set[int]:
    """The index of the latest result that each pattern matches. A pattern for paths has one for each file."""
    latest: dict[tuple[str, str], int] = {}
    for pattern in patterns:
        for index, result in enumerate(results):
            if is_refused(result):  # It must not take the place of a call that ran.
                continue
            if _matches_call(result, pattern):
                latest[pattern, ""] = index
            elif not result.failed:
                latest.update({(pattern, path): index for path in files_read(result) if _matches_path(path, pattern)})
    return set(latest.values())


def _attachments_in(text: str) -> Iterator[re.Match[str]]:
    """A passing remark inside a text that is kept is part of that text, since a person may have pasted it."""
    awaited, searched = "", 0
    for match in wordings.ATTACHMENT.finditer(text):
        attachment = wordings.attachment_of(match)
        is_inside = awaited and awaited not in text[searched : match.start()]
        searched = match.start()
        if attachment.sort == "passing" and is_inside:
            continue
        awaited = "" if attachment.sort == "passing" else attachment.closing
        yield match


def _matches_call(result: Result, pattern: str) -> bool:
    for call in (result, *calls_in(result)):
        if matches(call.tool, [pattern]) or fnmatchcase(call.command, pattern):
            return True
    return False


def _matches_path(path: str, pattern: str) -> bool:
    """Tools mostly give whole paths, and people write them from the project's folder."""
    path, pattern = path.replace("\\", "/"), pattern.replace("\\", "/").removeprefix("./")
    return fnmatchcase(path, pattern) or fnmatchcase(path, f"*/{pattern}")


def _sort_of_whole(result: Result, output: str) -> Sort | None:
    """Some results hold no output at all, but only what the user decided."""
    if is_refused(result) or _may_be_a_bare_reason(result, output):
        return "refusal"
    if result.failed or not output.strip():
        return None
    if matches(result.tool, wordings.QUESTION_TOOLS):
        return "answer"
    if matches(result.tool, wordings.PLAN_TOOLS):
        return "plan" if wordings.PLAN_APPROVAL.match(output) else "answer"
    return None


def _may_be_a_bare_reason(result: Result, output: str) -> bool:
    """It is kept as a refusal is, but the call is only said to have failed, since no more than that is known."""
    if not result.failed or result.tool not in wordings.BARE_REFUSAL_TOOLS or result.exit_code is not None:
        return False
    if len(output) > _BARE_REASON_CHARS or output.count("\n") >= _BARE_REASON_LINES:
        return False
    return bool(output.strip()) and not wordings.TOOLS_OWN_ERROR.search(output)


def _up_to(closing: str, text: str) -> tuple[str, str]:
    """The last closing mark counts, since a person may have typed one too. Without one, all of it is attached."""
    if closing not in text:
        return text, ""
    end = text.rindex(closing) + len(closing)
    return text[:end], text[end:]
