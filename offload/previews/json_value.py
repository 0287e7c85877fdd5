"""JSON: its shape or its records, the items that failed, and an excerpt of any long text that it wraps."""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from offload.errors import LimitExceeded
from offload.json_shape import Path, json_start, parse_json, query_for, shape
from offload.previews.failures import failures, is_report
from offload.previews.lines import LINE_CHARS, Lines, size, within
from offload.previews.log import failure_lines
from offload.previews.records import records_excerpt
from offload.reading import Reading
from offload.text import clip, fragment

# A string is worth an excerpt of its own if it is this long, and this share of the whole, or more among records.
_MAIN_TEXT_CHARS = 2000
_MAIN_TEXT_SHARE, _MAIN_TEXT_SHARE_OF_TABLE = 0.2, 0.7
_FIELDS_SHOWN = 8
_STATUS_KEY = re.compile(r"status|state|result|conclusion|outcome|level|severity|phase|health|verdict", re.IGNORECASE)
_BAD_STATUS = re.compile(
    r"(?:\w+_)?(?:fail|error|fatal|critical|crash|time[d_ ]*out|denied|rejected|declined|aborted|unhealthy)\w*", re.I
)
_ERROR_KEY = re.compile(r"(?:last_?)?(?:err|errors?|exception|fail(?:ed|ures?))(?:_?(?:message|msg|reason))?", re.I)
_SUCCESS_KEY = re.compile(r"ok|success|succeeded|passed|healthy", re.IGNORECASE)
_EXIT_KEY = re.compile(r"(?:exit|return)_?(?:code|status)", re.IGNORECASE)


def json_excerpt(reading: Reading, first_line: int, chars: int, excerpt_of: Callable[[Lines, int], str]) -> str:
    """`excerpt_of` describes the long text that the JSON may hold."""
    start = json_start(reading.plain)
    if start is None:
        return ""
    shown, table = reading.text, reading.table
    if table and table.document is not None:
        value = table.document
    else:
        try:
            value = parse_json(reading.plain[start:])
        except (ValueError, LimitExceeded):
            return ""
    first, last = max(reading.strings, key=lambda span: span[1] - span[0], default=(0, 0))
    share = _MAIN_TEXT_SHARE_OF_TABLE if table else _MAIN_TEXT_SHARE
    wraps_text = last - first >= max(_MAIN_TEXT_CHARS, share * len(shown))
    if reading.has_html and not table:  # A large page may have little text.
        wraps_text = True
    header = Lines(shown[:start].strip("\ufeff \t\r\n"))
    parts = within(chars // 5, header.numbered(range(len(header)), chars // 8))
    failed = _failed_lines(value, chars // 3)
    if table and not wraps_text:
        parts += _shape_lines(value, chars // 5, table.path)
        records = records_excerpt(table, reading.lines_before_records(), first_line, chars - size([*parts, *failed]))
        return "\n".join([*parts, *records, *failed])
    room = chars // 4 if wraps_text else chars - size([*parts, *failed])
    parts += ["JSON:", *_shape_lines(value, room), *failed]
    if not wraps_text:
        return "\n".join(parts)
    main = Lines(shown[first:last], shown.count("\n", 0, first) + 1)
    before = _around(Lines(shown[start:first], shown.count("\n", 0, start) + 1), chars // 6)
    after = _around(Lines(shown[last + 1 :], main.first + main.text.count("\n") + 1), chars // 4)
    room = max(chars // 4, chars - size([*parts, *before, *after]))
    return "\n".join([*parts, *before, excerpt_of(main, room), *after])


def table_excerpt(reading: Reading, first_line: int, chars: int) -> str:
    """For records that are not one JSON value, such as those of a CSV file."""
    table = reading.table
    if not table:
        return ""
    failed = _failed_lines(list(map(table.record, table.rows)), chars // 3)
    return "\n".join(
        [*records_excerpt(table, reading.lines_before_records(), first_line, chars - size(failed)), *failed]
    )


def _shape_lines(value: Any, room: int, without: str | None = None) -> list[str]:
    width = max(1, min(room - 1, 3 * LINE_CHARS))
    return within(room, (fragment(line, width) for line in shape(value, without)))


def _around(lines: Lines, room: int) -> list[str]:
    """The JSON on one side of the main text. Its failures and its last lines matter, as a command's stderr does."""
    shown = failure_lines(lines, [each for each in failures(lines.content).examples if each.loud], room * 2 // 3)
    last = range(len(lines))[:-4:-1]
    room -= size(shown.values())
    shown = dict(zip(last, within(room, lines.numbered(last, max(1, room * 2 // 3))), strict=False)) | shown
    return [shown[index] for index in sorted(shown)]


def _failed_lines(value: Any, room: int) -> list[str]:
    found = _failed_items(value, ())
    examples = list(islice(found, 10))
    if not examples:
        return []
    heading = f"Items that look failed: {len(examples) + sum(1 for _ in found)}"
    width = max(1, min(LINE_CHARS, room - len(heading) - 2))
    return within(room, [heading, *(fragment(f"{query_for(path)}: {_brief(item)}", width) for path, item in examples)])


def _failed_items(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each failed item, with the keys that lead to it. An item that holds failed items gives way to them."""
    holds_failed = has_failed = False
    is_list = type(node) is list
    for key, child in enumerate(node) if is_list else node.items():
        if type(child) in (dict, list):
            for found in _failed_items(child, (*path, key)):
                holds_failed = True
                yield found
        elif is_list and type(child) is str and is_report(child):
            yield (*path, key), child
        if not is_list and (test := _test_for(key)) and test(child):
            has_failed = True
    if path and has_failed and not holds_failed:
        yield path, node


def _tells_failure(key: str, value: Any) -> bool:
    test = _test_for(key)
    return test is not None and test(value)


@lru_cache(maxsize=1024)
def _test_for(key: str) -> Callable[[Any], bool] | None:
    """How a field of this name tells of a failure. A list repeats the same few names, so the answer is kept."""
    if _ERROR_KEY.fullmatch(key):
        return lambda value: bool(value) and value not in ("none", "None", "null", "0")
    if _SUCCESS_KEY.fullmatch(key):
        return lambda value: value is False
    if _EXIT_KEY.fullmatch(key):
        return lambda value: type(value) is int and value != 0
    return _is_bad_status if _STATUS_KEY.search(key) else None


def _is_bad_status(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_BAD_STATUS.fullmatch(value[:40]))
    return type(value) is int and 400 <= value < 600


def _brief(item: Any) -> str:
    """An item's first field, which usually names it, then the fields that tell of its failure, then the others."""
    if isinstance(item, dict):
        first, *others = item
        keys = [first, *sorted(others, key=lambda key: not _tells_failure(key, item[key]))][:_FIELDS_SHOWN]
        item = {key: clip(item[key], 80) if isinstance(item[key], str) else item[key] for key in keys}
    return json.dumps(item, ensure_ascii=False)
