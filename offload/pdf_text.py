"""The text of the PDFs in an output. Their pages are numbered straight through, so one number finds any of them."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from offload.pdf import Embedded, Pdf, pdfs_in

NO_TEXT = "(This page has no text. It may be a scan.)"
_HEADING = re.compile(r"^--- page (\d{1,9}) ---$", re.MULTILINE)


class PdfPage(NamedTuple):
    """`number` counts through all the PDFs of the output, and `own_number` within its own."""

    number: int
    pdf: Pdf
    own_number: int

    def text(self) -> str:
        return f"--- page {self.number} ---\n{self.pdf.text(self.own_number) or NO_TEXT}"


def pages_of(found: Sequence[Embedded]) -> list[PdfPage]:
    pages = [(each.pdf, number) for each in found for number in range(1, each.pdf.pages + 1)]
    return [PdfPage(number, *page) for number, page in enumerate(pages, 1)]


def with_pdf_text(text: str) -> str:
    """The same text, with the text of each PDF on lines of its own in place of its base64."""
    found = list(pdfs_in(text))
    if not found:
        return text
    pages, pieces, position = pages_of(found), [], 0
    for each in found:
        pieces += [text[position : each.start], *(page.text() for page in pages if page.pdf is each.pdf)]
        position = each.end
    return "\n".join([*pieces, text[position:]])


class PageStarts:
    """Where each page begins in a text that `with_pdf_text` gave. Other texts have no pages."""

    def __init__(self, text: str) -> None:
        headings = list(_HEADING.finditer(text)) if "--- page " in text else []
        self._offsets = [heading.start() for heading in headings]
        self._numbers = ["", *(heading[1] for heading in headings)]

    def page_at(self, offset: int) -> str:
        """Empty ahead of the first page."""
        return self._numbers[bisect_right(self._offsets, offset)]
