"""The numbers of an output's lines. A part of a file goes by the file's own numbers, which its header gives."""

import re

from offload.text import line_number

_SPAN_IN_TITLE = re.compile(r"', lines (\d{1,9})-(\d{1,9})(?:,|$)")


def first_line_of(text: str, title: str) -> int:
    """The number of the output's first line. `title` is what heads its stub or preview."""
    span = _SPAN_IN_TITLE.search(title)
    if not span:
        return 1
    first = int(span[1])
    opening, _, rest = text.partition("\n")
    if line_number(opening) is None and line_number(rest) == first:  # The host put a line of its own ahead of the file.
        return first - 1
    return first
