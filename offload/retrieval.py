"""Bounded answers about a stored output. Each one says how to get the rest."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from offload.json_text import is_long_text, readable
from offload.output import Output
from offload.query import BadQuery, Query
from offload.references import cite, parse_reference
from offload.search import TooSlow, search
from offload.selection import select
from offload.text import count_lines, counted, printable, quote, split_lines, uncoloured
from offload.tokens import estimate_tokens

_MAX_CHARS_PER_TOKEN = 4
_BLOCK_CHARS = 16_384


@dataclass(frozen=True)
class PageSize:
    tokens: int = 4000
    count: Callable[[str], float] = estimate_tokens

    @property
    def chars(self) -> int:
        return self.tokens * _MAX_CHARS_PER_TOKEN

    def fitting(self, text: str) -> int:
        """How many characters from the start of `text` fit on a page."""
        length = min(len(text), self.chars)
        while length > 1 and (tokens := self.count(printable(text[:length]))) > self.tokens:
            length = max(1, int(0.95 * length * self.tokens / tokens))
        return length


def answer(output: Output, query: Query, page: PageSize) -> str:
    """Raise `BadQuery` where the query cannot be answered."""
    # Searches and offsets apply to the text as it is shown, so that a pattern copied from a preview matches.
    text = uncoloured(output.text)
    if not text:
        title, body = "no text", list[str]()
    elif query.query:
        title, body = _select(text, query, page)
    else:
        shown = readable(text)
        title, body = _read(shown.text, query, page)
        if shown.strings:
            title += '; long JSON strings are shown as text, between """ marks'
    if output.images:
        title += f"; also holds {counted(len(output.images), 'image')}"
    if not output.whole and text:
        title += "; larger than the store's cap, so only its start and end were kept"
    elif not output.whole:
        title += "; larger than the store's cap, so none of it was kept"
    return "\n".join([f"[{cite(parse_reference(query.ref))}: {title}]", *body])


def _read(text: str, query: Query, page: PageSize) -> tuple[str, list[str]]:
    if query.grep:
        return _grep(text, query, page)
    if query.offset:
        return _characters(text, query.offset, query, page)
    return _lines(text, query, page)


def _more(query: Query, arguments: str) -> list[str]:
    if query.query:
        arguments = f"the same query and {arguments}"
    return [f"[More: call again with {arguments}.]"]


def _lines(text: str, query: Query, page: PageSize) -> tuple[str, list[str]]:
    first, last, start, end = _span(text, query)
    lines = split_lines(text[start : min(end, start + page.chars + 1)])
    numbered = "".join(f"{number}: {line}\n" for number, line in enumerate(lines, first))
    shown = numbered[: page.fitting(numbered)].rpartition("\n")[0]
    if not shown:
        title, body = _characters(text, start, query, page)
        return f"line {first} is longer than a page; {title}", body
    reached = first + shown.count("\n")
    more = _more(query, f'lines="{reached + 1}-{last}"') if reached < last else []
    return f"lines {first}-{reached} of {count_lines(text)}", [printable(shown), *more]


def _characters(text: str, offset: int, query: Query, page: PageSize) -> tuple[str, list[str]]:
    if offset >= len(text):
        raise BadQuery(f"offset {offset} is past the end: there are {len(text)} characters.")
    end = offset + page.fitting(text[offset : offset + page.chars])
    more = _more(query, f"offset={end}") if end < len(text) else []
    return f"characters {offset}-{end} of {len(text)}", [printable(text[offset:end]), *more]


def _grep(text: str, query: Query, page: PageSize) -> tuple[str, list[str]]:
    _, _, start, end = _span(text, query)
    resume_at = max(start, query.offset)
    rows: dict[int, list[str]] = {}
    hits, tokens, chars, more = 0, 0.0, 0, []
    try:
        for hit in search(text, query.grep, resume_at, end, query.context):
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


def _span(text: str, query: Query) -> tuple[int, int, int, int]:
    """The first and last line that the query asks for, and their offsets."""
    total = count_lines(text)
    first, last = query.lines or (1, None)
    first = max(first, 1)
    if last is None or last > total:
        last = total
    if first > last:
        raise BadQuery(f'There are no such lines. Give a range within lines="1-{total}".')
    start = _skip_lines(text, 0, first - 1)
    if last == total:  # The last line may have no newline to skip to.
        return first, last, start, len(text)
    return first, last, start, _skip_lines(text, start, last - first + 1)


def _skip_lines(text: str, position: int, lines: int) -> int:
    """Counts by the block, since splitting a large text would take several times its memory."""
    while lines > (in_block := text.count("\n", position, position + _BLOCK_CHARS)):
        position, lines = position + _BLOCK_CHARS, lines - in_block
    for _ in range(lines):
        position = text.index("\n", position) + 1
    return position
