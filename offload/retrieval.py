"""Bounded answers about a stored output. Each one says how to get the rest."""

import json

from offload.documents import Document, Section
from offload.json_text import is_long_text, readable
from offload.numbering import first_line_of
from offload.output import Output
from offload.page import PageSize as PageSize
from offload.query import BadQuery, Query
from offload.recall import Recall
from offload.references import cite, parse_reference
from offload.search import TooSlow, search
from offload.selection import select
from offload.text import count_lines, counted, printable, quote, split_lines, uncoloured

_BLOCK_CHARS = 16_384


def answer(output: Output, query: Query, page: PageSize, title: str = "") -> str:
    """`title` is what heads the output's stub or preview. Raise `BadQuery` where the query cannot be answered."""
    ref = parse_reference(query.ref) if query.ref else output.ref
    if query.search:
        document = Document(ref, [Section(output.origin)], title)
        return Recall().answer(query, [document], lambda refs: [(ref, output)], page, cite(ref))
    # Searches and offsets apply to the text as it is shown, so that a pattern copied from a preview matches.
    text = uncoloured(output.text)
    first_line = first_line_of(text, title)
    if not text:
        title, body = "no text", list[str]()
    elif query.query:
        title, body = _select(text, query, page)
    else:
        shown = readable(text)
        title, body = _read(shown.text, query, page, first_line)
        if shown.strings:
            title += '; long JSON strings are shown as text, between """ marks'
    if output.images:
        title += f"; also holds {counted(len(output.images), 'image')}"
    if not output.whole and text:
        title += "; larger than the store's cap, so only its start and end were kept"
    elif not output.whole:
        title += "; larger than the store's cap, so none of it was kept"
    return "\n".join([f"[{cite(ref)}: {title}]", *body])


def _read(text: str, query: Query, page: PageSize, first_line: int = 1) -> tuple[str, list[str]]:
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
    if wants_text and (inner := readable(uncoloured(selected)).text):
        title, body = _read(inner, query, page)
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
