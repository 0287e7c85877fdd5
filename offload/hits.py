"""Finding lines in many outputs, by their words or by a pattern. The same text is found once, where it is newest."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from offload.documents import Document, Load, Section, own_text, stretches
from offload.line_index import Line, LineIndex
from offload.matching import LINE_CHARS, locate
from offload.pdf_text import PageStarts
from offload.search import around, matches

# A line gets this share of its neighbours' scores. In a chat, the answer seldom repeats the words of the question.
_SHARE_OF_LINE_BEFORE, _SHARE_OF_LINE_AFTER = 0.5, 0.25
# And this share of the best score in its section, since a section is mostly about one thing.
_SHARE_OF_SECTION = 0.3
_LINES_WITH_NEIGHBOURS = 30
# A line that scores less than this share of the best one has only a chance word in common with the query.
_SHARE_OF_BEST = 0.2


class Hit(NamedTuple):
    """`offset` is given for a piece of a long line. `resume_at` is the `offset` argument that goes on after the hit."""

    ref: str
    section: Section
    number: int
    offset: int | None
    text: str
    resume_at: int
    is_exact: bool = True
    around: Sequence[tuple[int, str]] = ()
    page: str = ""  # The number of its page in a PDF.


def ranked(index: LineIndex, found: dict[Line, float], documents: Sequence[Document], query: str) -> Iterator[Hit]:
    """Lines that hold the query as it was typed come first, then those that hold it in another case, then the rest."""
    by_ref = {document.ref: document for document in documents}
    age = {document.ref: place for place, document in enumerate(documents)}
    own = {line: score for line, score in found.items() if line.ref in by_ref}
    exactness = {line: (query in line.text) + (query.casefold() in line.text.casefold()) for line in own}
    scores = own if any(exactness.values()) else _in_context(index, own)

    def newness(line: Line) -> tuple[int, int, int]:
        return age[line.ref], line.place, -line.row

    # Of equal lines the newest is shown, in the place that the best of them has earned.
    newest: dict[str, Line] = {}
    best: dict[str, tuple[int, float]] = {}
    for line in sorted(scores, key=newness):
        text = own_text(line.text, by_ref[line.ref].sections[line.place])
        newest[text] = line
        best[text] = max(best.get(text, (0, 0.0)), (exactness.get(line, 0), scores[line]))
    least = _SHARE_OF_BEST * max(scores.values(), default=0)
    shown: set[int] = set()
    for text in sorted(best, key=lambda text: (best[text], newness(newest[text])), reverse=True):
        line, (is_exact, score) = newest[text], best[text]
        if not is_exact and score < least:
            return
        if line.offset is not None and shown & {line.row - 1, line.row + 1}:  # It overlaps a piece that was shown.
            continue
        shown.add(line.row)
        section = by_ref[line.ref].sections[line.place]
        yield Hit(line.ref, section, line.number, line.offset, line.text, len(shown), bool(is_exact), page=line.page)


def _in_context(index: LineIndex, own: dict[Line, float]) -> dict[Line, float]:
    """The scores with what the lines around add, which can also bring in a line that has no word of the query."""
    by_row = {line.row: score for line, score in own.items()}
    best_first = sorted(own, key=own.__getitem__, reverse=True)
    by_section = {(line.ref, line.place): own[line] for line in reversed(best_first)}
    neighbours = {line.row + step for line in best_first[:_LINES_WITH_NEIGHBOURS] for step in (-1, 1)}
    return {
        line: by_row.get(line.row, 0)
        + _SHARE_OF_LINE_BEFORE * by_row.get(line.row - 1, 0)
        + _SHARE_OF_LINE_AFTER * by_row.get(line.row + 1, 0)
        + _SHARE_OF_SECTION * by_section[line.ref, line.place]
        for line in [*own, *filter(None, map(index.line, neighbours - by_row.keys()))]
    }


def grepped(documents: Sequence[Document], load: Load, pattern: str, start: int, context: int) -> Iterator[Hit]:
    """The newest outputs come first. They are searched as one text, so that a pattern gets one limit on its time."""
    outputs = dict(load([document.ref for document in documents]))
    parts = [
        (document, stretch)
        for document in reversed(documents)
        if document.ref in outputs
        for stretch in reversed(list(stretches(document, outputs.pop(document.ref))))
        if stretch.text
    ]
    texts = [stretch.text.removesuffix("\n") for _, stretch in parts]
    starts, whole = [0, *accumulate(len(text) + 1 for text in texts)], "\n".join(texts)
    seen: set[str] = set()
    pages = cache(lambda place: PageStarts(texts[place]))
    # An earlier page's matches are passed over and not skipped, so that their text is not given again.
    for at, resume_at in matches(whole, pattern, 0, len(whole)):
        place = bisect_right(starts, at) - 1
        (document, stretch), text = parts[place], texts[place]
        section = document.sections[stretch.place]
        line_start, line_end, window = locate(text, at - starts[place])
        shown = text[window : min(window + LINE_CHARS, line_end)]
        is_new = own_text(shown, section) not in seen
        seen.add(own_text(shown, section))
        if not is_new or at < start:
            continue
        number = stretch.number_of(text.count("\n", 0, line_start))
        offset = stretch.offset + window if line_end - line_start > LINE_CHARS else None
        lines_around = around(text, number, line_start, line_end, context)
        page = pages(place).page_at(line_start)
        yield Hit(document.ref, section, number, offset, shown, resume_at, around=lines_around, page=page)
