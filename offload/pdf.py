"""A PDF's pages, and the PDFs that an output holds in base64, in whichever provider's wrapping."""

import base64
import binascii
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from offload.text import line_number, serialisable

if TYPE_CHECKING:
    from pypdf import PageObject

PDF_TYPE = "application/pdf"
PDF_MAGIC = b"%PDF-"
_MAGIC_IN_BASE64 = "JVBERi0"
# Inside JSON, a line break or a slash of the base64 may be escaped.
_ON_ONE_LINE = rf"{_MAGIC_IN_BASE64}(?:[A-Za-z0-9+/_-]++|\\[rn/])++=*"
# The `base64` command breaks it into lines of 76 characters, and OpenSSL into lines of 64. The last may be shorter.
_FULL_LINE = r"(?:[A-Za-z0-9+/]{76}|[A-Za-z0-9+/]{64})(?![^\r\n])"
_LAST_LINE = r"(?:[A-Za-z0-9+/=]{4})++(?![^\r\n])"
_ON_MANY_LINES = rf"(?={_MAGIC_IN_BASE64}){_FULL_LINE}(?:\r?\n{_FULL_LINE})++(?:\r?\n{_LAST_LINE})?"
_ENCODED = re.compile(f"{_ON_MANY_LINES}|{_ON_ONE_LINE}")
_ESCAPE = re.compile(r"\\[rn]|\\")
_FEWEST_CHARS = 200
_PDFS_REMEMBERED = 4
# A map or a plot can have millions of strokes, and the library takes about a second for each megabyte of them.
_MOST_DRAWING_BYTES = 1_000_000
_UNREADABLE = "(A PDF in base64 that cannot be opened: it is cut short, damaged or encrypted. source=true shows it.)"
_TOO_DETAILED = "(This page is too detailed a drawing for its text to be extracted.)"


class Pdf:
    """A page's text is slow to extract, so each is extracted only when it is asked for. Pages count from 1."""

    def __init__(self, data: bytes) -> None:
        from pypdf import PdfReader
        from xxhash import xxh3_128_hexdigest

        self._data, self._reader = data, PdfReader(io.BytesIO(data))
        self._texts = _extracted_texts(xxh3_128_hexdigest(data))
        self.pages = len(self._reader.pages)

    @classmethod
    def open(cls, data: bytes) -> "Pdf | None":
        """None if it is damaged or needs a password."""
        with suppress(Exception):  # A damaged file can make the library raise nearly anything.
            if (pdf := cls(data)).pages:
                return pdf
        return None

    def text(self, page: int) -> str:
        """Empty for a page that has none, or whose text cannot be extracted."""
        if page not in self._texts:
            lines = []
            with suppress(Exception):
                lines = serialisable(_extracted(self._reader.pages[page - 1])).splitlines()
            self._texts[page] = "\n".join(line.rstrip() for line in lines if line.strip())
        return self._texts[page]

    def bookmarks(self) -> list[tuple[int, str]]:
        """The page and the title of each of the outermost."""
        with suppress(Exception):
            marks = [mark for mark in self._reader.outline if not isinstance(mark, list)]
            found = [(self._reader.get_destination_page_number(mark), str(mark.title)) for mark in marks]
            return [(index + 1, title) for index, title in found if index is not None]
        return []

    def part(self, first: int, last: int) -> bytes | None:
        """A PDF of only these pages, or None if the file is too damaged for that."""
        from pypdf import PdfWriter

        with suppress(Exception):
            writer, file = PdfWriter(), io.BytesIO()
            writer.append(io.BytesIO(self._data), pages=(first - 1, last), import_outline=False)
            writer.write(file)
            return file.getvalue()
        return None


def _extracted(page: "PageObject") -> str:
    contents = page.get_contents()
    if contents is not None and len(contents.get_data()) > _MOST_DRAWING_BYTES:
        return _TOO_DETAILED
    _drop_large_figures(page, set())
    return page.extract_text()


def _drop_large_figures(holder: Any, seen: set[int]) -> None:
    """The text around them is still extracted. A figure may hold further figures, and even itself."""
    if id(holder) in seen or "/Resources" not in holder or "/XObject" not in holder["/Resources"]:
        return
    seen.add(id(holder))
    figures = holder["/Resources"]["/XObject"]
    for name in list(figures):
        with suppress(Exception):  # One that is damaged must not cost the page its text.
            if figures[name]["/Subtype"] != "/Form":  # It is a picture, which the library skips.
                continue
            if len(figures[name].get_data()) > _MOST_DRAWING_BYTES:
                del figures[name]
            else:
                _drop_large_figures(figures[name], seen)


@lru_cache(maxsize=_PDFS_REMEMBERED)
def _extracted_texts(digest: str) -> dict[int, str]:
    """The same dict each time for the same file. Every grep needs all of its pages."""
    return {}


def forget_extracted_texts() -> None:
    """For an erasure. They are not kept by conversation, so all of them go."""
    _extracted_texts.cache_clear()


class Embedded(NamedTuple):
    """A PDF whose base64 lies from `start` to `end` in a text."""

    start: int
    end: int
    pdf: Pdf


def data_url(data: bytes) -> str:
    return f"data:{PDF_TYPE};base64,{base64.b64encode(data).decode()}"


def decoded(encoded: str) -> bytes:
    """Base64 in either alphabet, with or without line breaks and padding. Empty if it is not base64."""
    try:
        return base64.urlsafe_b64decode(encoded + "==")
    except (binascii.Error, ValueError):
        return b""


def pdfs_in(text: str) -> Iterator[Embedded]:
    for match in _encoded_in(text):
        if pdf := _opened(match):
            yield Embedded(match.start(), match.end(), pdf)


def with_unreadable_pdfs_explained(text: str) -> str:
    """Their base64 would tell a model nothing, and it might page through all of it."""
    for match in reversed(list(_encoded_in(text))):
        if not _opened(match):
            text = text[: match.start()] + _UNREADABLE + text[match.end() :]
    return text


def _opened(encoded: re.Match[str]) -> Pdf | None:
    return Pdf.open(decoded(_ESCAPE.sub("", encoded[0])))


def _encoded_in(text: str) -> Iterator[re.Match[str]]:
    if _MAGIC_IN_BASE64 not in text:  # This is far quicker than the pattern.
        return
    for match in _ENCODED.finditer(text):
        # A numbered line is one of a file, which has to read back exactly.
        line_start = text.rfind("\n", 0, match.start()) + 1
        if len(match[0]) >= _FEWEST_CHARS and line_number(text[line_start : line_start + 20]) is None:
            yield match
