"""Records in JSON: the largest list of objects, arrays or strings, at any depth, or JSON Lines."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from offload.errors import LimitExceeded
from offload.json_shape import Path, json_start, parse_document, query_for
from offload.tables.table import LEAST_SHARE_OF_TEXT, Table, distinct

_DEEPEST = 6
_KEYS_SEARCHED = 50
_SAMPLED_ROWS = 20
_COLUMNS_KEY = re.compile(r"(?:col(?:umn)?|field|header|key)(?:s|_?names)?", re.IGNORECASE)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def json_table(text: str) -> Table | None:
    start = json_start(text)
    if start is None:
        return None
    try:
        value = parse_document(text)
    except (ValueError, LimitExceeded):
        return None
    candidates = list(_lists(value, (), {}))
    if not candidates:
        return None
    path, rows, holder = max(candidates, key=lambda each: _rough_size(each[1]))
    if not path and _end_of_value(text, start) < len(text):  # These are JSON Lines, with no brackets around them.
        starts, value = list(_values_from(text, start)), None
    else:
        starts = list(_values_from(text, _start_of(text, start, path) + 1))
    # An object that repeats a key can have one list under it in the text, and another once parsed.
    if len(starts) != len(rows) or _end_of_value(text, starts[-1]) - starts[0] < LEAST_SHARE_OF_TEXT * len(text):
        return None
    return Table("json", rows, starts, _names_beside(rows, holder), query_for(path), value)


def _lists(node: Any, path: Path, holder: dict[str, Any]) -> Iterator[tuple[Path, list[Any], dict[str, Any]]]:
    """Each list of records, with the keys that lead to it and the object that holds it."""
    if len(path) > _DEEPEST:
        return
    if isinstance(node, dict):
        for key, child in islice(node.items(), _KEYS_SEARCHED):
            yield from _lists(child, (*path, key), node)
    elif isinstance(node, list) and len(node) == 1:
        yield from _lists(node[0], (*path, 0), {})
    elif isinstance(node, list) and {type(row) for row in _sample(node)} in ({dict}, {list}, {str}):
        yield path, node, holder


def _sample(rows: list[Any]) -> list[Any]:
    return rows[:: max(1, len(rows) // _SAMPLED_ROWS)]


def _rough_size(rows: list[Any]) -> float:
    sample = _sample(rows)
    return len(str(sample)) * len(rows) / len(sample)


def _names_beside(rows: list[Any], holder: dict[str, Any]) -> list[str]:
    """Database tools often answer with `{"columns": [...], "rows": [[...], ...]}`."""
    if not isinstance(rows[0], list):
        return []
    for key, columns in holder.items():
        if _COLUMNS_KEY.fullmatch(key) and isinstance(columns, list) and len(columns) == len(rows[0]):
            names = [column.get("name") if isinstance(column, dict) else column for column in columns]
            if all(isinstance(name, str) for name in names):
                return distinct(map(str, names))
    return []


def _start_of(text: str, position: int, path: Path) -> int:
    """Where the value at `path` begins, within the one that begins at `position`."""
    for key in path:
        if text[position] not in "[{":
            break
        inner = _values_from(text, position + 1)
        if isinstance(key, int):
            position = next(inner, position)
            continue
        for name_at, value_at in zip(inner, inner, strict=False):
            if _DECODER.raw_decode(text, name_at)[0] == key:
                position = value_at
                break
    return position


def _values_from(text: str, position: int) -> Iterator[int]:
    """Where each value begins, up to the next closing bracket. An object's keys count as values."""
    position = _skip(text, position)
    while position < len(text) and text[position] not in "]}":
        yield position
        position = _end_of_value(text, position)


def _end_of_value(text: str, position: int) -> int:
    try:
        return _skip(text, _DECODER.raw_decode(text, position)[1])
    except ValueError:
        return len(text)


def _skip(text: str, position: int) -> int:
    between = _BETWEEN_VALUES.match(text, position)
    return between.end() if between else position
