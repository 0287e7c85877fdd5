"""The definitions in a source file or the headings of a document, by line."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from offload.text import split_line_number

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
_HEADING = re.compile(r"(?P<indent>#{1,4}) (?P<name>\S.*)")
_SCANNED_CHARS = 200
_FEWEST_ENTRIES = 3


class Entry(NamedTuple):
    number: int
    depth: int
    name: str
    line: str


def outline(lines: Sequence[str]) -> list[Entry]:
    """Empty unless the text looks like source code or Markdown."""
    texts = [split_line_number(line[:_SCANNED_CHARS])[1].rstrip() for line in lines]
    for pattern in (_DEFINITION, _HEADING):
        entries = [
            Entry(number, len(match["indent"]), match[match.lastgroup or 0], text)
            for number, text in enumerate(texts, 1)
            if (match := pattern.match(text))
        ]
        if len(entries) >= _FEWEST_ENTRIES:
            return entries
    return []
