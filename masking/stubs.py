"""The text that stands in for a masked result, or for a large argument of an old call."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from masking.fields import REPLACED_TEXT, fields, named_paths, subject
from masking.files import files_edited, patched_files
from masking.kept import Parts, own_output, without_attachments
from masking.kinds import Kind, is_instructions
from masking.outcome import first_line, last_line, outcome, without_frame
from masking.result import Result
from masking.scripts import inner_calls
from offload.json_text import readable
from offload.text import count_lines, counted, fragment, quote

Describe = Callable[[Result], str | Sequence[str]]
"""Gives the fields of a stub's header for a tool that stubble does not know."""

_SHORT_FAILURE_CHARS = 400
_FRAGMENT_CHARS = 72
_FIELD_CHARS = 240
_STEP_SUBJECT_CHARS = 160
_ANSWER_CHARS = 90
# The start of a long path, which would be most of each line. Its last two folders stay.
_LONG_FOLDERS = re.compile(r"(?<![\w/:.])/[\w./@-]{20,300}/(?=[\w.@-]+/[\w.@-]+/[\w.@-]+(?![\w./@-]))")
_HEAD_AND_TAIL_LINES: dict[Kind, tuple[int, int]] = {"shell": (3, 5), "read": (1, 1)}
_LARGE_ARGUMENT_CHARS = 200


def is_never_masked(result: Result, parts: Parts) -> bool:
    """`parts` are the result's own."""
    # Some hosts give a person's reason for a refusal as the bare text of an error.
    if result.failed and len(parts.output) <= _SHORT_FAILURE_CHARS and not result.images:
        return True
    return is_instructions(result)


def title(result: Result, kind: Kind, describe: Describe | None = None) -> str:
    """The start of a header, such as `Bash: 'npm test', exit=1, 127 lines`."""
    call = _named_call(own_output(result))
    if describe is None:
        described = fields(call, kind)
    else:
        own = describe(result)
        if isinstance(own, str):
            own = [own]
        described = [_one_line(field) for field in own]
    if result.images:
        described.append(counted(result.images, "image"))
    return _titled(call, described)


def step_line(result: Result, kind: Kind) -> str:
    """A call and what came of it, on one line. It is a stub's header with more of the command, and its verdict."""
    return _LONG_FOLDERS.sub("…/", _step_line(result, kind))


def _step_line(result: Result, kind: Kind) -> str:
    call = _named_call(own_output(result))
    line, came = _titled(call, fields(call, kind, _STEP_SUBJECT_CHARS)), outcome(call, kind)
    if came == "refused by the user" or not call.text.strip():
        return line
    # Some hosts give a person's reason for a refusal as the bare text of an error.
    if came == "failed" and len(call.text) <= _SHORT_FAILURE_CHARS:
        return f"{line}: {quote(without_frame(call.text), _SHORT_FAILURE_CHARS)}"
    if kind == "shell":
        return f"{line}, ending {quote(last_line(call), _ANSWER_CHARS)}"
    if kind != "edit" or came == "failed":
        return f"{line}, beginning {quote(first_line(call), _ANSWER_CHARS)}"
    return line


def origin(result: Result) -> str:
    """Names the call, without anything of its result."""
    call = _named_call(result)
    return _titled(call, subject(call))


def fragments(text: str, kind: Kind) -> list[str]:
    head, tail = _HEAD_AND_TAIL_LINES.get(kind, (3, 3))
    text = readable(without_frame(without_attachments(text).output)).text.strip("\r\n")
    if not text:
        return []
    # Only the ends are split into lines, since the text may have thousands.
    lines = text.split("\n", head + tail)
    if len(lines) > head + tail:
        lines = [*lines[:head], "...", *text.rsplit("\n", tail)[1:]]
    return [fragment(line, _FRAGMENT_CHARS) for line in lines]


def stub(title: str, citation: str, fragments: Sequence[str] = ()) -> str:
    """`citation` is `ref=<id>`, with the file and its lines where the model has no retrieval tool."""
    return "\n".join([f"[{title} | masked, {citation}]", *fragments]).rstrip()


def without_fragments(stub: str) -> str:
    return stub.partition("\n")[0]


def stub_arguments(arguments: Any, cite: Callable[[str], str], *, only_replaced_text: bool = False) -> Any:
    """The same arguments in the same shape, with each large text replaced. `cite` gives a text's citation.

    The text that an edit replaced is no longer in its file, so it can go while the new text is still of use.
    """

    def stubbed(value: Any, goes: bool) -> Any:
        if isinstance(value, Mapping):
            return {name: stubbed(item, goes or name in REPLACED_TEXT) for name, item in value.items()}
        if isinstance(value, list):
            return [stubbed(item, goes) for item in value]
        if goes and isinstance(value, str) and len(value) >= _LARGE_ARGUMENT_CHARS:
            described = [counted(count_lines(value), "line"), *named_paths(_files_patched_by(value))]
            return stub(f"argument: {', '.join(described)}", cite(value))
        return value

    return stubbed(arguments, not only_replaced_text)


def is_argument_stub(text: str) -> bool:
    return text.startswith("[argument: ") and " | masked" in text


def _files_patched_by(argument: str) -> list[str]:
    """The argument may be a patch, or a script that applies one. Its result often names no file."""
    return files_edited(Result("exec", argument, "")) or patched_files(argument)


def _named_call(result: Result) -> Result:
    """A script is named for the tools that it calls, as the model wrote them, and by what those calls were about."""
    calls = inner_calls(result)
    if not calls:
        return result
    tools = " + ".join(dict.fromkeys(f"tools.{call.tool}" for call in calls))
    if len(calls) == 1:
        return replace(result, tool=tools, arguments=calls[0].arguments or result.arguments)
    subjects = "; ".join(quoted[1:-1] for call in calls for quoted in subject(call))
    return replace(result, tool=tools, arguments=subjects or result.arguments)


def _titled(result: Result, described: Sequence[str]) -> str:
    name = _one_line(result.tool) or "Output"
    return f"{name}: {', '.join(described)}" if described else name


def _one_line(text: object) -> str:
    return fragment(" ".join(str(text).split()), _FIELD_CHARS)
