"""A list of records: how many there are, their columns, and one short line for each that fits."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise
from typing import Any

from offload.previews.lines import size, within
from offload.tables import Table
from offload.text import counted, fragment

_SAMPLED_RECORDS = 40
_MOST_COLUMNS, _DEEPEST_COLUMN = 1000, 2
_BETWEEN = " | "
_OTHER_COLUMNS = "Other columns: "
_LABEL_CHARS = 5
# Lines may get this short, if every record then has one. Otherwise they are of the usual length.
_SHORTEST_LINE, _USUAL_LINE, _LONGEST_LINE = 28, 90, 200
_TITLE_CHARS, _PROSE_CHARS, _SHORTEST_CELL = 60, 30, 20
# The columns that tell most about a record. The first of these names that a record has is its title.
_TITLES = ("title", "subject", "headline", "summary", "question", "name", "label", "path")
_ID = re.compile(r"id|key|number|(?:\w*[._ ])(?:id|key|number)", re.IGNORECASE)
_STATUS_OR_LINK = re.compile(
    r"(?:\w*[._ ])?(?:status|state)(?:\.name)?|(?:html_|web_)?url|link|href|source", re.IGNORECASE
)

_Cells = Mapping[str, str]


def records_excerpt(table: Table, lines_above: Iterable[int], first_line: int, chars: int) -> list[str]:
    """`lines_above` gives, for each record in turn, the number of lines above it."""
    sample = [_cells(table.record(row)) for row in table.rows[:_SAMPLED_RECORDS]]
    columns = list(dict.fromkeys(chain.from_iterable(sample)))
    place = f" in {table.path}" if table.path else ""
    opening = fragment(counted(len(table.rows), "record") + place, max(20, chars // 4))
    all_names = _listed(columns, chars // 3)
    room = chars - size([opening, _OTHER_COLUMNS + all_names])
    widths = _widths(sample, columns, min(room, _line_chars(room, len(table.rows))) - _LABEL_CHARS)
    heading = [opening]
    if columns != ["@"]:  # Plain strings have no columns.
        heading = [f"{opening}: {fragment(_BETWEEN.join(widths), max(20, chars // 4))}"]
    if others := [name for name in columns if name not in widths]:
        heading.append(_OTHER_COLUMNS + _listed(others, chars // 4))
    labels = _labels(lines_above, first_line)
    lines = (label + _line(_cells(table.record(row)), widths) for row, label in zip(table.rows, labels, strict=False))
    ending = f"... and {len(table.rows)} more"
    shown = within(chars - size(heading), lines)
    if len(shown) == len(table.rows):
        return [*heading, *shown]
    shown = within(chars - size([*heading, ending]), shown)
    return [*heading, *shown, f"... and {len(table.rows) - len(shown)} more"]


def _labels(lines_above: Iterable[int], first_line: int) -> Iterator[str]:
    """Each record's line number, unless the records share their lines."""
    numbers = iter(lines_above)
    first = list(islice(numbers, 3))
    share_lines = any(one == other for one, other in pairwise(first))
    for above in chain(first, numbers):
        yield "" if share_lines else f"{first_line + above}: "


def _cells(record: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """The fields of an object inside the record are columns too, since many APIs keep the title in one."""
    cells: dict[str, str] = {}
    for name, value in islice(record.items(), _MOST_COLUMNS):
        if isinstance(value, dict) and value and prefix.count(".") < _DEEPEST_COLUMN:
            cells |= _cells(value, f"{prefix}{name}.")
        else:
            cells[prefix + name] = _cell(value)
    return cells


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False)
    return " ".join(value[: 4 * _LONGEST_LINE].split())


def _line(cells: _Cells, widths: Mapping[str, int]) -> str:
    return _BETWEEN.join(fragment(cells.get(name, ""), width) for name, width in widths.items())


def _line_chars(room: int, records: int) -> int:
    each = room // records - 1
    if each < _SHORTEST_LINE:
        return _USUAL_LINE
    return min(each, _LONGEST_LINE)


def _widths(sample: Sequence[_Cells], columns: Sequence[str], chars: int) -> dict[str, int]:
    """The columns that a line has room for, in their own order, each with its width."""
    values = {name: [cells.get(name, "") for cells in sample] for name in columns}
    whole = {name: max(1, *map(len, values[name])) for name in columns}
    title = _title_among(columns)
    ranked = _most_telling_first(values, title)
    widths, free = dict[str, int](), chars + len(_BETWEEN)
    for place, name in enumerate(ranked):
        # A column that never changes tells nothing, so it waits until all the others are shown.
        if place > len(widths) and len(set(values[name])) == 1:
            break
        width = whole[name]
        if name == title or not widths:
            width = min(width, _TITLE_CHARS, max(1, free - len(_BETWEEN)))
        elif any(" " in value for value in values[name]):  # The start of a sentence is of use, but not that of an id.
            width = min(width, _PROSE_CHARS, max(_SHORTEST_CELL, free - len(_BETWEEN)))
        if width + len(_BETWEEN) <= free or not widths:
            widths[name] = width
            free -= width + len(_BETWEEN)
    for name in widths:  # What is left over goes to the columns that were cut.
        more = max(0, min(free, whole[name] - widths[name]))
        widths[name] += more
        free -= more
    return {name: widths[name] for name in columns if name in widths}


def _title_among(columns: Sequence[str]) -> str | None:
    """A record's own title comes before that of something inside it, such as its author's name."""
    last_words = {name: re.split(r"[._ ]", name.lower())[-1] for name in columns}
    titles = [name for name in columns if last_words[name] in _TITLES]
    return min(titles, key=lambda name: (name.count("."), _TITLES.index(last_words[name])), default=None)


def _most_telling_first(values: Mapping[str, Sequence[str]], title: str | None) -> list[str]:
    identifier = next(filter(_ID.fullmatch, values), None)

    def rank(name: str) -> int:
        if name == title:
            return 0
        if len(set(values[name])) == 1:  # It is the same on every line.
            return 4
        if name == identifier:
            return 1
        return 2 if _STATUS_OR_LINK.fullmatch(name) else 3

    return sorted(values, key=rank)


def _listed(names: Sequence[str], room: int) -> str:
    shown = within(room, (fragment(name, 40) + "," for name in names))
    if len(shown) < len(names):
        shown.append(f"and {len(names) - len(shown)} more")
    return " ".join(shown).removesuffix(",")
