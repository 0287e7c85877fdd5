"""The headings of a Markdown document."""

import re
from collections.abc import Sequence

from offload.previews.outline import Entry

_HEADING = re.compile(r"(#{1,6}) +(\S.{0,200})")
_UNDERLINE = re.compile(r"(?:={3,200}|-{3,200}) *")
_FENCE = re.compile(r" {0,8}(`{3,}+|~{3,}+)([^`]*)")


def headings(lines: Sequence[str]) -> list[Entry]:
    entries = []
    for index, line in enumerate(lines):
        if match := _HEADING.match(line):
            entries.append(Entry(index, len(match[1]), match[2], match[0]))
        elif index and _UNDERLINE.fullmatch(line) and _is_title(lines, index - 1):
            entries.append(Entry(index - 1, 1 if line[0] == "=" else 2, lines[index - 1], lines[index - 1]))
    return entries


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
