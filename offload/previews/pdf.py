"""PDFs: how many pages they have, their bookmarks, and how some of their pages begin."""

from collections.abc import Sequence

from offload.pdf import Embedded
from offload.pdf_text import pages_of
from offload.previews.lines import size, within
from offload.text import counted, fragment

_LINE_CHARS = 80


def pdf_excerpt(found: Sequence[Embedded], chars: int) -> str:
    """Only the pages that it quotes are extracted, since each takes time."""
    pages = pages_of(found)
    firsts = [page for page in pages if page.own_number == 1]
    heading = f"PDF of {counted(len(pages), 'page')}"
    if len(found) > 1:
        starts = ", ".join(str(page.number) for page in firsts)
        heading = f"{len(found)} PDFs of {len(pages)} pages in all, which start on pages {starts}"
    shown = [fragment(heading, max(20, chars // 3))]
    lines = [(first.number + page - 1, title) for first in firsts for page, title in first.pdf.bookmarks()]
    if len(lines) < 2:
        count = min(len(pages) - 1, chars // _LINE_CHARS * 3 // 4)
        sample = [pages[1 + place * (len(pages) - 1) // count] for place in range(count)]
        lines = [(page.number, page.pdf.text(page.own_number)) for page in sample]
    lines = [(1, firsts[0].pdf.text(1)), *lines]
    quoted = [(number, " ".join(text[:chars].split())) for number, text in lines if text]
    if not quoted:
        return f"{shown[0]}. No text was found, so it may be a scan."
    room = chars - size(shown)
    rest = within(room * 4 // 5, (f"page {number}: {fragment(text, _LINE_CHARS)}" for number, text in quoted[1:]))
    number, text = quoted[0]
    return "\n".join([*shown, fragment(f"page {number}: {text}", max(20, room - size(rest))), *rest])
