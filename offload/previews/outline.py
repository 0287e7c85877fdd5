"""The definitions in a source file, by line."""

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


class Entry(NamedTuple):
    """A definition or a heading. `position` is the index of its line."""

    position: int
    depth: int
    name: str
    line: str


def definitions(lines: Sequence[str]) -> list[Entry]:
    return [
        Entry(index, len(match["indent"]), match[match.lastgroup or 0], match.string)
        for index, line in enumerate(lines)
        if (match := _DEFINITION.match(line[:_SCANNED_CHARS].rstrip()))
    ]
