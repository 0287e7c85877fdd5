"""Bounded answers about a stored output. Each one says how to get the rest."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import jmespath
from jmespath.exceptions import JMESPathError

from offload.json_shape import parse_json
from offload.output import Output, parse_reference
from offload.query import BadQuery, Query
from offload.search import search
from offload.text import count_lines, counted, fragment, printable, quote, split_lines
from offload.tokens import estimate_tokens

_MAX_CHARS_PER_TOKEN = 4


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
    if query.query:
        title, body = _select(output.text, query, page)
    elif query.grep:
        title, body = _grep(output.text, query, page)
    elif query.offset:
        title, body = _characters(output.text, query.offset, page)
    else:
        title, body = _lines(output.text, query, page)
    if output.images:
        title += f"; also holds {counted(len(output.images), 'image')}"
    if not output.whole:
        title += "; only the output's start and end were stored"
    return "\n".join([f"[ref={parse_reference(query.ref)}: {title}]", *body])


def _lines(text: str, query: Query, page: PageSize) -> tuple[str, list[str]]:
    if not text:
        return "no text", []
    first, last, start, end = _span(text, query)
    lines = split_lines(text[start : min(end, start + page.chars + 1)])
    numbered = "".join(f"{number}: {line}\n" for number, line in enumerate(lines, first))
    shown = numbered[: page.fitting(numbered)].rpartition("\n")[0]
    if not shown:
        title, body = _characters(text, start, page)
        return f"line {first} is longer than a page; {title}", body
    reached = first + shown.count("\n")
    more = [f'[More: call again with lines="{reached + 1}-{last}".]'] if reached < last else []
    return f"lines {first}-{reached} of {count_lines(text)}", [printable(shown.removesuffix("\r")), *more]


def _characters(text: str, offset: int, page: PageSize, repeating: str = "") -> tuple[str, list[str]]:
    if offset >= len(text):
        raise BadQuery(f"offset {offset} is past the end: there are {len(text)} characters.")
    end = offset + page.fitting(text[offset : offset + page.chars])
    more = [f"[More: call again with {repeating}offset={end}.]"] if end < len(text) else []
    return f"characters {offset}-{end} of {len(text)}", [printable(text[offset:end]), *more]


def _grep(text: str, query: Query, page: PageSize) -> tuple[str, list[str]]:
    _, _, start, end = _span(text, query) if text else (0, 0, 0, 0)
    resume_at = max(start, query.offset)
    rows: dict[int, list[str]] = {}
    hits, tokens, chars, more = 0, 0.0, 0, []
    for hit in search(text, query.grep, resume_at, end, query.context):
        new = "\n".join([*(line for number, line in hit.around if number not in rows), hit.matched])
        tokens, chars = tokens + page.count(new), chars + len(new)
        if tokens > page.tokens or chars > page.chars:
            if not hits:
                rows, hits = {hit.number: [hit.matched[: page.fitting(hit.matched)]]}, 1
                resume_at = hit.resume_at
            more = [f"[More: call again with the same grep and offset={resume_at}.]"]
            break
        for number, line in hit.around:
            rows.setdefault(number, [line])
        matches = [line for line in rows.get(hit.number, []) if not line.startswith(f"{hit.number}-")]
        rows[hit.number] = [*matches, hit.matched]
        hits, resume_at = hits + 1, hit.resume_at
    if not hits:
        return f"no match for {quote(query.grep)}; start it with (?i) to ignore case", []
    body = [line for number in sorted(rows) for line in rows[number]]
    return f"{counted(hits, 'match', 'matches')} for {quote(query.grep)}", body + more


def _select(text: str, query: Query, page: PageSize) -> tuple[str, list[str]]:
    try:
        value = parse_json(text)
    except ValueError:
        raise BadQuery("This output is not JSON, so query does not apply. Use grep or lines.") from None
    try:
        selected = jmespath.search(query.query.removeprefix("$").removeprefix(".") or "@", value)
    except (JMESPathError, RecursionError, TypeError, ValueError, OverflowError) as error:
        problem = fragment(" ".join(str(error)[:400].split()), 200)
        raise BadQuery(f"query is not usable JMESPath: {problem} Example: items[0].name") from None
    if selected is None:
        return f"{quote(query.query)} selects nothing; keys(@) lists an object's keys", []
    title, body = _characters(json.dumps(selected, ensure_ascii=False), query.offset, page, "the same query and ")
    return f"result of {quote(query.query)}, {title}", body


def _span(text: str, query: Query) -> tuple[int, int, int, int]:
    """The first and last line that the query asks for, and their offsets."""
    total = count_lines(text)
    first, last = query.lines or (1, None)
    first, last = max(first, 1), total if last is None else min(last, total)
    if first > last:
        raise BadQuery(f'There are no such lines. Give a range within lines="1-{total}".')
    start = len(text) - len(text.split("\n", first - 1)[-1])
    end = len(text) if last == total else len(text) - len(text.split("\n", last)[-1])
    return first, last, start, end
