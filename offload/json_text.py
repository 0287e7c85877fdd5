"""JSON made readable. A log inside a JSON string is one line full of escapes, which nobody can page or search."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from offload.errors import LimitExceeded
from offload.json_shape import json_start, parse_document
from offload.text import uncoloured

# A string is written out as text from the first length if it holds newlines or quotes, and from the second in any case.
_ESCAPED_TEXT_CHARS = 200
_PLAIN_TEXT_CHARS = 2000
# Each match passes over the short strings that have no escape, and captures the next string.
_UP_TO_HARD_STRING = re.compile(rf'(?:[^"]*+"[^"\\]{{0,{_PLAIN_TEXT_CHARS - 1}}}+")*+[^"]*+("(?:[^"\\]++|\\.)*+")')


class Readable(NamedTuple):
    """`strings` holds the start and end, in `text`, of each long string that was written out.

    `growth` holds the offset of each in the JSON as it came, and the number of lines that it added.
    """

    text: str
    strings: tuple[tuple[int, int], ...] = ()
    growth: tuple[tuple[int, int], ...] = ()

    def lines_added_before(self, offset: int) -> int:
        return sum(lines for start, lines in self.growth if start < offset)


def readable(text: str, inner_text: Callable[[str], str] | None = None) -> Readable:
    """Anything but JSON stays as it is.

    A long string is written out on lines of its own, between triple quotes, as `inner_text` gives it. In other
    strings, unicode escapes become the letters that they stand for.
    """
    position = json_start(text)
    if position is None or not _UP_TO_HARD_STRING.match(text, position) or not _is_json(text):
        return Readable(text)
    pieces, strings, growth, size = [text[:position]], [], [], position
    while match := _UP_TO_HARD_STRING.match(text, position):
        before, value = text[position : match.start(1)], json.loads(match[1])
        if is_long_text(value):
            shown = (inner_text or _as_text)(value).removesuffix("\n")
            opening = size + len(before) + len('"""\n')
            strings.append((opening, opening + len(shown)))
            growth.append((match.start(1), shown.count("\n") + 2))
            pieces.append(f'{before}"""\n{shown}\n"""')
        else:
            pieces.append(before + json.dumps(value, ensure_ascii=False))
        position, size = match.end(), size + len(pieces[-1])
    return Readable("".join([*pieces, text[position:]]), tuple(strings), tuple(growth))


def _as_text(string: str) -> str:
    return readable(uncoloured(string)).text


def is_long_text(value: str) -> bool:
    if "\n" in value or '"' in value:
        return len(value) >= _ESCAPED_TEXT_CHARS
    return len(value) >= _PLAIN_TEXT_CHARS


def _is_json(text: str) -> bool:
    try:
        parse_document(text)
    except (ValueError, LimitExceeded):
        return False
    return True
