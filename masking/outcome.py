"""What came of a call. Nothing is called done unless the history shows it."""

from typing import Literal

from masking import wordings
from masking.kinds import Kind
from masking.process import printed, status
from masking.result import Result
from offload.text import fragment

Outcome = Literal["done", "failed", "refused by the user", "not known"]

_LINE_CHARS = 120
# Only this much of a result's start or end is looked at, since it may be huge.
_END_CHARS = 20_000
_DOUBTFUL_CHARS = 300


def outcome(result: Result, kind: Kind) -> Outcome:
    text = result.text
    if is_refused(result):
        return "refused by the user"
    if wordings.UNFINISHED.match(text):
        return "not known"
    exit_code = status(result).exit_code
    if result.failed or exit_code:
        return "failed"
    # A command or a file may hold any words, so only a tool that speaks for itself is taken at its word.
    if kind in ("edit", "other") and wordings.FAILURE.match(without_frame(text[:_END_CHARS])):
        return "failed"
    if kind == "edit" and wordings.NOTHING_CHANGED.match(text):
        return "not known"
    if exit_code == 0 or (kind == "edit" and wordings.EDIT_SUCCESS.match(text)):
        return "done"
    # Many loops leave the flag unset when they hand an error back as text.
    if len(text) <= _DOUBTFUL_CHARS and wordings.DOUBT.search(text):
        return "not known"
    if result.failure_is_flagged or (kind == "edit" and wordings.SUCCESS.match(text)):
        return "done"
    return "not known"


def is_refused(result: Result) -> bool:
    if result.refused:
        return True
    # A command that ran well may print any words.
    return wordings.REFUSAL.match(result.text) is not None and status(result).exit_code != 0


def may_have_changed_files(edit: Result) -> bool:
    return outcome(edit, "edit") in ("done", "not known") and not edit.argument("dryRun", "dry_run")


def first_line(result: Result) -> str:
    return fragment(without_frame(result.text[:_END_CHARS]).strip().partition("\n")[0], _LINE_CHARS)


def last_line(result: Result) -> str:
    """The last line that a command printed, which is where tests and linters give their verdict."""
    return fragment(without_frame(printed(result)[-_END_CHARS:]).rstrip().rpartition("\n")[2], _LINE_CHARS)


def without_frame(text: str) -> str:
    """Without the lines that a client puts before and after an output."""
    if opening := wordings.OPENING_FRAME.match(text):
        text = text[opening.end() :]
    while text:
        rest, _, last = text.rstrip().rpartition("\n")
        if not wordings.CLOSING_FRAME.fullmatch(last):
            break
        text = rest
    return text
