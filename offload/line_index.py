"""A full-text index of stored lines. It is made on the first search, so that storing an output costs no more."""

import os
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from offload.documents import Document, Load, Stretch, own_text, stretches
from offload.pdf_text import PageStarts
from offload.text import serialisable
from offload.words import TOKENIZER, indexed, quoted_phrase, terms_of

# A longer line is indexed and shown in pieces. They overlap, so that a quote lies whole in one of them.
_WHOLE_LINE_CHARS = 700
_PIECE_CHARS, _PIECE_STEP = 400, 250
# Scoring takes time for each line, so in a large store only those with the rarer words are scored.
MOST_SCORED = 5000


class Line(NamedTuple):
    """Lines that follow each other in a section have consecutive `row`s. Only a piece of a line has an `offset`."""

    row: int
    ref: str
    place: int
    number: int
    offset: int | None
    text: str
    page: str


class LineIndex:
    def __init__(self) -> None:
        # With no name, SQLite keeps a small index in memory, and a large one in a file that only it can reach.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            f"""CREATE TABLE lines (row INTEGER PRIMARY KEY, ref, place, number, offset, text, page);
            CREATE VIRTUAL TABLE words USING fts5 (text, content = '', tokenize = "{TOKENIZER}");"""
        )
        self._rows = count()
        self._refs: set[str] = set()
        self._process = os.getpid()

    def can_serve(self, refs: set[str]) -> bool:
        """Nothing is ever removed from an index, so one that is mostly of evicted outputs has to be made again."""
        return self._process == os.getpid() and len(self._refs - refs) <= len(refs)

    def add(self, documents: Sequence[Document], load: Load) -> None:
        new = {document.ref: document for document in documents if document.ref not in self._refs}
        for ref, output in load(new):
            document = new[ref]
            with self._database:
                for stretch in stretches(document, output):
                    section, lines = document.sections[stretch.place], list(self._lines_of(ref, stretch))
                    self._database.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?, ?, ?)", lines)
                    words = ((line.row, indexed(own_text(line.text, section))) for line in lines)
                    self._database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", words)
            self._refs.add(ref)

    def scored(self, query: str) -> dict[Line, float]:
        """The lines that have any word of the query, each with its BM25 score. A name or a quote needs no others."""
        phrase = quoted_phrase(query)
        if phrase and (whole := self._matching(phrase)):
            return whole
        counts = {term: lines for term in terms_of(query) if (lines := self._count(term))}
        if not counts:
            return {}
        rare, lines = list[str](), 0
        for term in sorted(counts, key=counts.__getitem__):
            lines += counts[term]
            if not rare or lines <= MOST_SCORED:
                rare.append(term)
        expression = " OR ".join(counts)
        if len(rare) < len(counts):
            expression = f"({' OR '.join(rare)}) AND ({expression})"
        return self._matching(expression)

    def _matching(self, expression: str) -> dict[Line, float]:
        rows = self._database.execute(
            "SELECT lines.*, -bm25(words) FROM words JOIN lines ON lines.row = words.rowid "
            "WHERE words MATCH ? ORDER BY words.rowid DESC LIMIT ?",
            (expression, MOST_SCORED),
        )
        return {Line._make(row[:-1]): row[-1] for row in rows}

    def line(self, row: int) -> Line | None:
        found = self._database.execute("SELECT * FROM lines WHERE row = ?", (row,)).fetchone()
        return Line._make(found) if found else None

    def _count(self, term: str) -> int:
        counting = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
        return int(self._database.execute(counting, (term, MOST_SCORED)).fetchone()[0])

    def _lines_of(self, ref: str, stretch: Stretch) -> Iterator[Line]:
        offset, pages = stretch.offset, PageStarts(stretch.text)
        for lines_before, text in enumerate(serialisable(stretch.text).split("\n")):
            number, page = stretch.number_of(lines_before), pages.page_at(offset - stretch.offset)
            if len(text) > _WHOLE_LINE_CHARS:
                for start in range(0, len(text) - _PIECE_CHARS + _PIECE_STEP, _PIECE_STEP):
                    piece = text[start : start + _PIECE_CHARS]
                    yield Line(next(self._rows), ref, stretch.place, number, offset + start, piece, page)
            elif text.strip():
                yield Line(next(self._rows), ref, stretch.place, number, None, text, page)
            offset += len(text) + 1
        next(self._rows)  # The gap keeps the ends of two sections from being neighbours.
