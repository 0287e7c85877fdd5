"""Reading the PDFs in an output by page: as a PDF of those pages where the model can be sent one, or else as text."""

from collections.abc import Sequence
from typing import NamedTuple

from offload.page import PageSize
from offload.pdf import Embedded, data_url
from offload.pdf_text import PdfPage, pages_of
from offload.query import BadQuery, Query
from offload.text import printable

# A provider shows the model a picture of each page, as well as its text.
_PICTURE_TOKENS = 1600
# Bedrock takes no document over 4.5 MB.
_MOST_BYTES = 4_500_000


class Pages(NamedTuple):
    """`documents` are data URLs."""

    title: str
    body: list[str]
    documents: tuple[str, ...] = ()


def read_pages(found: Sequence[Embedded], query: Query, size: PageSize, *, as_document: bool) -> Pages:
    pages = pages_of(found)
    first, last = query.pages or (1, None)
    wanted = pages[max(first, 1) - 1 : last]
    if not wanted:
        raise BadQuery(f'There are no such pages. Give a range within pages="1-{len(pages)}".')
    documents: tuple[str, ...] = ()
    if as_document and (part := _as_document(wanted, size)):
        shown, documents = part[0], (data_url(part[1]),)
        body = ["[They are attached. Give lines, grep or search for the text alone, which takes less room.]"]
    else:
        shown = _fitting(wanted, size)
        text = "\n".join(page.text() for page in shown)
        length = size.fitting(text)
        body = [printable(text[:length])]
        if length < len(text):
            body.append(f'[The page goes on. grep="^--- page {shown[0].number} " gives the line to read from.]')
    if len(shown) < len(wanted):
        body.append(f'[More: call again with pages="{shown[-1].number + 1}-{wanted[-1].number}".]')
    return Pages(f"PDF, pages {shown[0].number}-{shown[-1].number} of {len(pages)}", body, documents)


def _as_document(wanted: Sequence[PdfPage], size: PageSize) -> tuple[Sequence[PdfPage], bytes] | None:
    pdf = wanted[0].pdf
    shown = _fitting([page for page in wanted if page.pdf is pdf], size, _PICTURE_TOKENS)
    while data := pdf.part(shown[0].own_number, shown[-1].own_number):
        if len(data) <= _MOST_BYTES or len(shown) == 1:
            return shown, data
        shown = shown[: len(shown) // 2]
    return None


def _fitting(wanted: Sequence[PdfPage], size: PageSize, picture_tokens: int = 0) -> Sequence[PdfPage]:
    """As many of the pages as one answer has room for, and at least one."""
    tokens, chars = 0.0, 0
    for count, page in enumerate(wanted):
        text = page.text() + "\n"
        tokens, chars = tokens + picture_tokens + size.count(printable(text)), chars + len(text)
        # The last twentieth is kept free, since the pages together may count as a little more than their sum.
        if tokens > 0.95 * size.tokens or chars > size.chars:
            return wanted[: max(1, count)]
    return wanted
