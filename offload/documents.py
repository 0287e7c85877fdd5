"""Stored outputs as a search sees them: in sections, each of which came from one call or message."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from offload.numbering import first_line_of
from offload.output import Output
from offload.pdf import pdfs_in
from offload.pdf_text import pages_of, with_pdf_text
from offload.reading import Reading
from offload.text import split_line_number, uncoloured

Load = Callable[[Collection[str]], Iterable[tuple[str, Output]]]
"""Gives the outputs of some references, each with its reference."""


class Section(NamedTuple):
    """What one call or message gave. It lies from `start` to `end` in the output, or is all of it if it has no `end`.

    `shows_file` says that its lines may start with a file's line numbers. `caveat` is said beside each of its hits.
    """

    origin: str
    start: int = 0
    end: int | None = None
    shows_file: bool = False
    caveat: str = ""


class Document(NamedTuple):
    """Only its `sections` are searched. `title` is what heads the output's stub or preview.

    `source` says that it reads back as it came, as for a `Reading`.
    """

    ref: str
    sections: Sequence[Section]
    title: str = ""
    source: bool = False


class Stretch(NamedTuple):
    """The text of the section at `place`, and where that starts in the output as it is read back."""

    place: int
    text: str
    first_line: int
    offset: int
    is_one_line: bool = False

    def number_of(self, lines_before: int) -> int:
        if self.is_one_line:
            return self.first_line
        return self.first_line + lines_before


def stretches(document: Document, output: Output) -> Iterator[Stretch]:
    line, offset, position = first_line_of(output.text, document.title), 0, 0
    page = 1
    for place, section in enumerate(document.sections):
        skipped = uncoloured(output.text[position : section.start])
        before = with_pdf_text(skipped, page)
        line, offset, position = line + before.count("\n"), offset + len(before), section.start
        page += len(pages_of(list(pdfs_in(skipped))))
        # HTML or JSON among other text reads back as it came, with all the lines of a JSON string on one.
        is_part = section.end is not None
        own = output.text[section.start : section.end]
        shown = Reading(own, source=document.source or is_part, first_page=page)
        yield Stretch(place, shown.text, line, offset, is_one_line=is_part and bool(shown.strings))


def own_text(line: str, section: Section) -> str:
    """What makes two lines the same. A line of a file stays the same when an edit above it changes its number."""
    if section.shows_file:
        line = split_line_number(line)[1]
    return line.strip()
