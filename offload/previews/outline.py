"""The definitions in a source file or the headings of a Markdown document, by line."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_DEFINITION = re.compile(
    r"""(?P<indent>[ \t]{0,8})
    (?:
        (?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|abstract|final|async|unsafe)[ ]){0,4}
        (?:def|defp|defmodule|class|func|function\*?|fn|fun|interface|type|struct|enum|trait|impl|module|object)[ ]
        (?:\([^()]{1,80}\)[ ])?(?P<name>[\w.$]+)(?=[ ]?[({<\[:=]|$|[ ](?:struct|interface|extends|implements|for|do)\b)
      | (?:export[ ])?const[ ](?P<arrow>[\w$]+)[^=]{0,60}=[ ](?:async[ ])?\([^()]*(?:$|\)[^=]{0,40}=>)
      | (?:public|private|protected|static)[ ][\w<>\[\],*&?: ]{1,80}?(?P<method>\w+)\([^;]*$
    )""",
    re.VERBOSE,
)
_SCANNED_CHARS = 200
_MARKDOWN_HEADING = re.compile(r"(#{1,6}) +(\S.{0,200})")
_UNDERLINE = re.compile(r"(?:={3,200}|-{3,200}) *")
_FENCE = re.compile(r" {0,8}(`{3,}+|~{3,}+)([^`]*)")


class Heading(NamedTuple):
    """A line of an outline: a definition, or a document's heading. `position` is the index of its line."""

    position: int
    depth: int
    name: str
    line: str


def definitions(lines: Sequence[str]) -> list[Heading]:
    return [
        Heading(index, len(match["indent"]), match[match.lastgroup or 0], match.string)
        for index, line in enumerate(lines)
        if (match := _DEFINITION.match(line[:_SCANNED_CHARS].rstrip()))
    ]


def markdown_headings(lines: Sequence[str]) -> list[Heading]:
    headings = []
    for index, line in enumerate(lines):
        if match := _MARKDOWN_HEADING.match(line):
            headings.append(Heading(index, len(match[1]), match[2], match[0]))
        elif index and _UNDERLINE.fullmatch(line) and _is_title(lines, index - 1):
            headings.append(Heading(index - 1, 1 if line[0] == "=" else 2, lines[index - 1], lines[index - 1]))
    return headings


def outside_fences(lines: Sequence[str]) -> list[str]:
    """The same lines with each fenced block blanked, since a comment in one looks just like a heading."""
    kept, opened_at, opening, after_last = list(lines), 0, "", 0
    for index, line in enumerate(lines):
        if not (match := _FENCE.fullmatch(line)):
            continue
        fence, language = match[1], match[2].strip()
        if not opening:
            opened_at, opening = index, fence
        elif fence.startswith(opening) and not language:
            kept[opened_at : index + 1] = [""] * (index + 1 - opened_at)
            opening, after_last = "", index + 1
        elif fence == opening and not after_last:
            # Only an opening fence names a language. So the text began inside a block, which the last fence closed.
            kept[: opened_at + 1] = [""] * (opened_at + 1)
            opened_at, after_last = index, opened_at + 1
    return kept


def _is_title(lines: Sequence[str], index: int) -> bool:
    """A log also draws rules, but not under a line that stands alone and is about as long as the rule."""
    title, stands_alone = lines[index], index == 0 or not lines[index - 1]
    return stands_alone and title[:1].isalnum() and len(lines[index + 1]) <= len(title) + 10 < 200
