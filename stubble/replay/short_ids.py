"""The ids in a call's arguments, such as an order's number: short, yet nothing that a model could guess."""

import re
from collections.abc import Iterator
from typing import Any

_SHORTEST, _LONGEST = 3, 64
# The last word of an argument's name, in the singular.
_NAMES_OF_IDS = {"id", "uuid", "sku", "ref", "code", "number", "no", "email"}
# The model works such a number out by itself, and a result that holds it too does so by chance.
_NAMES_OF_MEASURES = {
    *("offset", "limit", "line", "range", "start", "end", "page", "size", "count", "max", "min", "port"),
    *("time", "timeout", "token", "char", "year", "amount", "total", "price", "quantity"),
}
_WORD_OF_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_WORD = re.compile(r"\w+(?:[.@+-]\w+)*", re.ASCII)
_GUESSABLE = re.compile(
    r"""\d{4}-\d\d(?:-\d\d.*)?                # 2024-05-20
    | \d+[.-]\d{1,5} | \d+00                # 12.345, 120-180, 10000
    | \d+(?:[a-z]{1,3}|[KMGT]B) | 0o\d+     # 500ms, 215MB, 0o644
    | (?i:sha|aes)-?\d+[a-z]*""",
    re.VERBOSE,
)
_ID_IN_TEXT = re.compile(
    r"""\d{5,}                              # 48213
    | (?=.*\d{3})(?=.*[^\W\d_]).{4,}       # HAT170, mia_li_3668
    | [A-Z]{2,}-\d{2,}                      # OPS-42
    | (?=.*\d[A-Z])[A-Z\d]{5,}              # ZFA04Y
    | (?=.*\d[a-f])[a-f\d]{7,}              # 3f9a1c2
    | .+@.+\.[a-z]+""",
    re.VERBOSE,
)


def short_ids(value: Any, name: str = "") -> Iterator[str]:
    """`name` is that of the argument which has this value."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from short_ids(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from short_ids(item, name)
    elif type(value) in (str, int):
        text = str(value).removeprefix("#")
        if _is_an_id(text, name):
            yield text
        elif not text.isdigit():
            yield from filter(_looks_like_an_id, _WORD.findall(text))


def position_of(id_: str, text: str) -> int:
    """-1 if the text lacks it. Order 4711 is not in "147110"."""
    start = text.find(id_)
    while start >= 0:
        before, after = text[start - 1 : start], text[start + len(id_) : start + len(id_) + 1]
        if not _goes_on(before) and not _goes_on(after):
            return start
        start = text.find(id_, start + 1)
    return -1


def _goes_on(neighbour: str) -> bool:
    """Chinese and Japanese put no space around an id."""
    return neighbour.isascii() and neighbour.isalnum()


def _is_an_id(text: str, name: str) -> bool:
    """Whether an argument's whole value is one."""
    if not _SHORTEST <= len(text) <= _LONGEST or not _WORD.fullmatch(text):
        return False
    words = [word.lower().removesuffix("s") for word in _WORD_OF_NAME.findall(name)]
    if text.isdigit() and _NAMES_OF_MEASURES.intersection(words):
        return False
    if _NAMES_OF_IDS.intersection(words[-1:]):
        return True
    return text.isdigit() and not _GUESSABLE.fullmatch(text)


def _looks_like_an_id(word: str) -> bool:
    if len(word) > _LONGEST or _GUESSABLE.fullmatch(word):
        return False
    return bool(_ID_IN_TEXT.fullmatch(word))
