"""The excerpt in a preview. Each file here knows one kind of content."""

from offload.pdf import pdfs_in
from offload.previews.diff import diff_excerpt
from offload.previews.json_value import json_excerpt, table_excerpt
from offload.previews.lines import Lines
from offload.previews.listing import listing_excerpt
from offload.previews.log import giant_lines_excerpt, log_excerpt
from offload.previews.matches import matches_excerpt
from offload.previews.pdf import pdf_excerpt
from offload.previews.source import source_excerpt
from offload.previews.web_page import html_source_excerpt, web_page_excerpt
from offload.reading import Reading

DEFAULT_PREVIEW_CHARS = 1000

# Each gives "" for content that is not of its kind. A diff or a web page can quote source code, so those come first.
_KINDS = (html_source_excerpt, giant_lines_excerpt, diff_excerpt, matches_excerpt, listing_excerpt, source_excerpt)
_LEAST_FOR_A_SUMMARY = 100


def excerpt(text: str, chars: int = DEFAULT_PREVIEW_CHARS, first_line: int = 1, *, source: bool = False) -> str:
    """About `chars` characters that tell most about the text, chosen by its kind. `source` is as for a `Reading`."""
    if pdfs := list(pdfs_in(text)):
        above = text[: text.rfind("\n", 0, pdfs[0].start) + 1]
        if not above.strip():
            return pdf_excerpt(pdfs, chars)
        said = log_excerpt(Lines(above, first_line), chars // 3)
        return f"{said}\n{pdf_excerpt(pdfs, chars - len(said))}"
    return _excerpt(Reading(text, source=source), first_line, chars)


def _excerpt(reading: Reading, first_line: int, chars: int) -> str:
    def of_string(lines: Lines, room: int) -> str:
        if reading.has_html and room >= _LEAST_FOR_A_SUMMARY:
            return web_page_excerpt(lines, room)
        return table_excerpt(Reading(lines.text, source=True), lines.first, room) or _text_excerpt(lines, room)

    if described := json_excerpt(reading, first_line, chars, of_string):
        return described
    lines = Lines(reading.text, first_line)
    if reading.has_html and not reading.strings:
        return of_string(lines, chars)
    return table_excerpt(reading, first_line, chars) or _text_excerpt(lines, chars)


def _text_excerpt(lines: Lines, chars: int) -> str:
    if chars < _LEAST_FOR_A_SUMMARY:
        return giant_lines_excerpt(lines, chars) or log_excerpt(lines, chars)
    return next(filter(None, (kind(lines, chars) for kind in _KINDS)), "") or log_excerpt(lines, chars)
