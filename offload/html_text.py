"""A web page as its text, in Markdown, which keeps its headings, links and tables."""

import re

from offload.text import serialisable

# A shell's status lines or the headers of an HTTP response may come first.
_PREAMBLE = r"(\ufeff?(?:(?:[\w -]{1,40}:|HTTP/|Exit code|Process |Script |Contents? of )[^\n<]*+\n|\s)*+)"
_PROLOGUE = r"(?:<\?xml[^>]*+>\s*+)?(?:<!--.*?-->\s*+){0,5}+"
_PAGE = re.compile(rf"{_PREAMBLE}{_PROLOGUE}<(?:!doctype html|html|head|body)[\s>]", re.IGNORECASE | re.DOTALL)
_PART_OF_PAGE = re.compile(
    rf"{_PREAMBLE}<(?:div|main|section|article|table|ul|h[1-6]|p|meta|style)[\s>]", re.IGNORECASE
)
_SAMPLED_CHARS = 100_000
_MOST_CHARS = 16_000_000
# The library opens its text with the page's metadata, of which only the title is worth the room.
_FRONT_MATTER = re.compile(r"\A---\n(?:[^\n]+\n)+?---\n")
TITLE = "Title: "


def html_text(text: str) -> str | None:
    """None for anything but HTML, and for a page that has no text or cannot be converted in full."""
    start = _start_of_markup(text)
    if start is None or len(text) > _MOST_CHARS:
        return None
    import html_to_markdown as library

    options = library.ConversionOptions(
        compact_tables=True,
        inline_data_media="alt_text_only",
        strip_tags=["b", "strong", "i", "em"],  # Their marks would keep a grep from matching a phrase.
        exclude_selectors=["nav", "svg"],
        # It would drop forms, and some sites put the whole page in one.
        preprocessing=library.PreprocessingOptions(enabled=False),
    )
    try:
        page = library.convert(serialisable(text[start:]), options)
    except (library.ConversionError, ValueError, RuntimeError):
        return None
    body = _FRONT_MATTER.sub("", page.content or "").strip()
    if page.warnings or not body:
        return None
    parts = [text[:start].strip("\ufeff \t\r\n")]
    if page.metadata and (title := page.metadata.document.title):
        parts.append(TITLE + " ".join(title.split()))
    return "\n".join(filter(None, [*parts, body]))


def is_html(text: str) -> bool:
    return _start_of_markup(text) is not None


def _start_of_markup(text: str) -> int | None:
    head = text[:_SAMPLED_CHARS]
    if page := _PAGE.match(head):
        return page.end(1)
    if part := _PART_OF_PAGE.match(head):
        # Markdown often opens with a tag too, but has few after that.
        lines = [line.strip() for line in head[part.end(1) :].split("\n") if line.strip()]
        if 2 * sum(line.startswith("<") for line in lines) > len(lines):
            return part.end(1)
    return None
