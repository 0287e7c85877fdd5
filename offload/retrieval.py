"""Bounded answers about a stored output. Each one says how to get the rest."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from offload.documents import Document, Section
from offload.json_text import is_long_text
from offload.numbering import first_line_of
from offload.output import Output
from offload.page import PageSize as PageSize
from offload.pdf import Embedded, pdfs_in
from offload.pdf_pages import read_pages
from offload.query import BadQuery, Query
from offload.reading import Reading
from offload.recall import Recall
from offload.references import cite, parse_reference
from offload.search import TooSlow, search
from offload.selection import select
from offload.text import count_lines, counted, fragment, printable, quote, split_lines, uncoloured

_BLOCK_CHARS = 16_384
_LINES_OF_CAPTION = 5
_WRAPPING_CHARS = 300


class Answer(NamedTuple):
    """`documents` are data URLs of the PDF pages that go with the text."""

    text: str
    documents: tuple[str, ...] = ()


def answer(output: Output, query: Query, page: PageSize, title: str = "") -> str:
    """`title` is what heads the output's stub or preview. Raise `BadQuery` where the query cannot be answered."""
    return full_answer(output, query, page, title).text


def full_answer(
    output: Output, query: Query, page: PageSize, title: str = "", *, takes_documents: bool = False
) -> Answer:
    """`takes_documents` says that the model can be sent a PDF with the text."""
    ref = parse_reference(query.ref) if query.ref else output.ref
    if query.search:
        document = Document(ref, [Section(output.origin)], title, query.source)
        return Answer(Recall().answer(query, [document], lambda refs: [(ref, output)], page, cite(ref)))
    # Searches and offsets apply to the text as it is shown, so that a pattern copied from a preview matches.
    text, documents = uncoloured(output.text), tuple[str, ...]()
    if not text:
        title, body = "no text", list[str]()
    elif query.query:
        title, body = _select(text, query, page)
    elif pdfs := _pdfs_asked_for(text, query):
        title, body, documents = read_pages(pdfs, query, page, as_document=takes_documents)
        if not query.pages and _has_more_than(pdfs, text):
            body.append('[The output has other text too. Give lines="1-" for all of it.]')
    else:
        title, body = _read(text, query, page, first_line_of(text, title))
    if output.images:
        title += f"; also holds {counted(len(output.images), 'image')}"
    if not output.whole and text:
        title += "; larger than the store's cap, so only its start and end were kept"
    elif not output.whole:
        title += "; larger than the store's cap, so none of it was kept"
    return Answer("\n".join([f"[{cite(ref)}: {title}]", *body]), documents)


def _pdfs_asked_for(text: str, query: Query) -> list[Embedded]:
    """Empty if the query is for lines of text. A model that fills in every argument gives pages for any output."""
    if query.grep or query.lines or query.offset:
        return []
    pdfs = list(pdfs_in(text))
    # An output that is mostly other text, as the messages that a cut took are, starts with that.
    if pdfs and not query.pages and text.count("\n", 0, pdfs[0].start) > _LINES_OF_CAPTION:
        return []
    return pdfs


def _has_more_than(pdfs: Sequence[Embedded], text: str) -> bool:
    """Whether the text has more than the PDFs, each in the wrapping that a provider puts around it."""
    other_chars = len(text) - sum(pdf.end - pdf.start for pdf in pdfs)
    return count_lines(text) > len(pdfs) or other_chars > _WRAPPING_CHARS * len(pdfs)


def _read(text: str, query: Query, page: PageSize, first_line: int = 1) -> tuple[str, list[str]]:
    reading = Reading(text, source=query.source)
    columns = []
    # The first page of a table has the names of its columns anyway.
    if (query.grep or query.lines or query.offset) and (names := reading.column_names()):
        columns = [f"[Columns: {fragment(names, page.tokens)}]"]
        page = replace(page, tokens=max(page.tokens // 2, page.tokens - round(page.count(columns[0]))))
    title, body = _part(reading.text, query, page, first_line)
    if reading.has_html and query.grep and not body:
        title, body = _read(text, query.model_copy(update={"source": True}), page, first_line)
        return (f"only in the HTML markup, which source=true shows: {title}" if body else title), body
    if reading.has_html:
        title += "; HTML is shown as its text, unless source=true"
    if reading.strings:
        title += '; long JSON strings are shown as text, between """ marks'
    return title, [*columns, *body] if body else []


def _part(text: str, query: Query, page: PageSize, first_line: int) -> tuple[str, list[str]]:
    if query.grep:
        return _grep(text, query, page, first_line)
    if query.offset:
        return _characters(text, query.offset, query, page)
    return _lines(text, query, page, first_line)


def _more(query: Query, arguments: str) -> list[str]:
    if query.query:
        arguments = f"the same query and {arguments}"
    return [f"[More: call again with {arguments}.]"]


def _lines(text: str, query: Query, page: PageSize, first_line: int) -> tuple[str, list[str]]:
    first, last, start, end = _span(text, query, first_line)
    lines = split_lines(text[start : min(end, start + page.chars + 1)])
    numbered = "".join(f"{number}: {line}\n" for number, line in enumerate(lines, first))
    shown = numbered[: page.fitting(numbered)].rpartition("\n")[0]
    if not shown:
        title, body = _characters(text, start, query, page)
        return f"line {first} is longer than a page; {title}", body
    reached = first + shown.count("\n")
    more = _more(query, f'lines="{reached + 1}-{last}"') if reached < last else []
    total = count_lines(text)
    held = str(total) if first_line == 1 else f"{first_line}-{first_line + total - 1}"
    return f"lines {first}-{reached} of {held}", [printable(shown), *more]


def _characters(text: str, offset: int, query: Query, page: PageSize) -> tuple[str, list[str]]:
    if offset >= len(text):
        raise BadQuery(f"offset {offset} is past the end: there are {len(text)} characters.")
    end = offset + page.fitting(text[offset : offset + page.chars])
    more = _more(query, f"offset={end}") if end < len(text) else []
    return f"characters {offset}-{end} of {len(text)}", [printable(text[offset:end]), *more]


def _grep(text: str, query: Query, page: PageSize, first_line: int) -> tuple[str, list[str]]:
    _, _, start, end = _span(text, query, first_line)
    resume_at = max(start, query.offset)
    rows: dict[int, list[str]] = {}
    hits, tokens, chars, more = 0, 0.0, 0, []
    try:
        for hit in search(text, query.grep, resume_at, end, query.context, first_line):
            new = "\n".join([*(line for number, line in hit.around if number not in rows), hit.matched, ""])
            tokens, chars = tokens + page.count(new), chars + len(new)
            if tokens > page.tokens or chars > page.chars:
                if not hits:
                    rows, hits = {hit.number: [hit.matched[: page.fitting(hit.matched)]]}, 1
                    resume_at = hit.resume_at
                more = _more(query, f"the same grep and offset={resume_at}")
                break
            for number, line in hit.around:
                rows.setdefault(number, [line])
            matches = [line for line in rows.get(hit.number, []) if not line.startswith(f"{hit.number}-")]
            rows[hit.number] = [*matches, hit.matched]
            hits, resume_at = hits + 1, hit.resume_at
    except TooSlow as stopped:
        if not hits:
            raise
        more = [f"[{stopped}]"]
    if not hits:
        return f"no match for {quote(query.grep)}; start it with (?i) to ignore case", []
    body = [line for number in sorted(rows) for line in rows[number]]
    return f"{counted(hits, 'match', 'matches')} for {quote(query.grep)}", body + more


def _select(text: str, query: Query, page: PageSize) -> tuple[str, list[str]]:
    selected = select(text, query.query)
    if selected is None:
        return f"{quote(query.query)} selects nothing; keys(@) lists an object's keys", []
    wants_text = isinstance(selected, str) and (query.grep or query.lines or is_long_text(selected))
    if wants_text and uncoloured(selected):
        title, body = _read(selected, query, page)
        return f"text of {quote(query.query)}, {title}", body
    title, body = _characters(json.dumps(selected, ensure_ascii=False), query.offset, query, page)
    if query.grep or query.lines:
        title += "; grep and lines apply only to a query that selects a string"
    return f"result of {quote(query.query)}, {title}", body


def _span(text: str, query: Query, first_line: int) -> tuple[int, int, int, int]:
    """The first and last line that the query asks for, and their offsets."""
    last_line = first_line + count_lines(text) - 1
    first, last = _in_own_numbers(query.lines or (first_line, None), first_line)
    first = max(first, first_line)
    if last is None or last > last_line:
        last = last_line
    if first > last:
        raise BadQuery(f'There are no such lines. Give a range within lines="{first_line}-{last_line}".')
    start = _skip_lines(text, 0, first - first_line)
    if last == last_line:  # The last line may have no newline to skip to.
        return first, last, start, len(text)
    return first, last, start, _skip_lines(text, start, last - first + 1)


def _in_own_numbers(lines: tuple[int, int | None], first_line: int) -> tuple[int, int | None]:
    """A range that starts at 1, or ends before a part of a file begins, can only be counted from the output's start."""
    first, last = lines
    if first_line <= 1 or last is None:
        return lines
    if first <= 1 or last < first_line:
        return first + first_line - 1, last + first_line - 1
    return lines


def _skip_lines(text: str, position: int, lines: int) -> int:
    """Counts by the block, since splitting a large text would take several times its memory."""
    while lines > (in_block := text.count("\n", position, position + _BLOCK_CHARS)):
        position, lines = position + _BLOCK_CHARS, lines - in_block
    for _ in range(lines):
        position = text.index("\n", position) + 1
    return position
