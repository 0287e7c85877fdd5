"""HTML: the page's title, its headings and the start of its text, without markup, styles or scripts."""

import re
from contextlib import suppress
from html.parser import HTMLParser

from offload.previews.lines import Lines, size, within
from offload.previews.outline import Heading
from offload.previews.source import outline_lines
from offload.text import fragment

_PARSED_CHARS = 4_000_000
_HEAD_LINES = 60
# A shell's status lines or the headers of an HTTP response may come first.
_PREAMBLE = r"\ufeff?(?:(?:[\w -]{1,40}:|HTTP/|Exit code|Process |Script |Contents? of )[^\n<]*+\n|\s)*+"
_PROLOGUE = r"(?:<\?xml[^>]*+>\s*+)?(?:<!--.*?-->\s*+){0,5}+"
_PAGE = re.compile(rf"{_PREAMBLE}{_PROLOGUE}<(?:!doctype html|html|head|body)\b", re.IGNORECASE | re.DOTALL)
_PART_OF_PAGE = re.compile(
    rf"{_PREAMBLE}<(?:div|main|section|article|table|ul|h[1-6]|p|meta|style)[\s>]", re.IGNORECASE
)
_HEADINGS = ("h1", "h2", "h3", "h4")
_UNSEEN = ("script", "style", "svg", "template", "noscript", "nav", "select")
_INLINE = ("a", "b", "i", "em", "strong", "span", "code", "sub", "sup", "u", "mark", "small")


def web_page_excerpt(lines: Lines, chars: int) -> str:
    head = "\n".join(line[:10_000] for line in lines.content[:_HEAD_LINES])
    # Markdown often opens with a tag too, but has few after that.
    if not (_PAGE.match(head) or (_PART_OF_PAGE.match(head) and _is_mostly_tags(lines))):
        return ""
    page = _Page()
    # The parser asserts on a malformed declaration. It is never closed, as that is slow on unfinished tags.
    with suppress(AssertionError):
        page.feed("\n".join(lines.content)[:_PARSED_CHARS])
    title, text = _words(page.title), _words(page.main) or _words(page.text)
    named = [(index, depth, name) for index, depth, parts in page.headings if (name := _words(parts))]
    if not named and not text:
        return ""
    shown = within(chars // 3, [f"HTML page: {fragment(title, chars // 5)}" if title else "HTML:"])
    if named:
        headings = [Heading(index, depth, name, f"{'#' * depth} {name}") for index, depth, name in named]
        shown += outline_lines(lines, headings, chars // 2)
    return "\n".join([*shown, f"Text: {fragment(text, max(10, chars - size(shown) - 6))}"])


def _is_mostly_tags(lines: Lines) -> bool:
    sample = [line for line in lines.sample if line.strip()]
    return sum(line.lstrip().startswith("<") for line in sample) * 2 > len(sample)


def _words(parts: list[str]) -> str:
    return " ".join("".join(parts).split())


class _Page(HTMLParser):
    """`main` is the part of `text` from where the page's own content starts, if the page marks that."""

    def __init__(self) -> None:
        super().__init__()
        self.title: list[str] = []
        self.text: list[str] = []
        self.main: list[str] = []
        self.headings: list[tuple[int, int, list[str]]] = []
        self._unseen: list[str] = []
        self._naming: list[str] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._unseen.append(tag)
        if self._unseen:
            return
        if tag == "title":
            self._naming = self.title
        elif tag in _HEADINGS:
            self._naming = []
            self.headings.append((self.getpos()[0] - 1, int(tag[1]), self._naming))
        if tag in ("main", "article", "h1"):
            self.main.append(" ")
        if tag not in _INLINE:
            self.handle_data(" ")

    def handle_endtag(self, tag: str) -> None:
        if self._unseen[-1:] == [tag]:
            self._unseen.pop()
        elif tag == "title" or tag in _HEADINGS:
            self._naming = None
        if tag not in _INLINE:
            self.handle_data(" ")

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if self._naming is not None:
            self._naming.append(data)
        else:
            self.text.append(data)
            if self.main:
                self.main.append(data)
