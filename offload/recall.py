"""One page of hits from many outputs, each under the call that it came from."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import regex

from offload.documents import Document, Load
from offload.errors import StorageError
from offload.hits import Hit, grepped, ranked
from offload.line_index import MOST_SCORED, LineIndex
from offload.page import PageSize
from offload.query import Query
from offload.reading import Reading
from offload.references import cite
from offload.search import TooSlow
from offload.text import printable, quote, split_line_number

# The hits stay in the prompt, and the best come first, so a page of them is shorter than one of text.
_MOST_CHARS = 4000
_MORE_CHARS = 70


class Recall:
    """It keeps its index, so that a later search reads only the outputs that are new. One thread uses it at a time."""

    def __init__(self) -> None:
        self._index: LineIndex | None = None

    def answer(self, query: Query, documents: Sequence[Document], load: Load, page: PageSize, scope: str) -> str:
        """`documents` come oldest first, and `scope` tells the model what they are."""
        try:
            hits = self._hits(query, documents, load)
            if first := next(hits, None):
                return _page(chain([first], hits), query, page, _heading(first, query, scope))
            hits = _in_markup(query, documents, load)
            if first := next(hits, None):
                heading = f"[Only HTML markup matches in {scope}. Give a ref, lines and source=true to read on.]"
                return _page(chain([first], hits), query, page, heading)
        except sqlite3.Error as error:
            self._index = None
            raise StorageError(f"The search index cannot be made: {error}. Use grep instead.") from error
        if query.offset:
            return f"[No more matches in {scope}.]"
        if query.grep:
            return f"[No match for {quote(query.grep)} in {scope}. Start it with (?i) to ignore case, or use search.]"
        return f"[No match for {quote(query.search)} in {scope}.]"

    def _hits(self, query: Query, documents: Sequence[Document], load: Load) -> Iterator[Hit]:
        if query.grep:
            context = query.context if "context" in query.model_fields_set else 0
            return grepped(documents, load, query.grep, query.offset, context)
        if self._index is None or not self._index.can_serve({document.ref for document in documents}):
            self._index = LineIndex()
        self._index.add(documents, load)
        words = _unquoted(query.search)
        found = self._index.scored(words)
        hits = ranked(self._index, found, documents, words)
        best = list(islice(hits, 1))
        # The index cannot find symbols or a part of a word, and gives only so many lines with the same words.
        may_have_missed = len(words.split()) == 1 or len(found) == MOST_SCORED
        if not best or (may_have_missed and not best[0].is_exact):
            literal = grepped(documents, load, f"(?i){regex.escape(words)}", 0, 0)
            if first := next(literal, None):
                best, hits = [first], literal
        numbered = (hit._replace(resume_at=number) for number, hit in enumerate(chain(best, hits), 1))
        return islice(numbered, query.offset, None)


def _in_markup(query: Query, documents: Sequence[Document], load: Load) -> Iterator[Hit]:
    """A web page's text leaves out its scripts, menus and attributes, where the answer may be all the same."""
    converted = {document.ref: document for document in documents if not document.source}
    pages = {ref: output for ref, output in load(converted) if "</" in output.text and Reading(output.text).has_html}
    sources = [document._replace(source=True) for ref, document in converted.items() if ref in pages]
    if sources:
        pattern = query.grep or f"(?i){regex.escape(_unquoted(query.search))}"
        yield from grepped(sources, lambda refs: pages.items(), pattern, query.offset, 0)


def _unquoted(query: str) -> str:
    query = query.strip()
    if len(query) > 2 and query[0] == query[-1] and query[0] in "\"'`" and query[0] not in query[1:-1]:
        return query[1:-1].strip() or query
    return query


def _heading(best: Hit, query: Query, scope: str) -> str:
    if query.grep:
        return f"[Matches in {scope}, newest first. Give a ref and lines to read on.]"
    if best.is_exact or query.offset:
        return f"[Best matches in {scope}. Give a ref and lines to read on.]"
    return f"[No exact match in {scope}. The closest follow. Give a ref and lines to read on.]"


def _page(hits: Iterable[Hit], query: Query, page: PageSize, heading: str) -> str:
    chosen: dict[str, list[Hit]] = {}
    chars, tokens, ending = len(heading) + _MORE_CHARS, page.count(heading), ""
    resume_at = query.offset
    try:
        for hit in hits:
            source = _source(hit)
            added = "\n".join([*_lines([hit]), ""])
            if source not in chosen:
                added += f"{source}\n"
            chars, tokens = chars + len(added), tokens + page.count(added)
            if chosen and (chars > min(page.chars, _MOST_CHARS) or tokens > page.tokens):
                argument = "grep" if query.grep else "search"
                ending = f"[More: call again with the same {argument} and offset={resume_at}.]"
                break
            chosen.setdefault(source, []).append(hit)
            resume_at = hit.resume_at
    except TooSlow:
        ending = "[The search took too long, and stopped here. Simplify grep.]"
    rows = [heading]
    for source, own_hits in chosen.items():
        rows += [source, *_lines(own_hits)]
    return "\n".join(filter(None, [*rows, ending]))


def _lines(hits: Sequence[Hit]) -> list[str]:
    """The hits in their order, or with lines around them, in that of the text."""
    numbered = [(hit.number, _line(hit)) for hit in hits]
    around = {number: line for hit in hits for number, line in hit.around}
    if around:
        for hit in hits:
            around.pop(hit.number, None)
        numbered = sorted([*numbered, *around.items()], key=lambda each: each[0])
    return [line for _, line in numbered]


def _source(hit: Hit) -> str:
    about = ", ".join(filter(None, [hit.section.origin, hit.section.caveat, hit.page and f"page {hit.page}"]))
    return f"[{cite(hit.ref)}: {about}]"


def _line(hit: Hit) -> str:
    if hit.offset is not None:
        return f"{hit.number} (offset {hit.offset}): {printable(hit.text)}"
    own_number, rest = split_line_number(hit.text)
    if hit.section.shows_file and own_number == hit.number:
        return f"{hit.number}: {printable(rest)}"
    return f"{hit.number}: {printable(hit.text)}"
