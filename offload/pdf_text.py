"""The text of the PDFs in an output. Their pages are numbered straight through, so one number finds any of them."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from offload.pdf import Embedded, Pdf, pdfs_in

NO_TEXT = "(This page has no text. It may be a scan.)"
_END = "--- end of PDF ---"
_HEADING = re.compile(rf"^(?:--- page (\d{{1,9}}) ---|{_END})$", re.MULTILINE)


class PdfPage(NamedTuple):
    """`number` counts through all the PDFs of the output, and `own_number` within its own."""

    number: int
    pdf: Pdf
    own_number: int

    def text(self) -> str:
        return f"--- page {self.number} ---\n{self.pdf.text(self.own_number) or NO_TEXT}"


def pages_of(found: Sequence[Embedded], first: int = 1) -> list[PdfPage]:
    pages = [(each.pdf, number) for each in found for number in range(1, each.pdf.pages + 1)]
    return [PdfPage(number, *page) for number, page in enumerate(pages, first)]


def with_pdf_text(text: str, first_page: int = 1, most_pages: int | None = None) -> str:
    """The same text, with the text of each PDF on lines of its own in place of its base64."""
    found = list(pdfs_in(text))
    if not found:
        return text
    pages, pieces, position = pages_of(found, first_page)[:most_pages], [], 0
    for each in found:
        texts = [page.text() for page in pages if page.pdf is each.pdf]
        if len(texts) < each.pdf.pages:
            texts.append(f"(Only {len(texts)} of this PDF's {each.pdf.pages} pages are written out here.)")
        pieces += [text[position : each.start], *texts, _END]
        position = each.end
    return "\n".join([*pieces, text[position:]])


class PageStarts:
    """Where each page begins in a text that `with_pdf_text` gave. Other texts have no pages."""

    def __init__(self, text: str) -> None:
        headings = list(_HEADING.finditer(text)) if "--- page " in text else []
        self._offsets = [heading.start() for heading in headings]
        self._numbers = ["", *(heading[1] or "" for heading in headings)]

    def page_at(self, offset: int) -> str:
        """Empty outside a PDF."""
        return self._numbers[bisect_right(self._offsets, offset)]
