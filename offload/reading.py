"""An output as the model reads it. Previews, pages and searches all start here, so their line numbers agree."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from offload.html_text import html_text
from offload.json_text import readable
from offload.pdf import with_unreadable_pdfs_explained
from offload.pdf_text import with_pdf_text
from offload.tables import Table, table_in
from offload.text import uncoloured, without_line_numbers


class Reading:
    """A PDF or a web page becomes its text, each record gets its own line, and long JSON strings are written out.

    With `source`, HTML, records and a PDF that cannot be opened stay as they came. `strings` holds the start and end,
    in `text`, of each long JSON string. `has_html` says that some of the text was HTML. `plain` is the text before
    those strings are written out.
    """

    def __init__(self, output: str, *, source: bool = False, first_page: int = 1) -> None:
        self.source, self.has_html = source, False
        self.plain = with_pdf_text(uncoloured(output), first_page)
        if not source:
            self._lay_out()
        self._shown = readable(self.plain, self._inner_text)
        self.text, self.strings = self._shown.text, self._shown.strings

    @cached_property
    def table(self) -> Table | None:
        return table_in(self._unnumbered)

    def lines_before_records(self) -> Iterator[int]:
        """For each record of the table in turn, the number of lines above it."""
        assert self.table
        lines = 0
        for previous, start in pairwise([0, *self.table.starts]):
            lines += self._unnumbered.count("\n", previous, start)
            yield lines + self._shown.lines_added_before(start)

    def column_names(self) -> str:
        """Empty unless the records need them, as those of a CSV file do, even one inside a JSON string."""
        if self.table:
            return ", ".join(self.table.names)
        if len(self.strings) == 1:
            [(start, end)] = self.strings
            return Reading(self.text[start:end], source=True).column_names()
        return ""

    @cached_property
    def _unnumbered(self) -> str:
        return without_line_numbers(self.plain)

    def _lay_out(self) -> None:
        self.plain = with_unreadable_pdfs_explained(self.plain.removeprefix("\ufeff"))
        if page := html_text(self.plain):
            self.plain, self.has_html = page, True
        elif table := table_in(self.plain):
            if table.form != "delimited":
                self.plain, table = _one_record_a_line(self.plain, table)
            self.table = table

    def _inner_text(self, string: str) -> str:
        inner = Reading(string, source=self.source)
        self.has_html |= inner.has_html
        return inner.text


def _one_record_a_line(text: str, table: Table) -> tuple[str, Table]:
    pieces, starts, size = [], [], 0
    for previous, start in pairwise([0, *table.starts]):
        piece = text[previous:start]
        trimmed = piece.rstrip(" \t")
        # A lone bracket stays with the first record, so that record 7 of a plain list is on line 7.
        if trimmed not in ("", "[") and not trimmed.endswith("\n"):
            piece = trimmed + "\n"
        pieces.append(piece)
        size += len(piece)
        starts.append(size)
    return "".join([*pieces, text[table.starts[-1] :]]), table._replace(starts=starts)
