"""HTML: the page's title, its headings and the start of its text, without markup, styles or scripts."""

import re
from collections.abc import Sequence

from offload.html_text import TITLE, html_text, is_html
from offload.previews.lines import Lines, size, within
from offload.previews.outline import Heading, markdown_headings, outside_fences
from offload.previews.source import outline_lines
from offload.text import fragment

_HEADING_TAG = re.compile(r"<h[1-6](?:\s[^<>]*+)?>", re.IGNORECASE)
_MARK = re.compile("\ue000(\\d{1,9})\ue001")
_LINK = re.compile(r"!?\[((?:\\.|[^][\n\\])*+)\]\([^()\n]*+\)")
_OPENING_LINES = 200


def web_page_excerpt(lines: Lines, chars: int) -> str:
    """`lines` are those of the page's text."""
    return _excerpt(lines.content, _headings(lines.content), lines, chars)


def html_source_excerpt(lines: Lines, chars: int) -> str:
    """For a page that reads back as HTML. Each heading carries a mark through the conversion, which gives its line."""
    if not is_html("\n".join(lines.content[:_OPENING_LINES])):
        return ""
    marked = [_HEADING_TAG.sub(f"\\g<0>\ue000{index}\ue001", line) for index, line in enumerate(lines.content)]
    text = html_text("\n".join(marked))
    if not text:
        return ""
    plain, headings = _MARK.sub("", text).split("\n"), []
    marks = [_MARK.search(line) for line in text.split("\n")]
    for heading in _headings(plain):
        if (mark := marks[heading.position]) and int(mark[1]) < len(lines):
            headings.append(heading._replace(position=int(mark[1])))
    return _excerpt(plain, headings, lines, chars)


def _headings(text: Sequence[str]) -> list[Heading]:
    return markdown_headings([_LINK.sub(r"\1", line) if line.startswith("#") else "" for line in outside_fences(text)])


def _excerpt(text: Sequence[str], headings: Sequence[Heading], numbered: Lines, chars: int) -> str:
    opening = text[:_OPENING_LINES]
    title = next((line.removeprefix(TITLE) for line in opening if line.startswith(TITLE)), "")
    shown = within(chars // 3, [f"HTML page: {fragment(title, chars // 5)}" if title else "HTML:"])
    if headings:
        shown += outline_lines(numbered, headings, chars // 2)
    # What comes before the main heading is mostly menus and banners.
    start = next((index for index, line in enumerate(opening) if line.startswith("# ")), 0)
    prose = " ".join(line[:chars] for line in opening[start:] if not line.startswith(("#", TITLE)))
    words = " ".join(_LINK.sub(r"\1", prose).split())
    return "\n".join([*shown, f"Text: {fragment(words, max(10, chars - size(shown) - 6))}"])
