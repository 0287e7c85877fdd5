"""Records under a line of column names: CSV and its like, and the tables that SQL shells and Markdown draw."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any

from offload.tables.table import Table, distinct

_DELIMITERS = "\t,;|"
# A shell's status lines or a caption may come first.
_LINES_BEFORE_NAMES = 8
_SAMPLED_CHARS = 200_000
_SAMPLED_ROWS = 30
_FEWEST_ROWS = 3
_LEAST_SHARE = 0.9
_NAME = re.compile(r"(?:(?:[^\W\d]|[#%$@])(?:[^\n=(){}\[\]:]|\([^()\n]*\)|\[[^][\n]*\]|:(?= ))*|\d{4}(?:\W?Q?\d\d?)?)?")
_NAME_CHARS = 120
_RULE = re.compile(r"[-+|:= ]*")
_DIGITS = re.compile(r"\d+")
# A leading zero marks an id, and a longer number would lose digits.
_NUMBER = re.compile(r"-?(?=[\d.]{1,16}$)(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)


def delimited_table(text: str) -> Table | None:
    start = len(text) - len(text.removeprefix("\ufeff"))
    for line in text[start:_SAMPLED_CHARS].split("\n", _LINES_BEFORE_NAMES + 1)[: _LINES_BEFORE_NAMES + 1]:
        for delimiter in filter(line.__contains__, _DELIMITERS):
            if _has_names(text[start : start + _SAMPLED_CHARS], delimiter):
                return _table(text, start, delimiter)
        start += len(line) + 1
    return None


def with_numbers(table: Table) -> list[dict[str, Any]]:
    """The records for a query. A column of nothing but numbers holds them as numbers, so that they can be compared."""
    records = list(map(table.record, table.rows))
    for name in table.names:
        if all(_NUMBER.fullmatch(record[name]) for record in records if record.get(name)):
            for record in records:
                record[name] = _number(record.get(name, ""))
    return records


def _number(cell: str) -> float | None:
    if not cell:
        return None
    return float(cell) if "." in cell else int(cell)


def _has_names(sample: str, delimiter: str) -> bool:
    """Whether the first line names the columns of those below. Logs, prose and code have commas too."""
    try:
        names, *rows = [cells for _, cells in islice(_rows(sample, delimiter), _SAMPLED_ROWS)]
    except (csv.Error, ValueError):
        return False
    regular = [row for row in rows if len(row) == len(names)]
    if len(regular) < max(_FEWEST_ROWS, _LEAST_SHARE * len(rows) - 1):
        return False
    if not names[-1] and not any(row[-1] for row in regular):  # Some programs end each line with a separator.
        names, regular = names[:-1], [row[:-1] for row in regular]
    # Only the first column may have no name, as the index of a data frame has none.
    if len(names) < 2 or not all(names[1:]):
        return False
    if not all(len(name) <= _NAME_CHARS and _NAME.fullmatch(name) for name in names):
        return False
    if len(names) == 2 and delimiter in ",;" and f"{delimiter} " in sample.partition("\n")[0]:  # It is a sentence.
        return False
    # A line that differs from the next ones only in its numbers is one more of them.
    forms = [{_DIGITS.sub("0", cell) for cell in column} for column in zip(*regular, strict=True)]
    worded = [(_DIGITS.sub("0", name), form) for name, form in zip(names, forms, strict=True) if name[:1].isalpha()]
    return any(worded) and 2 * sum(name in form for name, form in worded) < len(worded)


def _table(text: str, start: int, delimiter: str) -> Table | None:
    try:
        (_, names), *found = _rows(text[start:], delimiter)
    except csv.Error:
        return None
    # A last line such as "(800 rows)" is no record.
    while found and len(found[-1][1]) == 1:
        found.pop()
    rows = [cells for _, cells in found]
    if sum(len(row) == len(names) for row in rows) < max(_FEWEST_ROWS, _LEAST_SHARE * len(rows)):
        return None
    return Table("delimited", rows, [start + offset for offset, _ in found], distinct(name or "_" for name in names))


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's offset and cells. A quoted cell may run over several lines."""
    lines = io.StringIO(text, newline="").readlines()
    offsets = [0, *accumulate(map(len, lines))]
    is_drawn = delimiter == "|"
    has_borders = is_drawn and text.startswith("|")
    # Where commas do not part the cells, a lone quotation mark is more often text than the start of a quoted cell.
    has_quotes = delimiter in ",;" or f'"{delimiter}' in text or (f'{delimiter}"' in text and '"\n' in text)
    quote = '"' if has_quotes and not has_borders else None
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    first = 0
    for cells in reader:
        if has_borders:
            cells = cells[1:-1]
        cells = [cell.strip() for cell in cells]
        if any(cells) and not (is_drawn and _RULE.fullmatch(lines[first].rstrip())):
            yield offsets[first], cells
        first = reader.line_num
