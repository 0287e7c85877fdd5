"""The excerpt in a preview. Each file here knows one kind of content."""

from offload.json_text import readable
from offload.previews.diff import diff_excerpt
from offload.previews.json_value import json_excerpt
from offload.previews.lines import Lines
from offload.previews.listing import listing_excerpt
from offload.previews.log import giant_lines_excerpt, log_excerpt
from offload.previews.matches import matches_excerpt
from offload.previews.source import source_excerpt
from offload.previews.web_page import web_page_excerpt

DEFAULT_PREVIEW_CHARS = 1000

# Each gives "" for content that is not of its kind. A diff or a web page can quote source code, so those come first.
_KINDS = (web_page_excerpt, giant_lines_excerpt, diff_excerpt, matches_excerpt, listing_excerpt, source_excerpt)
_LEAST_FOR_A_SUMMARY = 100
# The numbers are those that the retrieval tool takes, which differ from the stored file's.
_STRINGS_NOTE = "(Line numbers count the lines inside JSON strings.)"


def excerpt(text: str, chars: int = DEFAULT_PREVIEW_CHARS, first_line: int = 1) -> str:
    """About `chars` characters that tell most about the text, chosen by its kind."""
    shown = readable(text)
    notes = [_STRINGS_NOTE] if shown.strings and chars > 4 * len(_STRINGS_NOTE) else []
    chars -= sum(map(len, notes))
    described = json_excerpt(text, shown, chars, _text_excerpt) or _text_excerpt(Lines(shown.text, first_line), chars)
    return "\n".join([described, *notes])


def _text_excerpt(lines: Lines, chars: int) -> str:
    if chars < _LEAST_FOR_A_SUMMARY:
        return giant_lines_excerpt(lines, chars) or log_excerpt(lines, chars)
    return next(filter(None, (kind(lines, chars) for kind in _KINDS)), "") or log_excerpt(lines, chars)
